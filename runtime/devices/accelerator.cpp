#include "runtime/devices/accelerator.h"

#include "backends/cuda/driver.h"
#include "backends/cuda/toolchain.h"
#include "backends/hip/driver.h"
#include "backends/hip/toolchain.h"
#include "emulator/cuda/embedded.h"
#include "support/text.h"

namespace assay {

using Cause = gpu::DriverError::Cause;

Finding::Kind kind_of(Cause cause) {
  switch (cause) {
    case Cause::invalid_launch: return Finding::Kind::invalid_launch;
    case Cause::illegal_address: return Finding::Kind::out_of_bounds;
    case Cause::misaligned_address: return Finding::Kind::misaligned;
    case Cause::timeout: return Finding::Kind::timeout;
    default: return Finding::Kind::crash;
  }
}

Finding::Kind kind_of(emulator::FaultKind kind) {
  const auto found = std::find(finding_names.begin(), finding_names.end(), emulator::name(kind));
  ensure(found != finding_names.end(), "the emulator's findings are among the record's");
  return static_cast<Finding::Kind>(found - finding_names.begin());
}

gpu::FoundDevice find_real_gpu(const std::string& backend) {
  gpu::FoundDevice found = backend == "hip" ? hip::find_gpu() : cuda::find_gpu();
  if (found.device && found.device->name.starts_with("assay emulator"))
    return {.why_not = (backend == "hip" ? "libamdhip64" : "libcuda") +
                       std::string(" is the emulator's stand-in")};
  return found;
}

std::string translation_unit(const std::string& backend, const std::string& kernels) {
  return backend == "hip" ? hip::translation_unit(kernels) : cuda::translation_unit(kernels);
}

Backend Accelerator::backend() const {
  Backend backend = backend_;
  std::optional<Unsupported>& unavailable = backend.capabilities.unavailable;
  if (!emulated_ && !found_.device)
    unavailable = {.reason = Reason::no_device,
                   .message = "there is no GPU for it: " + found_.why_not};
  if (!lack_.empty()) unavailable = {.reason = Reason::no_toolchain, .message = lack_};
  return backend;
}

ExecutionRecord Accelerator::describe() const {
  if (emulated_) return {.device = "the emulator", .code = code_};
  if (!found_.device) return {};
  return {.device = found_.device->name, .driver = found_.device->driver, .code = code_};
}

gpu::Driver& Accelerator::driver() {
  if (!driver_) open();
  return *driver_;
}

std::optional<Traffic> Accelerator::watch(const std::function<void()>& calls) {
  std::optional<gpu::DriverError> error;
  try {
    calls();
  } catch (const gpu::DriverError& thrown) {
    error = thrown;
  }
  // The emulator knows more than an error's code can tell.
  const emulator::Activity activity =
      context_ != nullptr ? emulator::take_activity(context_) : emulator::Activity{};
  if (!activity.findings.empty())
    throw KernelFault(kind_of(activity.findings.front().kind), activity.findings.front().message);
  if (!activity.unsupported.empty())
    throw UnsupportedInstruction(activity.unsupported.front().message);
  if (error && error->cause != Cause::environment)
    throw KernelFault(kind_of(error->cause), error->what());
  if (error)
    fail("{}{}{}", error->what(), activity.notes.empty() ? "" : "\n", join(activity.notes, "\n"));
  if (activity.kernels.empty()) return std::nullopt;
  const emulator::Counters& counters = activity.kernels.back().counters;
  const emulator::MemoryCounters& memory = counters.memory;
  return Traffic{counters.warp_instructions, memory.global_requests, memory.sectors,
                 memory.least_sectors,       memory.shared_requests, memory.bank_conflicts()};
}

}  // namespace assay
