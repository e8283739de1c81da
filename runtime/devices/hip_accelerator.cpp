// AMD's accelerator: hipcc or Clang makes the code object. Without a GPU, NVRTC also makes PTX of
// the same source, behind the emulator's header, and the emulator runs that in waves of the
// target's size.
#include "backends/cuda/toolchain.h"
#include "backends/hip/backend.h"
#include "backends/hip/driver.h"
#include "backends/hip/toolchain.h"
#include "emulator/cuda/embedded.h"
#include "runtime/devices/accelerator.h"
#include "support/text.h"

namespace assay {
namespace {

class HipAccelerator final : public Accelerator {
 public:
  HipAccelerator(const std::string& target, const std::string& on, gpu::FoundDevice gpu)
      : target_(&hip::target_named(target)) {
    found_ = std::move(gpu);
    for (const hip::Target& each : hip::all_targets()) {
      if (target.empty() && found_.device && found_.device->target == each.name) target_ = &each;
    }
    if (found_.device && found_.device->target != target_->name) {
      found_.why_not = fmt::format("{} is {}, which does not run {}", found_.device->name,
                                   found_.device->target, target_->name);
      found_.device.reset();
    }
    emulated_ = on == "emulator" || (on.empty() && !found_.device);
    if (!emulated_) code_ = "code object";
    backend_ = hip::make_backend(*target_);
    hipcc_ = hip::Toolchain::find(*target_, Cache());
    if (!hipcc_) {
      lack_ = "neither hipcc nor Clang 17 or later was found; install one, or set ASSAY_HIPCC";
      return;
    }
    toolchain_ = hipcc_->version();
    identity_ = hipcc_->identity();
    if (emulated_) nvrtc_ = cuda::Toolchain::find_for_emulation();
    if (emulated_ && !nvrtc_)
      lack_ = std::string("to emulate a kernel it takes PTX, but ") + no_nvrtc;
    if (!hipcc_->has_target())
      lack_ =
          fmt::format("{} compiles nothing for {}; it takes a later one, and with Clang its lld",
                      toolchain_, target_->name);
    if (!nvrtc_) return;
    toolchain_ += ", and for the emulator " + nvrtc_->version();
    identity_ += nvrtc_->identity();
  }

  [[nodiscard]] gpu::CompiledKernel compile(const std::string& symbol, const std::string& source,
                                            const Cache& cache) const override {
    gpu::CompiledKernel compiled = hipcc_->compile(symbol, source, cache);
    if (emulated_) {
      const std::string header = emulator::hip_prelude(emulator::amd_target(target_->name));
      compiled.portable_code =
          nvrtc_->compile(symbol, header + "#line 1\n" + source, cache).portable_code;
    }
    return compiled;
  }

  [[nodiscard]] std::string unrun_code() const override {
    return fmt::format(
        "AMD's machine code: it was compiled for {} and not run; the source was emulated",
        target_->name);
  }

 private:
  void open() override {
    if (emulated_) {
      const auto device =
          std::make_shared<emulator::HipDevice>(emulator::amd_target(target_->name));
      found_.entry_points = [own = device.get()](const std::string& name) {
        return own->entry(name);
      };
      context_ = device->context();
      emulated_device_ = device;
    }
    driver_ = std::make_unique<hip::Driver>(found_.entry_points, !emulated_);
  }

  const hip::Target* target_;
  std::optional<hip::Toolchain> hipcc_;
  std::optional<cuda::Toolchain> nvrtc_;
};

}  // namespace

std::shared_ptr<Accelerator> hip_accelerator(const std::string& target, const std::string& on,
                                             gpu::FoundDevice gpu) {
  return std::make_shared<HipAccelerator>(target, on, std::move(gpu));
}

}  // namespace assay
