// What a Device tells of its memory beyond the values: which bytes are defined, and whether an
// allocation is as it was.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/device_state.h"

namespace assay::emulator {
namespace {

size_t hash_of(const void* data, size_t bytes) {
  return std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
}

bool are_all(const uint8_t* states, size_t bytes, uint8_t wanted) {
  return states[0] == wanted && std::memcmp(states, states + 1, bytes - 1) == 0;
}

}  // namespace

std::byte* Device::data(Address address, size_t bytes, bool writes) {
  MemoryRegion& region = state_->memory.holding(address, bytes);
  state_->show_to_host(region);
  if (writes) {
    region.fingerprint.reset();
    forget_cells(region, static_cast<int64_t>(address - region.address), bytes);
  }
  return region.data + (address - region.address);
}

bool Device::is_defined(Address address, size_t bytes) {
  if (bytes == 0) return true;
  MemoryRegion& region = state_->memory.holding(address, bytes, false);
  if (region.states.get() == nullptr) return true;
  if (!are_all(region.states.get() + (address - region.address), bytes, defined ^ region.fresh))
    return false;
  if (bytes == region.size) region.define_all();
  return true;
}

std::vector<Definedness> Device::definedness(Address address, size_t bytes) const {
  if (bytes == 0) return {};
  const MemoryRegion& region = state_->memory.holding(address, bytes, false);
  std::vector<Definedness> states(bytes, Definedness::defined);
  if (region.states.get() == nullptr || !state_->settings.check_initialization) return states;
  const uint8_t* const stored = region.states.get() + (address - region.address);
  std::transform(stored, stored + bytes, states.begin(), [fresh = region.fresh](uint8_t state) {
    return static_cast<Definedness>(state ^ fresh);
  });
  return states;
}

void Device::set_definedness(Address address, std::span<const Definedness> states,
                             std::optional<Address> source) {
  if (states.empty()) return;
  MemoryRegion& region = state_->memory.holding(address, states.size(), false);
  region.set_states(address - region.address, states.size(), 0);
  std::ranges::transform(
      states, region.states.get() + (address - region.address),
      [&](Definedness state) { return static_cast<uint8_t>(state) ^ region.fresh; });
  region.fingerprint.reset();
  if (source && region.undefined_origin.empty())
    region.undefined_origin = state_->memory.holding(*source, 0).undefined_origin;
}

void Device::define(Address address, size_t bytes) {
  if (bytes > 0) state_->overwrite(address, bytes);
}

void Device::poison(Address address, size_t bytes) {
  if (bytes == 0) return;
  MemoryRegion& region = state_->memory.holding(address, bytes);
  region.set_states(address - region.address, bytes, 0);
  region.fingerprint.reset();
}

std::vector<size_t> Device::pages_written(Address allocation) const {
  const MemoryRegion& region = state_->memory.holding(allocation, 0);
  uint8_t* const states = region.states.get();
  const size_t count = (region.size + Memory::page_bytes - 1) / Memory::page_bytes;
  // Looking at a page of states that nothing has touched would bring it into memory.
  std::vector<unsigned char> is_resident(count, 1);
  if (states != nullptr && region.fresh == 0 && ::getpagesize() == Memory::page_bytes)
    ::mincore(states, region.size, is_resident.data());
  std::vector<size_t> pages;
  for (size_t page = 0; page < count; ++page) {
    const size_t offset = page * Memory::page_bytes;
    const size_t bytes = std::min(Memory::page_bytes, region.size - offset);
    if (states == nullptr ||
        ((is_resident[page] & 1) != 0 &&
         std::memchr(states + offset, defined ^ region.fresh, bytes) != nullptr))
      pages.push_back(page);
  }
  return pages;
}

void Device::watch_reads(Address allocation) {
  MemoryRegion& region = state_->memory.holding(allocation, 0);
  region.reads.assign(region.size, '\0');
}

std::string Device::take_reads(Address allocation) {
  return std::exchange(state_->memory.holding(allocation, 0).reads, {});
}

bool Device::has_fingerprint(Address allocation) const {
  const MemoryRegion& region = state_->memory.holding(allocation, 0);
  // The host writes its own memory unseen.
  return region.fingerprint && Memory::is_device_address(allocation);
}

uint64_t Device::fingerprint(Address allocation) {
  MemoryRegion& region = state_->memory.holding(allocation, 0);
  if (!has_fingerprint(allocation)) {
    region.fingerprint = hash_of(region.data, region.size);
    if (!is_defined(allocation, region.size))
      *region.fingerprint +=
          (2 * hash_of(region.states.get(), region.size) + 1) * (region.fresh + 3);
  }
  return region.fingerprint.value_or(0);
}

Snapshot Device::save(Address allocation) {
  const MemoryRegion& region = state_->memory.holding(allocation, 0);
  return {allocation,
          fingerprint(allocation),
          {region.data, region.data + region.size},
          is_defined(allocation, region.size) ? std::vector<Definedness>()
                                              : definedness(allocation, region.size),
          region.undefined_origin};
}

void Device::restore(const Snapshot& snapshot) {
  write(snapshot.allocation, snapshot.data.data(), snapshot.data.size());
  set_definedness(snapshot.allocation, snapshot.states);
  MemoryRegion& region = state_->memory.holding(snapshot.allocation, 0);
  region.undefined_origin = snapshot.undefined_origin;
  region.fingerprint = snapshot.fingerprint;
}

}  // namespace assay::emulator
