// A GPU backend as this machine has it: a toolchain, and a GPU or the emulator in its place.
// Both are driven by the same host code. Only here does anything know which of them it is.
#pragma once

#include <memory>

#include "backends/gpu/driver.h"
#include "emulator/report.h"
#include "planner/rule.h"
#include "runtime/fault.h"
#include "support/cache.h"

namespace assay {

class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// Marked unavailable if there is no toolchain, or no device where one is demanded.
  [[nodiscard]] Backend backend() const;
  [[nodiscard]] ExecutionTarget execution_target() const {
    return emulated_ ? ExecutionTarget::emulator : ExecutionTarget::device;
  }
  /// The device, its driver and the form in which it gets kernels.
  [[nodiscard]] ExecutionRecord describe() const;
  /// Its name and version; empty if there is none.
  [[nodiscard]] const std::string& toolchain() const { return toolchain_; }
  /// Everything about the toolchain that could change a kernel's bits.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  /// `source` is a whole translation unit.
  [[nodiscard]] virtual gpu::CompiledKernel compile(const std::string& symbol,
                                                    const std::string& source,
                                                    const Cache& cache) const = 0;
  /// What a pass on the emulator does not say of the target's own code.
  [[nodiscard]] virtual std::string unrun_code() const = 0;

  /// Opens the device at the first call.
  [[nodiscard]] gpu::Driver& driver();

  /// For emulator/cuda/embedded.h. Null on a GPU, and before the device is open.
  [[nodiscard]] void* emulated_context() const { return context_; }

  /// Makes calls to the driver. Throws a KernelFault for whatever the driver blames on a kernel,
  /// and for whatever the emulator found. Returns its counts of the last kernel that ran.
  std::optional<Traffic> watch(const std::function<void()>& calls);

 protected:
  /// Sets `driver_`, and on the emulator `context_`.
  virtual void open() = 0;

  Backend backend_;
  gpu::FoundDevice found_;
  bool emulated_ = false;
  std::string toolchain_;
  std::string identity_;
  std::string lack_;  ///< Why the toolchain cannot serve, if it cannot.
  std::string code_ = "ptx";
  std::shared_ptr<void> emulated_device_;
  std::unique_ptr<gpu::Driver> driver_;
  void* context_ = nullptr;
};

/// `on` is "device", "emulator", or empty for the GPU if it runs the target. An empty target is
/// the GPU's own.
std::shared_ptr<Accelerator> cuda_accelerator(const std::string& target, const std::string& on,
                                              gpu::FoundDevice gpu);
std::shared_ptr<Accelerator> hip_accelerator(const std::string& target, const std::string& on,
                                             gpu::FoundDevice gpu);

/// The vendor's, and never the emulator's own library under its name. `backend` is cuda or hip.
gpu::FoundDevice find_real_gpu(const std::string& backend);

/// Printed kernels as a whole translation unit for that backend.
std::string translation_unit(const std::string& backend, const std::string& kernels);

inline constexpr const char* no_nvrtc =
    "NVRTC was not found; install the CUDA toolkit, run ./dev nvrtc, or set ASSAY_NVRTC";

Finding::Kind kind_of(emulator::FaultKind kind);
Finding::Kind kind_of(gpu::DriverError::Cause cause);

}  // namespace assay
