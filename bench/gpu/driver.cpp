#include "bench/gpu/driver.h"

#include <dlfcn.h>

#include <array>
#include <cstdio>

#include "emulator/cuda/abi.h"

namespace assay::bench {

std::optional<Library> Library::open(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      return Library(
          [handle](const std::string& symbol) { return ::dlsym(handle, symbol.c_str()); });
    }
  }
  return std::nullopt;
}

std::optional<Gpu> find_gpu(bool accept_shim) {
  const std::optional<Library> driver = Library::open({"libcuda.so.1"});
  if (!driver) {
    fmt::print(stderr, "no GPU: NVIDIA's driver, libcuda.so.1, is not installed\n");
    return std::nullopt;
  }
  if (const int status = driver->status_of("cuInit", 0U); status != 0) {
    fmt::print(stderr, "no GPU: cuInit failed with code {}\n", status);
    return std::nullopt;
  }
  std::array<char, 256> name{};
  int major = 0;
  int minor = 0;
  driver->call("cuDeviceGetName", name.data(), static_cast<int>(name.size()), 0);
  driver->call("cuDeviceGetAttribute", &major, emulator::cuda::DeviceAttribute::major, 0);
  driver->call("cuDeviceGetAttribute", &minor, emulator::cuda::DeviceAttribute::minor, 0);
  Gpu gpu{*driver, name.data(), 10 * major + minor};
  if (accept_shim || !gpu.is_shim()) return gpu;
  fmt::print(stderr, "no GPU: libcuda.so.1 is the emulator's own\n");
  return std::nullopt;
}

int exit_status_of(const std::function<int()>& work) {
  try {
    return work();
  } catch (const std::exception& problem) {
    fmt::print(stderr, "error: {}\n", problem.what());
    return 2;
  }
}

}  // namespace assay::bench
