// Launches, in each of the ways that the two APIs spell them.
// As on a GPU, a bad launch fails at once, and a kernel's fault fails the calls after it.
#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "emulator/cuda/api/kernels.h"
#include "emulator/cuda/api/modules.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/api/work.h"
#include "emulator/cuda/checks/outputs.h"
#include "emulator/decode/program.h"

namespace assay::emulator::cuda {
namespace {

struct LaunchRequest {
  Precondition api = Precondition::driver;
  const void* function = nullptr;
  GridLaunch launch;
  Stream* stream = nullptr;
  void** arguments = nullptr;
  void** extra = nullptr;
};

ApiStatus fault_of(Ending ending) {
  switch (ending) {
    case Ending::completed:
    case Ending::refused: break;
    case Ending::illegal_address: return ApiStatus::illegal_address;
    case Ending::misaligned_address:
      // HIP has no code for it.
      return current_settings().amd != nullptr ? ApiStatus::illegal_address
                                               : ApiStatus::misaligned_address;
    case Ending::trap: return ApiStatus::launch_failed;
    case Ending::failed_assertion: return ApiStatus::failed_assertion;
    case Ending::hung: return ApiStatus::launch_timeout;
    case Ending::unsupported: return ApiStatus::not_supported;
  }
  return ApiStatus::success;
}

bool fits(Dim3 size, Dim3 limit) {
  return size.count() > 0 && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

/// The code for a launch that the machine refused.
ApiStatus refusal_of(Precondition api, const ModuleKernel& loaded, const GridLaunch& launch) {
  const Limits limits = current().device->limits();
  if (!fits(launch.grid, limits.grid) || !fits(launch.block, limits.block) ||
      launch.block.count() > limits.threads_per_block ||
      uint64_t{launch.grid.x} * launch.block.x > limits.threads_per_axis) {
    return api == Precondition::runtime ? ApiStatus::invalid_configuration
                                        : ApiStatus::invalid_value;
  }
  if (launch.block.count() > threads_within_registers(limits, *loaded.kernel))
    return ApiStatus::launch_out_of_resources;
  const bool block_fits =
      resident_blocks(loaded, launch.block.count(), launch.dynamic_shared_bytes) > 0;
  if (block_fits && !launch.cooperative && (launch.cluster || loaded.kernel->required_cluster))
    return ApiStatus::invalid_cluster_size;
  return launch.cooperative && block_fits ? ApiStatus::cooperative_launch_too_large
                                          : ApiStatus::invalid_value;
}

std::string key_of(const PtxKernel& kernel, const GridLaunch& launch) {
  const auto& [grid, block] = std::tie(launch.grid, launch.block);
  const Dim3 cluster = launch.cluster.value_or(Dim3{0, 0, 0});
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} ",
                     static_cast<const void*>(&kernel), cluster.x, cluster.y, cluster.z,
                     launch.allows_large_clusters, grid.x, grid.y, grid.z, block.x, block.y,
                     block.z, launch.dynamic_shared_bytes,
                     launch.dynamic_shared_limit.value_or(SIZE_MAX), launch.cooperative,
                     launch.dependent, static_cast<int>(launch.tracing))
      .append(reinterpret_cast<const char*>(launch.parameters.data()), launch.parameters.size());
}

StreamOperation run(Precondition api, const ModuleKernel* handle, GridLaunch launch) {
  Context& context = current();
  if (const auto& hosting = driver().hosting; hosting && hosting->adjust) hosting->adjust(launch);
  const ModuleKernel& loaded = driver().kernels.get(handle);
  // Reads are many, and only work that overlaps could race with those of device memory.
  const bool may_overlap = context.has_had_streams || launch.dependent || loaded.module->triggers;
  launch.tracing = may_overlap        ? Tracing::all
                   : driver().hosting ? Tracing::writes
                                      : Tracing::nothing;
  LaunchReport report = unless_repeated(key_of(*loaded.kernel, launch), [&] {
    return context.device->launch(*loaded.kernel, launch);
  });
  for (const std::string& waived : report.waived) note(waived);
  Activity& activity = context.activity;
  std::ranges::move(report.findings, std::back_inserter(activity.findings));
  if (report.unsupported) activity.unsupported.push_back(std::move(*report.unsupported));
  if (report.ending == Ending::refused) throw ApiFailure{refusal_of(api, loaded, launch)};
  activity.kernels.push_back(
      {loaded.kernel->name, std::move(report.counters), report.left_blocks_out});
  activity.output += report.output;
  context.has_printed |= !report.output.empty();
  context.has_used_heap |= report.used_heap;
  if (report.ending != Ending::completed) {
    const bool defers = driver().hosting.has_value() && driver().hosting->listener != nullptr;
    (defers ? context.deferred : context.sticky) = fault_of(report.ending);
    return {};
  }
  for (const Address allocation : report.undefined_host_allocations) check_host_output(allocation);
  return {.name = plain_name(loaded.kernel->name),
          .usage = std::move(report.usage),
          .is_kernel = true,
          .dependent = launch.dependent};
}

std::vector<std::byte> parameters_of(const PtxKernel& kernel, const LaunchRequest& request) {
  if (kernel.parameters.empty()) return {};
  if (request.arguments != nullptr) {
    require(request.extra == nullptr);
    return pack_parameters(kernel, request.arguments);
  }
  const std::byte* buffer = nullptr;
  size_t bytes = 0;
  for (void** word = request.extra; word != nullptr; word += 2) {
    const auto key = static_cast<LaunchExtra>(reinterpret_cast<uintptr_t>(*word));
    if (key == LaunchExtra::end || key == LaunchExtra::end_in_hip) break;
    require(key == LaunchExtra::buffer || key == LaunchExtra::buffer_size);
    if (key == LaunchExtra::buffer) buffer = static_cast<const std::byte*>(word[1]);
    if (key == LaunchExtra::buffer_size) bytes = at(static_cast<const size_t*>(word[1]));
  }
  const size_t needed = kernel.parameters.back().offset + kernel.parameters.back().bytes;
  require(buffer != nullptr && bytes >= needed);
  std::vector<std::byte> parameters(buffer, buffer + needed);
  parameters.resize(kernel.parameter_bytes);
  return parameters;
}

/// Programs often ignore a launch's code, so a launch that never happened is a finding.
template <class Step>
decltype(auto) or_reject(std::string_view problem, Step step) {
  const size_t lacking = current_activity().unsupported.size();
  try {
    return step();
  } catch (const ApiFailure& failure) {
    if (current_activity().unsupported.size() > lacking) throw;
    reject(FaultKind::invalid_launch, fmt::format("invalid launch: {}", problem), failure.status);
  }
}

Work work_for(LaunchRequest request) {
  if (current_or_null() == nullptr) {
    reject(FaultKind::invalid_launch, "invalid launch: this thread has no current context",
           ApiStatus::invalid_context);
  }
  const Context& context = current();
  const ModuleKernel* loaded = or_reject("the function is not a kernel of this context", [&] {
    const ModuleKernel& found = kernel_from(
        request.function, request.api == Precondition::runtime ? ApiStatus::invalid_device_function
                                                               : ApiStatus::invalid_handle);
    require(found.module->context == &context, ApiStatus::invalid_handle);
    return &found;
  });
  request.launch.parameters = or_reject("the kernel's arguments are missing or cut short",
                                        [&] { return parameters_of(*loaded->kernel, request); });
  request.launch.dynamic_shared_limit = loaded->dynamic_shared_limit;
  request.launch.allows_large_clusters = loaded->allows_large_clusters;
  if (!request.launch.cluster && loaded->cluster.count() > 0)
    request.launch.cluster = loaded->cluster;
  return {[api = request.api, loaded, launch = std::move(request.launch)] {
            return run(api, loaded, launch);
          },
          NodeKind::kernel};
}

void start(LaunchRequest request) {
  Stream* const stream = request.stream;
  Work work = work_for(std::move(request));
  or_reject("the stream was destroyed, or never made", [&] { stream_from(stream); });
  submit(stream, std::move(work));
}

template <bool cooperative>
void driver_launch(const void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Stream* stream, void** arguments, void** extra) {
  const GridLaunch launch{.grid = {grid_x, grid_y, grid_z},
                          .block = {block_x, block_y, block_z},
                          .dynamic_shared_bytes = shared_bytes,
                          .cooperative = cooperative};
  start({Precondition::driver, function, launch, stream, arguments, extra});
}

void driver_launch_cooperative(const void* function, unsigned grid_x, unsigned grid_y,
                               unsigned grid_z, unsigned block_x, unsigned block_y,
                               unsigned block_z, unsigned shared_bytes, Stream* stream,
                               void** arguments) {
  driver_launch<true>(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                      stream, arguments, nullptr);
}

template <bool cooperative>
void runtime_launch(const void* function, Dim3 grid, Dim3 block, void** arguments,
                    size_t shared_bytes, Stream* stream) {
  const GridLaunch launch{.grid = grid,
                          .block = block,
                          .dynamic_shared_bytes = shared_bytes,
                          .cooperative = cooperative};
  start({Precondition::runtime, function, launch, stream, arguments});
}

void apply(const LaunchAttribute& attribute, GridLaunch& launch) {
  const auto& [id, value] = attribute;
  switch (id) {
    case LaunchAttribute::cooperative: launch.cooperative = value[0] != 0; return;
    case LaunchAttribute::programmatic_serialization:
      // Earlier GPUs cannot overlap the kernels of one stream.
      launch.dependent = value[0] != 0 && current_settings().compute_capability >= 90;
      return;
    case LaunchAttribute::cluster_dimension:
      if (value[0] + value[1] + value[2] != 0) launch.cluster = {value[0], value[1], value[2]};
      return;
    case LaunchAttribute::programmatic_event:
    case LaunchAttribute::completion_event:
      lack("events that a launch records itself are not emulated");
    case LaunchAttribute::device_updatable:
      if (value[0] != 0) lack("graph nodes that a kernel may update are not emulated");
      return;
    // The device may ignore these, and launch the clusters that are required.
    case LaunchAttribute::cluster_scheduling:
    case LaunchAttribute::preferred_cluster_dimension:
    // These steer caches and scheduling, and no order of blocks or streams is assumed anyway.
    case LaunchAttribute::nothing:
    case LaunchAttribute::access_policy:
    case LaunchAttribute::waiting_policy:
    case LaunchAttribute::priority:
    case LaunchAttribute::carveout:
    case LaunchAttribute::nvlink_scheduling:
    // These matter only to a flag between two kernels, which is a non-claim wherever it is met.
    case LaunchAttribute::memory_domain_map:
    case LaunchAttribute::memory_domain: return;
  }
  lack(fmt::format("launch attribute {} is not emulated", static_cast<int>(id)));
}

template <class Size>
GridLaunch launch_from(const LaunchConfiguration<Size>& configuration) {
  GridLaunch launch{configuration.grid, configuration.block, configuration.shared_bytes};
  require(configuration.attributes != nullptr || configuration.attribute_count == 0);
  for (const LaunchAttribute& attribute :
       std::span(configuration.attributes, configuration.attribute_count))
    apply(attribute, launch);
  return launch;
}

void driver_launch_configured(const LaunchConfiguration<unsigned>* configuration,
                              const void* function, void** arguments, void** extra) {
  start({Precondition::driver, function, launch_from(at(configuration)), configuration->stream,
         arguments, extra});
}

void runtime_launch_configured(const LaunchConfiguration<size_t>* configuration,
                               const void* function, void** arguments) {
  start({Precondition::runtime, function, launch_from(at(configuration)), configuration->stream,
         arguments});
}

template <class Size>
void count_active_clusters(int* count, const void* function,
                           const LaunchConfiguration<Size>* configuration) {
  const ModuleKernel& loaded = kernel_from(function);
  const GridLaunch launch = launch_from(at(configuration));
  const Dim3 cluster =
      launch.cluster.value_or(loaded.kernel->required_cluster.value_or(loaded.cluster));
  require(cluster.count() > 0 && cluster.count() <= most_cluster_blocks,
          ApiStatus::invalid_cluster_size);
  at(count) = static_cast<int>(
      uint64_t{current().device->limits().multiprocessors} *
      resident_blocks(loaded, launch.block.count(), launch.dynamic_shared_bytes) / cluster.count());
}

void get_largest_cluster(int* blocks, const void* function) {
  const ModuleKernel& loaded = kernel_from(function);
  const std::optional<Dim3>& required = loaded.kernel->required_cluster;
  at(blocks) = static_cast<int>(required                       ? required->count()
                                : loaded.allows_large_clusters ? most_cluster_blocks
                                                               : most_portable_cluster_blocks);
}

/// What stands between <<< and >>>. An argument may launch kernels too, so these nest.
struct PendingLaunches {
  std::array<LaunchConfiguration<size_t>, 64> configurations;
  size_t depth;
};
thread_local PendingLaunches pending;

void push_configuration(Dim3 grid, Dim3 block, size_t shared_bytes, Stream* stream) {
  // An exception from an argument leaves its configuration behind, so old ones are overwritten.
  pending.configurations[pending.depth++ % pending.configurations.size()] = {grid, block,
                                                                             shared_bytes, stream};
}

void pop_configuration(Dim3* grid, Dim3* block, size_t* shared_bytes, Stream** stream) {
  if (pending.depth == 0) {
    reject(FaultKind::invalid_launch, "invalid launch: a kernel was called without <<< >>>",
           ApiStatus::missing_configuration);
  }
  const auto& top = pending.configurations[--pending.depth % pending.configurations.size()];
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
}

}  // namespace

Work kernel_work(Precondition api, const KernelNodeParameters& parameters) {
  const auto& [function, grid, block, shared_bytes, arguments, extra] = parameters;
  return work_for({api, function, {grid, block, shared_bytes}, nullptr, arguments, extra});
}

std::vector<EntryPoint> launch_entries() {
  return {
      driver_call<driver_launch<false>>("cuLaunchKernel"),
      driver_call<driver_launch_cooperative>("cuLaunchCooperativeKernel"),
      driver_call<driver_launch_configured>("cuLaunchKernelEx"),
      driver_call<count_active_clusters<unsigned>>("cuOccupancyMaxActiveClusters"),
      driver_call<get_largest_cluster>("cuOccupancyMaxPotentialClusterSize"),

      runtime_call<runtime_launch<false>>("cudaLaunchKernel __cudaLaunchKernel"),
      runtime_call<runtime_launch<true>>("cudaLaunchCooperativeKernel"),
      runtime_call<runtime_launch_configured>("cudaLaunchKernelExC"),
      runtime_call<count_active_clusters<size_t>>("cudaOccupancyMaxActiveClusters"),
      runtime_call<get_largest_cluster>("cudaOccupancyMaxPotentialClusterSize"),
      runtime_call<push_configuration>("__cudaPushCallConfiguration"),
      runtime_call<pop_configuration>("__cudaPopCallConfiguration"),
  };
}

}  // namespace assay::emulator::cuda
