// The host's side of CUDA, on the driver API. It reaches the API only by the names of its entry
// points, so the same code drives NVIDIA's libcuda and the emulator.
#pragma once

#include "backends/gpu/driver.h"

namespace assay::cuda {

using gpu::EntryPoints;
using gpu::FoundDevice;

/// The first GPU of NVIDIA's driver; CUDA_VISIBLE_DEVICES chooses. ASSAY_LIBCUDA names the library.
FoundDevice find_gpu();
FoundDevice first_device(EntryPoints entry_points);

/// The newest CUDA that the driver knows: 12090 for 12.9.
int driver_version(const EntryPoints& entry_points);
/// "12.9" for 12090.
std::string version_text(int version);

/// A context on the first device.
class Driver final : public gpu::Driver {
 public:
  /// With `machine_code`, kernels load as ptxas assembled them; otherwise as PTX.
  Driver(EntryPoints entry_points, bool machine_code);
  /// In the primary context, which CUDA's runtime uses. The other has a context of its own.
  explicit Driver(EntryPoints entry_points);
  ~Driver() override;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  [[nodiscard]] void* context() const { return context_; }

  [[nodiscard]] gpu::Function load(const gpu::CompiledKernel& kernel,
                                   int64_t shared_bytes) override;
  void launch(const gpu::Function& function, gpu::Launch launch) override;
  void synchronise() override;
  /// By default a persistent launch has a block for each multiprocessor.
  void limit_resident_blocks(int64_t count) { resident_blocks_ = count; }

 private:
  [[nodiscard]] std::shared_ptr<void> enter() const override;

  void* context_ = nullptr;
  bool owns_context_ = true;
};

}  // namespace assay::cuda
