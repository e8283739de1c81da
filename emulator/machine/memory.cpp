#include "emulator/machine/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "support/error.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

// Each allocation lies in the middle of a terabyte of its own, above all host addresses, so no
// 32-bit index can stray from one into another, and an address names its allocation.
constexpr int slot_bits = 40;
constexpr uint64_t first_slot = 256;
constexpr uint64_t slot_count = (uint64_t{1} << (63 - slot_bits)) - first_slot;
constexpr size_t largest_sparse = size_t{1} << (slot_bits - 2);

constexpr size_t mapped_from = 1 << 20;
constexpr size_t huge_page_bytes = 2 << 20;
/// A launch on a larger allocation is likely to run only a sample of its blocks.
constexpr size_t largest_dense = 128 << 20;
constexpr size_t piece_bytes = 4096;
constexpr size_t host_reach = 4096;  ///< How far from host memory an address still blames it.
constexpr size_t heap_alignment = 16;

}  // namespace

Zeroed::Zeroed(size_t bytes, bool is_dense) {
  void* memory = bytes < mapped_from ? std::calloc(bytes + 1, 1)
                                     : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == nullptr || memory == MAP_FAILED) fail("out of memory for {} bytes", bytes);
  if (is_dense && bytes >= huge_page_bytes) madvise(memory, bytes, MADV_HUGEPAGE);
  memory_ = {static_cast<uint8_t*>(memory), Release{bytes}};
}

bool Zeroed::drop_pages() {
  const size_t bytes = memory_.get_deleter().bytes;
  return bytes >= mapped_from && madvise(get(), bytes, MADV_DONTNEED) == 0;
}

void Zeroed::Release::operator()(uint8_t* memory) const {
  if (bytes < mapped_from) {
    std::free(memory);
  } else {
    munmap(memory, bytes);
  }
}

void MemoryRegion::provide(size_t bytes) {
  size = bytes;
  const bool is_dense = !fill && bytes <= largest_dense;
  storage = Zeroed(bytes, is_dense);
  data = reinterpret_cast<std::byte*>(storage.get());
  states = Zeroed(bytes, is_dense);
  fresh = 0;
}

void MemoryRegion::define_all() {
  states = {};
  fresh = defined;
  undefined_origin.clear();
}

void MemoryRegion::set_states(size_t offset, size_t bytes, uint8_t state) {
  if (states.get() == nullptr) {
    if (state == defined) return;
    states = Zeroed(size);
  }
  std::memset(states.get() + offset, state ^ fresh, bytes);
}

void MemoryRegion::touch(size_t offset, size_t bytes) {
  if (!fill || bytes == 0) return;
  for (size_t piece = offset / piece_bytes; piece * piece_bytes < offset + bytes; ++piece) {
    if (filled[piece]) continue;
    filled[piece] = true;
    const size_t first = piece * piece_bytes;
    fill(first, {data + first, std::min(piece_bytes, size - first)});
  }
}

MemoryRegion& Memory::allocate(size_t bytes, AllocationOptions options, MemoryKind kind,
                               bool for_host) {
  const size_t room = options.fill ? largest_sparse : capacity - std::min(capacity, allocated_);
  if (bytes > room) fail("out of device memory: {} bytes asked for, {} left", bytes, room);
  if (device_.size() == slot_count) fail("out of device addresses");
  if (for_host) {
    // It shares no page with other data, since its pages may be protected.
    const auto alignment = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
    Zeroed storage(bytes + 2 * alignment);
    const auto start = reinterpret_cast<uintptr_t>(storage.get());
    MemoryRegion& region = map_host(storage.get() + (round_up(start, alignment) - start), bytes,
                                    std::move(options.name));
    region.storage = std::move(storage);
    return region;
  }
  MemoryRegion region{.kind = kind, .name = std::move(options.name)};
  region.address = ((first_slot + device_.size()) << slot_bits) + (uint64_t{1} << (slot_bits - 1)) +
                   options.offset % (uint64_t{1} << 32);
  region.fill = std::move(options.fill);
  region.provide(bytes);
  if (region.fill) {
    region.filled.resize(bytes / piece_bytes + 1);
    region.define_all();
  } else {
    allocated_ += bytes;
  }
  return device_.emplace_back(std::move(region));
}

MemoryRegion* Memory::allocate_in_heap(size_t bytes, size_t heap_bytes) {
  if (bytes > capacity - std::min(capacity, allocated_) ||
      heap_used_ + round_up(bytes, heap_alignment) > heap_bytes) {
    return nullptr;
  }
  MemoryRegion& region = allocate(bytes, {"a kernel's malloc"}, MemoryKind::device);
  region.in_heap = true;
  heap_used_ += round_up(bytes, heap_alignment);
  return &region;
}

MemoryRegion& Memory::map_host(void* memory, size_t bytes, std::string name) {
  const auto address = reinterpret_cast<Address>(memory);
  if (memory == nullptr) fail("cannot map the null pointer");
  for (auto other = host_.lower_bound(address + std::max<size_t>(bytes, 1));
       other != host_.begin() &&
       std::prev(other)->first + std::max<size_t>(std::prev(other)->second.size, 1) > address;
       other = host_.erase(other)) {
    --other;
    if (other->second.live) fail("this host memory overlaps {}", describe(other->second));
  }
  MemoryRegion& region = host_[address];
  region = {.address = address, .size = bytes, .kind = MemoryKind::host, .name = std::move(name)};
  region.data = static_cast<std::byte*>(memory);
  region.define_all();
  return region;
}

void Memory::free(MemoryRegion& region) {
  if (region.kind != MemoryKind::host && !region.fill) allocated_ -= region.size;
  if (region.in_heap) heap_used_ -= round_up(region.size, heap_alignment);
  region = {.address = region.address,
            .size = region.size,
            .kind = region.kind,
            .name = std::move(region.name),
            .live = false};
}

bool Memory::is_device_address(Address address) {
  return (address >> slot_bits) - first_slot < slot_count;
}

MemoryRegion* Memory::near(Address address) {
  if (const uint64_t slot = (address >> slot_bits) - first_slot; slot < device_.size()) {
    return &device_[slot];
  }
  const auto after = host_.upper_bound(address);
  if (after != host_.begin()) {
    MemoryRegion& before = std::prev(after)->second;
    if (address - before.address < before.size + host_reach) return &before;
  }
  return after != host_.end() && after->first - address < host_reach ? &after->second : nullptr;
}

MemoryRegion& Memory::holding(Address address, size_t bytes, bool fills) {
  MemoryRegion* const region = near(address);
  if (region == nullptr) fail("{:#x} is not an address in device memory", address);
  if (!region->live) fail("{} is used after it was freed", describe(*region));
  const uint64_t offset = address - region->address;
  if (offset > region->size || bytes > region->size - offset) {
    fail("{} at offset {} would not fit in {}", counted(bytes, "byte"),
         static_cast<int64_t>(offset), describe(*region));
  }
  if (fills) region->touch(offset, bytes);
  return *region;
}

std::string describe(const MemoryRegion& region) {
  return fmt::format(
      "{} ({})",
      region.name.empty() ? fmt::format("the allocation at {:#x}", region.address) : region.name,
      counted(region.size, "byte"));
}

}  // namespace assay::emulator
