#include "emulator/machine/launch.h"

#include <cfenv>

#include "emulator/amd.h"
#include "emulator/checks/findings.h"
#include "emulator/machine/sampling.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

constexpr int most_rounds_of_following = 4;

/// The host program may have changed the rounding mode, or may flush subnormals.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

std::string text_of(Dim3 extent) {
  return fmt::format("({}, {}, {})", extent.x, extent.y, extent.z);
}

bool within(Dim3 extent, Dim3 limit) {
  return extent.x - 1 < limit.x && extent.y - 1 < limit.y && extent.z - 1 < limit.z;
}

/// Each quarter of a multiprocessor has its own registers, and gives a warp 256 at a time.
uint32_t warps_within_registers(const Limits& limits, const PtxKernel& kernel) {
  constexpr uint32_t quarters = 4;
  const uint64_t for_warp = round_up(uint64_t{std::max(kernel.registers, 1U)} * run_lanes, 256);
  return limits.registers_per_multiprocessor / quarters / for_warp * quarters;
}

std::optional<std::string> objection(const PtxKernel& kernel, const GridLaunch& launch,
                                     const Limits& limits) {
  if (!within(launch.grid, limits.grid)) {
    return fmt::format("the grid is {}, but must be from (1, 1, 1) to {}", text_of(launch.grid),
                       text_of(limits.grid));
  }
  if (!within(launch.block, limits.block) || launch.block.count() > limits.threads_per_block) {
    return fmt::format("the block is {}, but must be from (1, 1, 1) to {}, with at most {} threads",
                       text_of(launch.block), text_of(limits.block), limits.threads_per_block);
  }
  if (std::max({uint64_t{launch.grid.x} * launch.block.x, uint64_t{launch.grid.y} * launch.block.y,
                uint64_t{launch.grid.z} * launch.block.z}) > limits.threads_per_axis) {
    return fmt::format("the grid is {} blocks of {}, but an axis may have at most {} threads",
                       text_of(launch.grid), text_of(launch.block), limits.threads_per_axis);
  }
  if (kernel.max_threads != 0 && launch.block.count() > kernel.max_threads) {
    return fmt::format("the block has {} threads, but the kernel's launch bounds allow {}",
                       launch.block.count(), kernel.max_threads);
  }
  if (kernel.required_block && launch.block != kernel.required_block) {
    return fmt::format("the block is {}, but the kernel requires {}", text_of(launch.block),
                       text_of(*kernel.required_block));
  }
  if (launch.block.count() > threads_within_registers(limits, kernel)) {
    return fmt::format("the block has {} threads, but at {} registers each there is room for {}",
                       launch.block.count(), kernel.registers,
                       threads_within_registers(limits, kernel));
  }
  const size_t most =
      launch.dynamic_shared_limit ? limits.shared_bytes_opt_in : limits.shared_bytes;
  if (launch.dynamic_shared_bytes > launch.dynamic_shared_limit.value_or(most) ||
      launch.dynamic_shared_bytes > most ||
      kernel.static_shared_bytes > most - launch.dynamic_shared_bytes) {
    return fmt::format(
        "{} static and {} dynamic bytes of shared memory are more than the {} allowed{}",
        kernel.static_shared_bytes, launch.dynamic_shared_bytes,
        std::min(most, kernel.static_shared_bytes + launch.dynamic_shared_limit.value_or(most)),
        launch.dynamic_shared_limit || most == limits.shared_bytes_opt_in ? ""
                                                                          : " without opting in");
  }
  if (launch.parameters.size() < kernel.parameter_bytes ||
      kernel.parameter_bytes > limits.parameter_bytes) {
    return fmt::format(
        "the kernel takes {} bytes of parameters; {} were given, and {} is the limit",
        kernel.parameter_bytes, launch.parameters.size(), limits.parameter_bytes);
  }
  for (const Dim3 block : launch.only_blocks) {
    if (!within({block.x + 1, block.y + 1, block.z + 1}, launch.grid)) {
      return fmt::format("block {} is not in the grid {}", text_of(block), text_of(launch.grid));
    }
  }
  return std::nullopt;
}

std::optional<std::string> cluster_objection(const PtxKernel& kernel, const GridLaunch& launch,
                                             const DeviceSettings& settings) {
  const PtxFunction& function = *kernel.function;
  if (!launch.cluster) {
    if (function.needs_a_cluster) return "the kernel needs the size of its cluster";
    return std::nullopt;
  }
  const Dim3 cluster = *launch.cluster;
  if (kernel.required_cluster && cluster != kernel.required_cluster) {
    return fmt::format("the cluster is {}, but the kernel requires {}", text_of(cluster),
                       text_of(*kernel.required_cluster));
  }
  uint32_t most = settings.compute_capability < 90 || settings.amd != nullptr ? 1
                  : launch.allows_large_clusters                              ? most_cluster_blocks
                                                 : most_portable_cluster_blocks;
  if (function.most_cluster_blocks != 0) most = std::min(most, function.most_cluster_blocks);
  if (!within(cluster, {most, most, most}) || cluster.count() > most)
    return fmt::format("the cluster is {}, but must have from 1 to {} blocks", text_of(cluster),
                       most);
  if (launch.grid.x % cluster.x + launch.grid.y % cluster.y + launch.grid.z % cluster.z != 0) {
    return fmt::format("the grid is {}, which is no multiple of its cluster, {}",
                       text_of(launch.grid), text_of(cluster));
  }
  return std::nullopt;
}

/// With the cluster that the kernel itself gives, and a grid that counts blocks.
GridLaunch with_cluster(const PtxKernel& kernel, GridLaunch launch) {
  if (!launch.cluster) launch.cluster = kernel.required_cluster;
  if (const auto cluster = launch.cluster; cluster && kernel.function->counts_clusters)
    launch.grid = {launch.grid.x * cluster->x, launch.grid.y * cluster->y,
                   launch.grid.z * cluster->z};
  return launch;
}

LaunchReport refusal(const PtxKernel& kernel, const std::string& cause) {
  const int line = kernel.function->body->place.line;
  LaunchReport report{.ending = Ending::refused};
  report.findings.push_back(
      {.kind = FaultKind::invalid_launch,
       .message = fmt::format("invalid launch of {}: {}", plain_name(kernel.name), cause),
       .kernel = kernel.name,
       .site = {.source = {kernel.program->source.name, line}, .ptx_line = line}});
  return report;
}

void gather_counters(GridRun& run) {
  Counters& counters = run.report.counters;
  for (const DecodedInstruction& step : run.code.steps) {
    const uint64_t executions = run.executions[run.code.index(step)];
    if (executions == 0) continue;
    Detail& detail = *step.detail;
    detail.ever_ran = true;
    if (detail.starts_statement) counters.warp_instructions += executions;
    if (detail.scalar != nullptr) continue;
    const MemoryCounters& memory = run.accessors[step.accessor].counters;
    if (memory.global_requests + memory.shared_requests + memory.local_requests == 0) continue;
    counters.memory += memory;
    if (counters.instructions.empty() ||
        counters.instructions.back().site.ptx_line != detail.ptx_line ||
        counters.instructions.back().instruction != detail.opcode) {
      counters.instructions.push_back(
          {std::string(detail.opcode), site_of(run.program, run.code, detail), executions});
    }
    counters.instructions.back().memory += memory;
  }
}

void gather_usage(GridRun& run) {
  Usage& usage = run.report.usage;
  usage.releases = run.code.orders_blocks;
  usage.waits = run.code.waits;
  for (const auto& use : run.uses.all()) {
    if (use->history) use->history->footprint().list(run, *use->region, usage.accesses);
  }
}

/// However a launch ends.
void tidy(GridRun& run) {
  for (const auto& use : run.uses.all()) {
    if (use->is_written) use->region->fingerprint.reset();
    run.report.allocations_used.push_back(use->region->address);
  }
  if (run.grid_workspace != 0) run.memory.free(*run.memory.near(run.grid_workspace));
}

struct Attempt {
  DecodedKernel& decoded;
  const GridLaunch& launch;
  const DeviceSettings& settings;
  uint64_t capacity;
  ShadowValues* shadows;
  Symbols* symbols;
  UndoLog undo;
};

LaunchReport run_once(Attempt& attempt, UnusedLoads& unused_loads, Speculation speculation) {
  const PtxKernel& kernel = attempt.decoded.kernel;
  const GridLaunch& launch = attempt.launch;
  Memory& memory = *kernel.program->memory;
  GridRun run{*kernel.program, attempt.decoded.code, kernel,       launch,     attempt.settings,
              memory,          unused_loads,         attempt.undo, speculation};
  run.shadows = attempt.shadows;
  run.symbols = attempt.symbols;
  set_up(run);
  for (auto& [address, region] : memory.host_regions()) region.define_all();
  if (launch.cooperative) {
    MemoryRegion& workspace = memory.allocate(8, {"the grid's barrier"}, MemoryKind::device);
    workspace.define_all();
    run.grid_workspace = workspace.address;
  }

  const DefaultFloatEnvironment environment;
  try {
    if (run.cluster_blocks > 1 && run.code.shared.size() >= 1U << (rank_shift - shared_spacing))
      stop_lacking(run, run.code.steps[0], "room for more than 30 shared variables in a cluster");
    run_grid(run, std::max<uint64_t>(attempt.capacity / run.cluster_blocks, 1));
  } catch (const Stop& stop) {
    if (speculation != Speculation::none) throw Misspeculation{};
    run.report.ending = stop.ending;
  } catch (...) {
    tidy(run);
    throw;
  }
  if (launch.tracing != Tracing::nothing) gather_usage(run);
  if (run.report.left_blocks_out) forget_what_was_left_out(run);
  gather_counters(run);
  tidy(run);
  return std::move(run.report);
}

/// Nothing, with memory as it was, unless the launch is clean.
std::optional<LaunchReport> speculate(Attempt& attempt) {
  if (!attempt.settings.check_races || attempt.shadows != nullptr || attempt.launch.cooperative ||
      attempt.decoded.code.waits)
    return std::nullopt;
  for (Speculation& guess = attempt.decoded.speculation; guess != Speculation::none;) {
    try {
      UnusedLoads unused_loads;
      return run_once(attempt, unused_loads, guess);
    } catch (const Misspeculation& failure) {
      guess = failure.next;
    } catch (...) {
      attempt.undo.roll_back();
      throw;
    }
    attempt.undo.roll_back();
  }
  return std::nullopt;
}

}  // namespace

MemoryCounters& MemoryCounters::operator+=(const MemoryCounters& other) {
  global_requests += other.global_requests;
  sectors += other.sectors;
  least_sectors += other.least_sectors;
  shared_requests += other.shared_requests;
  wavefronts += other.wavefronts;
  least_wavefronts += other.least_wavefronts;
  local_requests += other.local_requests;
  return *this;
}

// The count of multiprocessors is that of one well-known device of the capability, or of its
// family. The other sizes hold for every device of the capability.
Limits limits_of(int compute_capability) {
  struct Model {
    int capability;
    uint32_t shared_kib, multiprocessors, threads, blocks;
  };
  constexpr std::array<Model, 12> models = {{{75, 64, 40, 1024, 16},
                                             {80, 164, 108, 2048, 32},
                                             {86, 100, 82, 1536, 16},
                                             {87, 164, 16, 1536, 16},
                                             {88, 100, 82, 1536, 16},
                                             {89, 100, 128, 1536, 24},
                                             {90, 228, 132, 2048, 32},
                                             {100, 228, 148, 2048, 32},
                                             {103, 228, 148, 2048, 32},
                                             {110, 228, 20, 1536, 24},
                                             {120, 100, 170, 1536, 24},
                                             {121, 100, 48, 1536, 24}}};
  Model model = models.front();
  for (const Model& later : models) {
    if (later.capability <= compute_capability) model = later;
  }
  Limits limits;
  limits.shared_bytes_per_multiprocessor = size_t{model.shared_kib} << 10;
  limits.shared_bytes_opt_in = size_t{model.shared_kib - (model.capability >= 80 ? 1 : 0)} << 10;
  limits.multiprocessors = model.multiprocessors;
  limits.threads_per_multiprocessor = model.threads;
  limits.blocks_per_multiprocessor = model.blocks;
  return limits;
}

Limits limits_of(const DeviceSettings& settings) {
  if (settings.amd == nullptr) {
    Limits limits = limits_of(settings.compute_capability);
    limits.memory_bytes = settings.memory_bytes;
    return limits;
  }
  const size_t local_data_share = settings.amd->local_data_share;
  // A dispatch counts each axis in threads, in 32 bits.
  return {.block = {1024, 1024, 1024},
          .grid = {INT32_MAX, INT32_MAX, INT32_MAX},
          .threads_per_axis = UINT32_MAX,
          .shared_bytes = local_data_share,
          .shared_bytes_opt_in = local_data_share,
          .shared_bytes_per_multiprocessor = local_data_share,
          .multiprocessors = settings.amd->compute_units,
          .threads_per_multiprocessor = 2048,
          .blocks_per_multiprocessor = 32};
}

uint32_t threads_within_registers(const Limits& limits, const PtxKernel& kernel) {
  return std::min<uint32_t>(limits.threads_per_block,
                            warps_within_registers(limits, kernel) * run_lanes);
}

uint32_t resident_blocks(const Limits& limits, const PtxKernel& kernel, uint32_t threads,
                         size_t dynamic_shared_bytes) {
  if (threads == 0 || threads > limits.threads_per_block) return 0;
  const size_t reserved = limits.shared_bytes_per_multiprocessor - limits.shared_bytes_opt_in;
  const size_t shared = kernel.static_shared_bytes + dynamic_shared_bytes + reserved;
  const size_t warps = round_up(threads, run_lanes) / run_lanes;
  return std::min<size_t>({limits.blocks_per_multiprocessor,
                           limits.threads_per_multiprocessor / run_lanes / warps,
                           warps_within_registers(limits, kernel) / warps,
                           limits.shared_bytes_per_multiprocessor / std::max<size_t>(shared, 1)});
}

LaunchReport launch_kernel(DecodedKernel& decoded, const GridLaunch& given,
                           const DeviceSettings& settings, ShadowValues* shadows,
                           Symbols* symbols) {
  if (settings.warp_width != 32 && settings.warp_width != 64) {
    fail("a warp has 32 or 64 lanes, not {}", settings.warp_width);
  }
  const PtxKernel& kernel = decoded.kernel;
  const Limits limits = limits_of(settings);
  const GridLaunch launch = with_cluster(kernel, given);
  if (const auto cause = objection(kernel, launch, limits)) return refusal(kernel, *cause);
  if (const auto cause = cluster_objection(kernel, launch, settings))
    return refusal(kernel, *cause);
  const uint64_t capacity =
      uint64_t{limits.multiprocessors} *
      resident_blocks(limits, kernel, launch.block.count(), launch.dynamic_shared_bytes);
  if (launch.cooperative && launch.grid.count() > capacity) {
    return refusal(kernel, fmt::format("a cooperative grid of {} blocks does not fit; {} would",
                                       launch.grid.count(), capacity));
  }

  Attempt attempt{decoded, launch, settings, capacity, shadows, symbols};
  if (std::optional<LaunchReport> report = speculate(attempt)) return std::move(*report);
  UnusedLoads unused_loads;
  UndoLog& undo = attempt.undo;
  // The log of what to undo has no terms, so each run starts from a copy of those.
  std::vector<std::pair<MemoryRegion*, std::vector<ShadowCell>>> cells;
  for (MemoryRegion& region : kernel.program->memory->device_regions()) {
    if (symbols != nullptr && region.live) cells.emplace_back(&region, region.cells);
  }
  const auto run = [&] {
    for (const auto& [region, first] : cells) region->cells = first;
    return run_once(attempt, unused_loads, Speculation::none);
  };
  LaunchReport report = run();
  // A race may hide another, of a load that has not been followed yet. The heap cannot be undone.
  for (int round = 0; round < most_rounds_of_following && unused_loads.has_new_suspects() &&
                      !report.used_heap && report.ending != Ending::hung;
       ++round) {
    if (symbols != nullptr) symbols->order = "a load that races, and whose value was not used";
    undo.roll_back();
    unused_loads.start_following();
    run();
    undo.roll_back();
    unused_loads.stop_following();
    report = run();
  }
  return report;
}

}  // namespace assay::emulator
