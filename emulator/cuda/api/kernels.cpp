#include "emulator/cuda/api/kernels.h"

#include <algorithm>

#include "emulator/cuda/api/modules.h"
#include "emulator/cuda/entries.h"
#include "emulator/ptx/syntax.h"

namespace assay::emulator::cuda {
namespace {

/// Where no machine code tells. Few enough that a block of 1,024 threads fills no register file.
constexpr int nominal_registers = 32;

Device& device_with(const ModuleKernel& loaded) { return *loaded.module->context->device; }

ModuleKernel& kernel_named_by(const void* handle) {
  const TemporaryContext context;
  return kernel_from(handle);
}

size_t dynamic_shared_limit(const ModuleKernel& loaded) {
  const size_t usual = device_with(loaded).limits().shared_bytes;
  return loaded.dynamic_shared_limit.value_or(usual -
                                              std::min(usual, loaded.kernel->static_shared_bytes));
}

size_t value_of(const ModuleKernel& loaded, FunctionAttribute attribute) {
  using enum FunctionAttribute;
  const Dim3 cluster = loaded.kernel->required_cluster.value_or(loaded.cluster);
  switch (attribute) {
    case threads_per_block: return most_threads(loaded);
    case shared_bytes: return loaded.kernel->static_shared_bytes;
    case local_bytes: return loaded.kernel->local_bytes;
    case registers:
      return loaded.kernel->registers != 0 ? loaded.kernel->registers : nominal_registers;
    case ptx_version: return loaded.module->architecture;
    case binary_version: return device_with(loaded).settings().compute_capability;
    case FunctionAttribute::dynamic_shared_limit: return cuda::dynamic_shared_limit(loaded);
    case carveout: return loaded.carveout;
    case needs_a_cluster: return loaded.kernel->function->needs_a_cluster ? 1 : 0;
    case cluster_x: return cluster.x;
    case cluster_y: return cluster.y;
    case cluster_z: return cluster.z;
    case allows_large_clusters: return loaded.allows_large_clusters ? 1 : 0;
    case constant_bytes:
    case cluster_scheduling:
    case end: break;
  }
  return 0;
}

void get_kernel_attribute(int* value, FunctionAttribute attribute, const void* handle) {
  require(static_cast<int>(attribute) >= 0 && attribute < FunctionAttribute::end);
  at(value) = static_cast<int>(value_of(kernel_named_by(handle), attribute));
}

void get_attributes(FunctionAttributes* attributes, const void* handle) {
  const ModuleKernel& loaded = kernel_from(handle, ApiStatus::invalid_device_function);
  const auto number = [&](FunctionAttribute which) {
    return static_cast<int>(value_of(loaded, which));
  };
  at(attributes) = {.shared_bytes = loaded.kernel->static_shared_bytes,
                    .local_bytes = loaded.kernel->local_bytes,
                    .threads_per_block = number(FunctionAttribute::threads_per_block),
                    .registers = number(FunctionAttribute::registers),
                    .ptx_version = number(FunctionAttribute::ptx_version),
                    .binary_version = number(FunctionAttribute::binary_version),
                    .dynamic_shared_limit = number(FunctionAttribute::dynamic_shared_limit),
                    .carveout = loaded.carveout,
                    .needs_a_cluster = number(FunctionAttribute::needs_a_cluster),
                    .cluster = loaded.kernel->required_cluster.value_or(loaded.cluster),
                    .allows_large_clusters = number(FunctionAttribute::allows_large_clusters)};
}

void set_attribute(const void* handle, FunctionAttribute attribute, int value) {
  ModuleKernel& loaded = kernel_named_by(handle);
  if (attribute == FunctionAttribute::dynamic_shared_limit) {
    require(value >= 0 && loaded.kernel->static_shared_bytes + value <=
                              device_with(loaded).limits().shared_bytes_opt_in);
    loaded.dynamic_shared_limit = value;
  } else if (attribute == FunctionAttribute::carveout) {
    require(value >= -1 && value <= 100);
    loaded.carveout = value;
  } else if (attribute == FunctionAttribute::allows_large_clusters) {
    loaded.allows_large_clusters = value != 0;
  } else if (attribute != FunctionAttribute::cluster_scheduling) {
    require(attribute >= FunctionAttribute::cluster_x &&
            attribute <= FunctionAttribute::cluster_z && value >= 0 &&
            !loaded.kernel->required_cluster);
    (attribute == FunctionAttribute::cluster_x   ? loaded.cluster.x
     : attribute == FunctionAttribute::cluster_y ? loaded.cluster.y
                                                 : loaded.cluster.z) = value;
  }
}

void set_kernel_attribute(FunctionAttribute attribute, int value, const void* handle) {
  set_attribute(handle, attribute, value);
}

void function_of_kernel(ModuleKernel** function, const void* handle) {
  at(function) = &kernel_from(handle);
}

void get_kernel_name(const char** name, const void* handle) {
  at(name) = kernel_named_by(handle).kernel->name.c_str();
}

void get_module(LoadedModule** module, const void* handle) {
  at(module) = kernel_named_by(handle).module;
}

void get_parameter(const void* handle, size_t index, size_t* offset, size_t* bytes) {
  const std::vector<KernelParameter>& parameters = kernel_named_by(handle).kernel->parameters;
  require(index < parameters.size());
  at(offset) = parameters[index].offset;
  offer(bytes, parameters[index].bytes);
}

void check_handle(const void* handle) { kernel_named_by(handle); }

void get_occupancy(int* blocks, const void* handle, int threads, size_t shared_bytes) {
  require(threads > 0);
  at(blocks) = static_cast<int>(resident_blocks(kernel_from(handle), threads, shared_bytes));
}

void suggest_block(int* least_grid, int* block, const void* handle, size_t (*shared_for)(int),
                   size_t shared_bytes, int limit) {
  const ModuleKernel& loaded = kernel_from(handle);
  const int warp = device_with(loaded).settings().warp_width;
  const auto most = static_cast<int>(most_threads(loaded));
  const auto multiprocessors = static_cast<int>(device_with(loaded).limits().multiprocessors);
  require(limit >= 0);
  at(least_grid) = at(block) = 0;
  for (int threads = limit == 0 ? most : std::min(limit, most); threads > 0;
       threads = (threads - 1) / warp * warp) {
    const size_t bytes = shared_for != nullptr ? shared_for(threads) : shared_bytes;
    const int grid = static_cast<int>(resident_blocks(loaded, threads, bytes)) * multiprocessors;
    if (grid * threads <= *least_grid * *block) continue;
    *least_grid = grid;
    *block = threads;
  }
}

void get_available_shared(size_t* bytes, const void* handle, int blocks, int threads) {
  const ModuleKernel& loaded = kernel_from(handle);
  require(blocks > 0 && threads > 0);
  const auto fits = [&](size_t shared_bytes) {
    return resident_blocks(loaded, threads, shared_bytes) >= static_cast<uint32_t>(blocks);
  };
  require(fits(0));
  at(bytes) = 0;
  for (size_t step = size_t{1} << 20; step > 0; step /= 2) {
    if (fits(*bytes + step)) *bytes += step;
  }
}

}  // namespace

uint32_t most_threads(const ModuleKernel& loaded) {
  const PtxKernel& kernel = *loaded.kernel;
  if (kernel.required_block) return kernel.required_block->count();
  const Limits limits = device_with(loaded).limits();
  const uint32_t limit =
      std::min(limits.threads_per_block, threads_within_registers(limits, kernel));
  return kernel.max_threads == 0 ? limit : std::min(limit, kernel.max_threads);
}

uint32_t resident_blocks(const ModuleKernel& loaded, uint32_t threads,
                         size_t dynamic_shared_bytes) {
  const bool launches = threads > 0 && threads <= most_threads(loaded) &&
                        dynamic_shared_bytes <= dynamic_shared_limit(loaded);
  return launches
             ? device_with(loaded).resident_blocks(*loaded.kernel, threads, dynamic_shared_bytes)
             : 0;
}

std::vector<EntryPoint> kernel_entries() {
  return {
      driver_call<get_kernel_attribute>("cuFuncGetAttribute cuKernelGetAttribute"),
      driver_call<set_attribute>("cuFuncSetAttribute"),
      driver_call<set_kernel_attribute>("cuKernelSetAttribute"),
      driver_call<function_of_kernel>("cuKernelGetFunction"),
      driver_call<get_kernel_name>("cuFuncGetName cuKernelGetName"),
      driver_call<get_module>("cuFuncGetModule"),
      driver_call<get_parameter>("cuFuncGetParamInfo cuKernelGetParamInfo"),
      driver_call<check_handle>(
          "cuFuncLoad cuFuncSetCacheConfig cuFuncSetSharedMemConfig cuKernelSetCacheConfig"),
      driver_call<get_occupancy>("cuOccupancyMaxActiveBlocksPerMultiprocessor "
                                 "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"),
      driver_call<suggest_block>(
          "cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags"),
      driver_call<get_available_shared>("cuOccupancyAvailableDynamicSMemPerBlock"),

      runtime_call<get_attributes>("cudaFuncGetAttributes"),
      runtime_call<set_attribute>("cudaFuncSetAttribute cudaKernelSetAttributeForDevice"),
      runtime_call<function_of_kernel>("cudaGetFuncBySymbol"),
      runtime_call<get_kernel_name>("cudaFuncGetName"),
      runtime_call<get_parameter>("cudaFuncGetParamInfo"),
      runtime_call<check_handle>("cudaFuncSetCacheConfig cudaFuncSetSharedMemConfig"),
      runtime_call<get_occupancy>("cudaOccupancyMaxActiveBlocksPerMultiprocessor "
                                  "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"),
      runtime_call<get_available_shared>("cudaOccupancyAvailableDynamicSMemPerBlock"),
  };
}

}  // namespace assay::emulator::cuda
