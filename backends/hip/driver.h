// The host's side of HIP, on its runtime API. It reaches the API only by the names of its entry
// points, so the same code drives AMD's libamdhip64 and the emulator.
#pragma once

#include "backends/gpu/driver.h"

namespace assay::hip {

/// The first GPU of AMD's runtime; HIP_VISIBLE_DEVICES chooses. ASSAY_LIBAMDHIP names the library.
gpu::FoundDevice find_gpu();

/// A stream of its own, on the first device.
class Driver final : public gpu::Driver {
 public:
  /// With `machine_code`, kernels load as code objects; otherwise as PTX, for the emulator.
  Driver(gpu::EntryPoints entry_points, bool machine_code);
  ~Driver() override;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  void launch(const gpu::Function& function, gpu::Launch launch) override;

 private:
  [[nodiscard]] std::shared_ptr<void> enter() const override;
};

}  // namespace assay::hip
