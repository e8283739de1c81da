#include "backends/cuda/driver.h"

#include <array>

#include "kernel/ir/ir.h"
#include "support/library.h"
#include "support/log.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::cuda {
namespace {

// The numbers are those of cuda.h, which the project builds without.
constexpr int attribute_capability_major = 75;
constexpr int attribute_capability_minor = 76;
constexpr int attribute_max_dynamic_shared_bytes = 8;
constexpr int attribute_multiprocessors = 16;
constexpr int swizzle_128_bytes = 3;
constexpr int promote_128_bytes = 2;

struct alignas(64) EncodedMap {
  std::array<uint64_t, 16> opaque{};
};

std::string describe(const gpu::Api& api, int status) {
  const auto text = [&](const std::string& name, const std::string& otherwise) {
    const char* answer = nullptr;
    return api.result_of<int>(name, status, &answer) == 0 && answer != nullptr ? answer : otherwise;
  };
  return text("cuGetErrorName", fmt::format("error {}", status)) + ": " +
         text("cuGetErrorString", "the driver does not know it");
}

constexpr gpu::Vocabulary vocabulary{"CUDA",
                                     describe,
                                     "cuMemAlloc_v2",
                                     "cuMemFree_v2",
                                     "cuMemcpyHtoD_v2",
                                     "cuMemcpyDtoH_v2",
                                     "cuModuleLoadData",
                                     "cuModuleUnload",
                                     "cuModuleGetFunction",
                                     "cuLaunchKernel",
                                     "cuCtxSynchronize",
                                     "cuEventCreate",
                                     "cuEventDestroy_v2",
                                     "cuEventRecord",
                                     "cuEventSynchronize",
                                     "cuEventElapsedTime"};

int first_ordinal(const gpu::Api& api) {
  int device = 0;
  api.call("cuInit", 0U);
  api.call("cuDeviceGet", &device, 0);
  return device;
}

}  // namespace

int driver_version(const EntryPoints& entry_points) {
  int version = 0;
  gpu::Api{entry_points, vocabulary}.call("cuDriverGetVersion", &version);
  return version;
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

FoundDevice first_device(EntryPoints entry_points) {
  FoundDevice found{std::move(entry_points)};
  try {
    const gpu::Api api{found.entry_points, vocabulary};
    const int device = first_ordinal(api);
    std::array<char, 256> name{};
    int major = 0;
    int minor = 0;
    api.call("cuDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device);
    api.call("cuDeviceGetAttribute", &major, attribute_capability_major, device);
    api.call("cuDeviceGetAttribute", &minor, attribute_capability_minor, device);
    found.device = {name.data(), 10 * major + minor,
                    "CUDA " + version_text(driver_version(found.entry_points))};
  } catch (const gpu::DriverError& error) {
    found.why_not = error.what();
  }
  return found;
}

FoundDevice find_gpu() {
  const std::string name = environment("ASSAY_LIBCUDA", "libcuda.so.1");
  const auto library = Library::open(name);
  if (!library) return {.why_not = name + " was not found"};
  return first_device([loaded = *library](const std::string& entry) { return loaded.find(entry); });
}

Driver::Driver(EntryPoints entry_points, bool machine_code)
    : gpu::Driver({std::move(entry_points), vocabulary}, machine_code) {
  api_.call("cuCtxCreate_v2", &context_, 0U, first_ordinal(api_));
  void* popped = nullptr;
  api_.call("cuCtxPopCurrent_v2", &popped);
  int multiprocessors = 0;
  api_.call("cuDeviceGetAttribute", &multiprocessors, attribute_multiprocessors,
            first_ordinal(api_));
  resident_blocks_ = multiprocessors;
}

Driver::Driver(EntryPoints entry_points)
    : gpu::Driver({std::move(entry_points), vocabulary}, true), owns_context_(false) {
  api_.call("cuDevicePrimaryCtxRetain", &context_, first_ordinal(api_));
}

Driver::~Driver() {
  try {
    if (owns_context_) api_.call("cuCtxDestroy_v2", context_);
  } catch (const std::exception& error) {
    log_debug(error.what());
  }
}

std::shared_ptr<void> Driver::enter() const {
  api_.call("cuCtxPushCurrent_v2", context_);
  return {nullptr, [this](void* popped) { api_.result_of<int>("cuCtxPopCurrent_v2", &popped); }};
}

gpu::Function Driver::load(const gpu::CompiledKernel& kernel, int64_t shared_bytes) {
  gpu::Function function = gpu::Driver::load(kernel, shared_bytes);
  call("cuFuncSetAttribute", function.get(), attribute_max_dynamic_shared_bytes,
       static_cast<int>(shared_bytes));
  return function;
}

void Driver::launch(const gpu::Function& function, gpu::Launch launch) {
  std::vector<EncodedMap> encoded(launch.maps.size());
  std::vector<void*> pointers;
  for (const gpu::TensorMapSizes& map : launch.maps) {
    pointers.push_back(&encoded[pointers.size()]);
    const std::array<uint32_t, kernel::most_mapped_axes> box = {
        static_cast<uint32_t>(kernel::panel_row_bytes / map.element_bytes),
        static_cast<uint32_t>(map.box_rows), 1, 1, 1};
    const std::array<uint32_t, kernel::most_mapped_axes> steps = {1, 1, 1, 1, 1};
    // No map can be empty, and no kernel copies from an operand that is.
    if (contains(map.sizes, 0)) continue;
    call("cuTensorMapEncodeTiled", pointers.back(), map.element_bytes - 1 /* UINT8 or UINT16 */,
         static_cast<uint32_t>(map.sizes.size()), map.address, map.sizes.data(),
         map.byte_strides.data(), box.data(), steps.data(), 0, swizzle_128_bytes, promote_128_bytes,
         0);
  }
  start(function, std::move(launch), pointers);
}

void Driver::synchronise() { call(vocabulary.synchronise); }

}  // namespace assay::cuda
