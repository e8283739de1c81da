// CUDA's driver API, and HIP's, on the PTX machine, for host code in this process.
// Nothing is printed: errors are the driver's codes, and findings wait in each context.
#pragma once

#include <string_view>

#include "emulator/amd.h"
#include "emulator/cuda/activity.h"
#include "emulator/device.h"

namespace assay::emulator {

/// The function that libcuda.so.1 exports under `symbol`, such as "cuMemAlloc_v2", or null.
void* driver_entry(std::string_view symbol);

/// The device behind a CUcontext. Each context has its own, which lives as long as it does.
Device& device_of(void* context);

/// What happened in a CUcontext since the last call. Any undefined byte that the host copied from
/// the device is among the findings.
Activity take_activity(void* context);

/// Lets a context go on after a launch that did not end well, as no GPU would.
void clear_errors(void* context);

/// An emulated AMD GPU, with memory, modules and faults of its own.
class HipDevice {
 public:
  explicit HipDevice(const AmdTarget& target);
  ~HipDevice();
  HipDevice(const HipDevice&) = delete;
  HipDevice& operator=(const HipDevice&) = delete;

  /// The function that libamdhip64.so exports under `symbol`, or null. HIP's functions take no
  /// handle, so they act on the device that the calling thread last asked for one.
  [[nodiscard]] void* entry(std::string_view symbol) const;
  /// For device_of and take_activity.
  [[nodiscard]] void* context() const { return context_; }

 private:
  void* context_ = nullptr;
};

/// Text to put before HIP device code, so that NVRTC makes PTX of it for a HipDevice. It wants
/// --gpu-architecture=compute_80 and --std=c++17.
std::string hip_prelude(const AmdTarget& target);

}  // namespace assay::emulator
