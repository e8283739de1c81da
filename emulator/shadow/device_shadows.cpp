// What a Device tells of its shadow values.
#include <cstring>

#include "emulator/device_state.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {

void Device::start_shadows(const ShadowSettings& settings) { state_->shadows.emplace(settings); }

void Device::stop_shadows() {
  if (!state_->shadows) return;
  state_->shadows.reset();
  for (MemoryRegion& region : state_->memory.device_regions()) {
    const bool is_text = region.kind == MemoryKind::variable;
    if (!is_text || !region.cells.empty()) forget_cells(region, 0, region.size);
  }
}

void Device::take_as_exact(Address allocation, Kind kind) {
  MemoryRegion& region = state_->memory.holding(allocation, 0);
  region.cells = {};
  region.exact_kind = kind;
}

Shadowed Device::shadow_at(Address address, Kind kind) const {
  const auto bytes = static_cast<uint32_t>(shadowed_bits(kind) / 8);
  const MemoryRegion& region = state_->memory.holding(address, bytes);
  const auto offset = static_cast<int64_t>(address - region.address);
  uint64_t bits = 0;
  std::memcpy(&bits, region.data + offset, bytes);
  return float_in(load_cells(region, offset, bytes).data(), bits, kind);
}

std::vector<PrecisionLoss> Device::precision_losses() const {
  return state_->shadows.value().losses();
}

std::vector<KernelConstant> Device::constants_seen() const {
  return state_->shadows.value().constants();
}

}  // namespace assay::emulator
