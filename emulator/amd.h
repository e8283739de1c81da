// The AMD GPUs that the machine can play. It still runs PTX, in waves of their size that keep in
// lockstep, and under their limits.
#pragma once

#include <string_view>

#include "emulator/device.h"

namespace assay::emulator {

struct AmdTarget {
  std::string_view name;
  int wave_size = 0;
  int major = 0;
  int minor = 0;
  uint32_t compute_units = 0;
  size_t local_data_share = 64 << 10;
};

inline constexpr std::string_view usual_amd_target = "gfx90a";

/// Throws an Error that lists them.
const AmdTarget& amd_target(std::string_view name);

DeviceSettings settings_for(const AmdTarget& target);

/// The macros that AMD's compiler defines for the target's device code, with their values.
std::vector<std::pair<std::string, std::string>> macros_of(const AmdTarget& target);

}  // namespace assay::emulator
