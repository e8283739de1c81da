#include "emulator/machine/undo.h"

#include <cstring>

namespace assay::emulator {

void UndoLog::save_page(MemoryRegion& region, size_t number) {
  Saved& saved = *recent_.second;
  if (saved.has_page[number]) return;
  saved.has_page[number] = true;
  const size_t offset = number * page_bytes;
  const size_t bytes = std::min(page_bytes, region.size - offset);
  Page& page = saved.pages.emplace_back(offset);
  page.data.assign(region.data + offset, region.data + offset + bytes);
  if (region.states.get() == nullptr) return page.states.assign(1, defined ^ region.fresh);
  const uint8_t* const states = region.states.get() + offset;
  page.states.assign(states,
                     states + (std::memcmp(states, states + 1, bytes - 1) == 0 ? 1 : bytes));
}

void UndoLog::save(const Span& span) {
  MemoryRegion& region = *span.region;
  if (recent_.first != &region) {
    const auto [entry, is_new] = regions_.try_emplace(&region);
    if (is_new)
      entry->second = {
          std::vector<bool>(region.size / page_bytes + 1), {}, region.undefined_origin};
    recent_ = {&region, &entry->second};
  }
  const AddressPattern& pattern = *span.pattern;
  const size_t first = (span.base + pattern.lowest) / page_bytes;
  if (first == (span.base + pattern.highest + pattern.bytes - 1) / page_bytes)
    return save_page(region, first);
  for (const int lane : each(span.lanes())) {
    const size_t last = (span.offset(lane) + pattern.bytes - 1) / page_bytes;
    for (size_t number = span.offset(lane) / page_bytes; number <= last; ++number)
      save_page(region, number);
  }
}

void UndoLog::roll_back() {
  for (auto& [region, saved] : std::exchange(regions_, {})) {
    if (!region->live) continue;
    region->undefined_origin = saved.undefined_origin;
    for (const auto& [offset, data, states] : saved.pages) {
      std::ranges::copy(data, region->data + offset);
      if (states.size() == 1) {
        region->set_states(offset, data.size(), states[0] ^ region->fresh);
      } else {
        std::ranges::copy(states, region->states.get() + offset);
      }
    }
  }
  recent_ = {};
}

}  // namespace assay::emulator
