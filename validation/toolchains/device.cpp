#include "validation/toolchains/device.h"

#include "backends/cuda/toolchain.h"
#include "runtime/devices/accelerator.h"
#include "support/text.h"
#include "validation/executors/process.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {
namespace {

/// Of the major version that built the kernel, if that is known. Empty if there is none.
std::string runtime_for(const UserKernel& built) {
  const std::vector<std::string> names = cuda::library_names("libcudart", "ASSAY_LIBCUDART");
  for (const std::string& name : names) {
    const bool suits =
        names.size() == 1 || built.language != Language::cuda ||
        built.toolchain.find("release " + name.substr(name.rfind('.') + 1)) != std::string::npos;
    if (const std::optional<Library> library = suits ? Library::open(name) : std::nullopt)
      return library->path();
  }
  return "";
}

}  // namespace

KernelSource aimed_at_the_gpu(KernelSource source) {
  if (!source.target.empty() || !(source.path.ends_with(".cu") || source.path.ends_with(".py")))
    return source;
  const std::optional<gpu::DeviceDescription> device = find_real_gpu("cuda").device;
  if (const cuda::Target* own = device ? cuda::target_for(device->capability) : nullptr)
    source.target = own->name();
  return source;
}

std::optional<std::string> attach_device(UserKernel& built) {
  if (built.backend != "cuda")
    return "only a kernel for CUDA can run on a GPU; HIP's run on the emulator";
  const gpu::FoundDevice found = find_real_gpu("cuda");
  if (!found.device) return "there is no GPU for it: " + found.why_not;
  const cuda::Target& target = cuda::target_named(built.target);
  // From sm_90 on, a source is compiled for its own generation alone.
  const int capability = found.device->capability;
  if (capability < target.capability ||
      (target.capability >= 90 && capability != target.capability))
    return fmt::format("{} is sm_{}, which does not run {}", found.device->name, capability,
                       built.target);
  AttachedDevice device{*found.device};
  if (built.python && !built.takes_cuda_tensors)
    return "only a function of PyTorch's CUDA tensors can run on a GPU";
  if (!built.python) device.runtime = runtime_for(built);
  if (!built.python && device.runtime.empty())
    return "CUDA's runtime library was not found; set ASSAY_LIBCUDART";
  try {
    if (built.python) device.python = start_python(built, true);
    built.device = std::move(device);
    const KernelProcess trial(built, Variant::device);
    if (trial.why_unsupported().empty()) return std::nullopt;
    throw Error(trial.why_unsupported());
  } catch (const Error& error) {
    built.device.reset();
    return error.what();
  }
}

}  // namespace assay::harness
