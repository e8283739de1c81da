#include "emulator/amd.h"

#include <array>

#include "support/error.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

// The sizes are those of the MI210, the MI300X, the MI355X, the Radeon RX 6900 XT and the RX 7900
// XTX.
constexpr std::array<AmdTarget, 5> targets = {{{"gfx90a", 64, 9, 0, 104},
                                               {"gfx942", 64, 9, 4, 304},
                                               {"gfx950", 64, 9, 5, 256, 160 << 10},
                                               {"gfx1030", 32, 10, 3, 40},
                                               {"gfx1100", 32, 11, 0, 48}}};

}  // namespace

const AmdTarget& amd_target(std::string_view name) {
  const auto* found = std::ranges::find(targets, name, &AmdTarget::name);
  if (found != targets.end()) return *found;
  fail("cannot emulate '{}' for HIP; the targets are {}", printable(name),
       join(targets, ", ", [](const AmdTarget& target) { return target.name; }));
}

DeviceSettings settings_for(const AmdTarget& target) {
  return {.warp_width = target.wave_size, .lockstep = true, .amd = &target};
}

std::vector<std::pair<std::string, std::string>> macros_of(const AmdTarget& target) {
  return {{fmt::format("__{}__", target.name), "1"},
          {fmt::format("__GFX{}__", target.major), "1"},
          {"__amdgcn_processor__", fmt::format("\"{}\"", target.name)},
          {"__AMDGCN_WAVEFRONT_SIZE", std::to_string(target.wave_size)},
          {"__AMDGCN_WAVEFRONT_SIZE__", std::to_string(target.wave_size)},
          {"__AMDGCN__", "1"},
          {"__AMDGPU__", "1"},
          {"__HIP_DEVICE_COMPILE__", "1"}};
}

}  // namespace assay::emulator
