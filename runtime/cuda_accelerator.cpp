// NVIDIA's accelerator: NVRTC, and a GPU through libcuda or the emulator's entry points.
#include "backends/cuda/backend.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/toolchain.h"
#include "emulator/cuda/embedded.h"
#include "runtime/accelerator.h"

namespace assay {
namespace {

class CudaAccelerator final : public Accelerator {
 public:
  CudaAccelerator(const std::string& target, const std::string& on, gpu::FoundDevice gpu)
      : target_(&cuda::target_named(target)) {
    found_ = std::move(gpu);
    const cuda::Target* own = found_.device ? cuda::target_for(found_.device->capability) : nullptr;
    if (target.empty() && own != nullptr) target_ = own;
    if (found_.device && found_.device->capability < target_->capability) {
      found_.why_not = fmt::format("{} is sm_{}, which does not run {}", found_.device->name,
                                   found_.device->capability, target_->name());
      found_.device.reset();
    }
    emulated_ = on == "emulator" || (on.empty() && !found_.device);
    // Within one generation that spares the driver a PTX version that may be newer than it is.
    if (!emulated_ && found_.device && found_.device->capability / 10 == target_->capability / 10)
      code_ = "cubin";
    backend_ = cuda::make_backend(*target_);
    nvrtc_ = cuda::Toolchain::find(*target_);
    if (!nvrtc_) {
      lack_ = no_nvrtc;
      return;
    }
    toolchain_ = nvrtc_->version();
    identity_ = nvrtc_->identity();
    if (!nvrtc_->has_target())
      lack_ = fmt::format("{} does not know {}", toolchain_, target_->name());
  }

  [[nodiscard]] gpu::CompiledKernel compile(const std::string& symbol, const std::string& source,
                                            const Cache& cache) const override {
    return nvrtc_->compile(symbol, source, cache);
  }

  [[nodiscard]] std::string unrun_code() const override {
    return "the machine code: ptxas assembled it, but the emulator ran the PTX";
  }

 private:
  void open() override {
    const gpu::EntryPoints emulated = [](const std::string& name) {
      return emulator::driver_entry(name);
    };
    auto made =
        std::make_unique<cuda::Driver>(emulated_ ? emulated : found_.entry_points, code_ != "ptx");
    if (emulated_) {
      context_ = made->context();
      emulator::device_of(context_).settings().compute_capability = target_->capability;
    }
    driver_ = std::move(made);
  }

  const cuda::Target* target_;
  std::optional<cuda::Toolchain> nvrtc_;
};

}  // namespace

std::shared_ptr<Accelerator> cuda_accelerator(const std::string& target, const std::string& on,
                                              gpu::FoundDevice gpu) {
  return std::make_shared<CudaAccelerator>(target, on, std::move(gpu));
}

}  // namespace assay
