// NVIDIA's compute capabilities, as data. Rules and the toolchain read nothing else about a GPU.
// The sizes and rates are those of one typical card of each.
#pragma once

#include <string>
#include <vector>

#include "backends/gpu/machine.h"
#include "domains/tensor/type.h"

namespace assay::cuda {

struct Target {
  int capability = 0;  ///< 90 for sm_90.
  gpu::Machine machine;
  double half_rate = 0;  ///< Multiply-adds a second, on one multiprocessor's tensor cores.
  std::vector<Type> operand_types;  ///< What those multiply. f32 stands for TF32.
  double warpgroup_rate = 0;        ///< The same with wgmma, which no other target has than sm_90.

  /// Whether a device loads machine code for this target. Any later one compiles its PTX.
  [[nodiscard]] bool machine_code_runs_on(int device_capability) const;
  [[nodiscard]] std::string name() const { return "sm_" + std::to_string(capability); }
};

/// The oldest first.
const std::vector<Target>& all_targets();
/// sm_90 for sm_90a. They are one GPU, whose own instructions both names allow.
std::string plain_target_name(const std::string& name);

/// An empty name picks the one that the emulator is by default.
const Target& target_named(const std::string& name);

/// The shared memory that one block may use on a device that runs some target.
int64_t shared_bytes_on(int capability);

/// The newest whose kernels this device runs; null if it is older than them all.
const Target* target_for(int capability);

}  // namespace assay::cuda
