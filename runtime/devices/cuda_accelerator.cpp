// NVIDIA's accelerator: NVRTC, and a GPU through libcuda or the emulator's entry points.
#include "backends/cuda/backend.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/toolchain.h"
#include "emulator/cuda/embedded.h"
#include "runtime/devices/accelerator.h"

namespace assay {
namespace {

class CudaAccelerator final : public Accelerator {
 public:
  CudaAccelerator(const std::string& target, const std::string& on, gpu::FoundDevice gpu)
      : target_(cuda::target_named(target)) {
    found_ = std::move(gpu);
    const cuda::Target* own = found_.device ? cuda::target_for(found_.device->capability) : nullptr;
    if (target.empty() && own != nullptr) target_ = *own;
    if (found_.device && found_.device->capability < target_.capability) {
      found_.why_not = fmt::format("{} is sm_{}, which does not run {}", found_.device->name,
                                   found_.device->capability, target_.name());
      found_.device.reset();
    }
    emulated_ = on == "emulator" || (on.empty() && !found_.device);
    if (!emulated_ && found_.device) fit_to(found_.device->capability);
    backend_ = cuda::make_backend(target_);
    nvrtc_ = cuda::Toolchain::find(
        target_, [&](const cuda::Toolchain& nvrtc) { return objection_to(nvrtc).empty(); });
    if (!nvrtc_) {
      lack_ = no_nvrtc;
      return;
    }
    toolchain_ = nvrtc_->version();
    identity_ = nvrtc_->identity();
    lack_ = objection_to(*nvrtc_);
  }

  [[nodiscard]] gpu::CompiledKernel compile(const std::string& symbol, const std::string& source,
                                            const Cache& cache) const override {
    return nvrtc_->compile(symbol, source, cache);
  }

  [[nodiscard]] std::string unrun_code() const override {
    return "the machine code: ptxas assembled it, but the emulator ran the PTX";
  }

 private:
  void fit_to(int capability) {
    // That spares the driver a PTX version that may be newer than it is.
    if (target_.machine_code_runs_on(capability)) code_ = "cubin";
    if (capability != target_.capability) target_.warpgroup_rate = 0;
    // A later GPU may have less: sm_86 than sm_80, and sm_120 than sm_90.
    int64_t& shared_bytes = target_.machine.shared_bytes;
    shared_bytes = std::min(shared_bytes, cuda::shared_bytes_on(capability));
  }

  /// Empty if there is none.
  [[nodiscard]] std::string objection_to(const cuda::Toolchain& nvrtc) const {
    if (!nvrtc.has_target())
      return fmt::format("{} does not know {}", nvrtc.version(), target_.name());
    if (emulated_ || !found_.device) return "";
    // A driver loads the machine code of its whole major version, but no later PTX than its own.
    const int driver = cuda::driver_version(found_.entry_points);
    const int needed =
        code_ == "ptx" ? nvrtc.version_number() : nvrtc.version_number() / 1000 * 1000;
    if (driver >= needed) return "";
    return fmt::format(
        "the {0} that {1} makes needs a driver for CUDA {2}, but this one is for {3}; update the "
        "driver, or set ASSAY_NVRTC to an NVRTC no later than {3}",
        code_ == "ptx" ? "PTX" : "machine code", nvrtc.version(), cuda::version_text(needed),
        cuda::version_text(driver));
  }

  void open() override {
    const gpu::EntryPoints emulated = [](const std::string& name) {
      return emulator::driver_entry(name);
    };
    auto made =
        std::make_unique<cuda::Driver>(emulated_ ? emulated : found_.entry_points, code_ != "ptx");
    if (emulated_) {
      context_ = made->context();
      emulator::device_of(context_).settings().compute_capability = target_.capability;
      made->limit_resident_blocks(2);  // So that in small cases too, a block takes several tasks.
    }
    driver_ = std::move(made);
  }

  cuda::Target target_;
  std::optional<cuda::Toolchain> nvrtc_;
};

}  // namespace

std::shared_ptr<Accelerator> cuda_accelerator(const std::string& target, const std::string& on,
                                              gpu::FoundDevice gpu) {
  return std::make_shared<CudaAccelerator>(target, on, std::move(gpu));
}

}  // namespace assay
