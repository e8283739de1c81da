#include "backends/hip/driver.h"

#include <array>
#include <filesystem>

#include "support/library.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::hip {
namespace {

std::string describe(const gpu::Api& api, int status) {
  const auto text = [&](const std::string& name) {
    const char* answer = api.result_of<const char*>(name, status);
    return answer != nullptr ? answer : fmt::format("error {}", status);
  };
  return text("hipGetErrorName") + ": " + text("hipGetErrorString");
}

constexpr gpu::Vocabulary vocabulary{"HIP",
                                     describe,
                                     "hipMalloc",
                                     "hipFree",
                                     "hipMemcpyHtoD",
                                     "hipMemcpyDtoH",
                                     "hipModuleLoadData",
                                     "hipModuleUnload",
                                     "hipModuleGetFunction",
                                     "hipModuleLaunchKernel",
                                     "hipStreamSynchronize",
                                     "hipEventCreateWithFlags",
                                     "hipEventDestroy",
                                     "hipEventRecord",
                                     "hipEventSynchronize",
                                     "hipEventElapsedTime"};

gpu::DeviceDescription first_device(const gpu::Api& api) {
  int count = 0;
  api.call("hipGetDeviceCount", &count);
  if (count == 0)
    throw gpu::DriverError(gpu::DriverError::Cause::environment, "HIP sees no device");
  int version = 0;
  api.call("hipRuntimeGetVersion", &version);
  // Each release lays out hipDeviceProp_t anew, but all begin with the name, in 256 bytes, and hold
  // the architecture as text, such as "gfx90a:sramecc+:xnack-".
  alignas(8) std::array<char, 8192> bytes{};
  api.call("hipGetDeviceProperties", bytes.data(), 0);
  const std::string_view rest(bytes.data() + 256, bytes.size() - 256);
  const std::string_view architecture = rest.substr(std::min(rest.find("gfx"), rest.size()));
  return {.name = printable(bytes.data()),
          .driver = fmt::format("HIP {}.{}", version / 10'000'000, version / 100'000 % 100),
          .target = printable(
              architecture.substr(0, architecture.find_first_of(std::string_view(":\0", 2))))};
}

std::optional<Library> open_runtime() {
  if (const std::string chosen = environment("ASSAY_LIBAMDHIP"); !chosen.empty())
    return Library::open(chosen);
  // Loading it is slow, and without the kernel's driver it has no device to find.
  if (std::error_code unseen;
      !std::filesystem::exists("/dev/kfd", unseen) && !std::filesystem::exists("/dev/dxg", unseen))
    return std::nullopt;
  for (const std::string& directory :
       {std::string(), environment("ROCM_PATH", "/opt/rocm") + "/lib/"}) {
    for (const char* version : {"7", "6", "5"}) {
      if (auto library = Library::open(directory + "libamdhip64.so." + version)) return library;
    }
  }
  return std::nullopt;
}

}  // namespace

gpu::FoundDevice find_gpu() {
  const auto library = open_runtime();
  if (!library) return {.why_not = "AMD's driver or libamdhip64 was not found"};
  gpu::FoundDevice found{
      [loaded = *library](const std::string& entry) { return loaded.find(entry); }};
  try {
    found.device = first_device({found.entry_points, vocabulary});
  } catch (const gpu::DriverError& error) {
    found.why_not = error.what();
  }
  return found;
}

Driver::Driver(gpu::EntryPoints entry_points, bool machine_code)
    : gpu::Driver({std::move(entry_points), vocabulary}, machine_code) {
  api_.call("hipInit", 0U);
  // Such a stream and the blocking copies wait for each other.
  call("hipStreamCreate", &stream_);
}

Driver::~Driver() { release("hipStreamDestroy", stream_); }

std::shared_ptr<void> Driver::enter() const {
  int before = 0;
  api_.call("hipGetDevice", &before);
  if (before == 0) return nullptr;
  api_.call("hipSetDevice", 0);
  return {nullptr, [this, before](void*) { api_.result_of<int>("hipSetDevice", before); }};
}

void Driver::launch(const gpu::Function& function, gpu::Launch launch) {
  if (launch.blocks > UINT32_MAX / launch.threads) {
    throw gpu::DriverError(
        gpu::DriverError::Cause::environment,
        fmt::format("a kernel needs {} blocks of {}, but a launch has fewer than 2^32 threads",
                    launch.blocks, launch.threads));
  }
  launch.shared_bytes = 0;  // The code object declares them.
  gpu::Driver::launch(function, std::move(launch));
}

}  // namespace assay::hip
