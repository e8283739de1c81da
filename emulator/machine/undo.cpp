#include "emulator/machine/undo.h"

#include <cstring>

namespace assay::emulator {
namespace {

std::vector<uint8_t> condensed(const void* memory, size_t count) {
  const auto* const bytes = static_cast<const uint8_t*>(memory);
  return {bytes, bytes + (std::memcmp(bytes, bytes + 1, count - 1) == 0 ? 1 : count)};
}

}  // namespace

void UndoLog::save(MemoryRegion& region, size_t number) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = regions_.try_emplace(&region);
  Saved& saved = entry->second;
  if (is_new)
    saved = {std::vector<bool>(region.size / page_bytes + 1), {}, region.undefined_origin};
  if (saved.has_page[number]) return;
  saved.has_page[number] = true;
  const size_t offset = number * page_bytes;
  const size_t bytes = std::min(page_bytes, region.size - offset);
  saved.pages.push_back({offset, condensed(region.data + offset, bytes),
                         region.states.get() == nullptr
                             ? Bytes(1, defined ^ region.fresh)
                             : condensed(region.states.get() + offset, bytes)});
}

void UndoLog::roll_back() {
  for (auto& [region, saved] : std::exchange(regions_, {})) {
    if (!region->live) continue;
    region->undefined_origin = saved.undefined_origin;
    for (const auto& [offset, data, states] : saved.pages) {
      const size_t bytes = std::min(page_bytes, region->size - offset);
      if (data.size() == 1) {
        std::memset(region->data + offset, data[0], bytes);
      } else {
        std::memcpy(region->data + offset, data.data(), bytes);
      }
      if (states.size() == 1) {
        region->set_states(offset, bytes, states[0] ^ region->fresh);
      } else {
        std::ranges::copy(states, region->states.get() + offset);
      }
    }
  }
}

}  // namespace assay::emulator
