#include "emulator/machine/clusters.h"

#include <numeric>

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/checks/progress.h"

namespace assay::emulator {
namespace {

constexpr size_t pattern_limit = 1 << 15;
constexpr uint64_t loops_between_samples = 1 << 16;
/// After this many, other blocks get a turn, in case the loop waits in a way that went unnoticed.
constexpr uint64_t loops_in_turn = 1 << 24;
constexpr uint32_t polls_in_turn = 4;
/// A cluster that took over all the others' work would hide their races with it.
constexpr uint32_t most_cancellations = 2;
constexpr size_t row_alignment = 64;

void build_warp(GridRun& run, ThreadBlock& block, uint32_t number) {
  Warp& warp = block.warps[number];
  warp.run = &run;
  warp.block = &block;
  warp.number = number;
  warp.width = run.width;
  warp.all = low_bits(run.width);
  warp.first_thread = number * run.width;
  warp.value_storage.resize(size_t{run.code.rows} * run.width + row_alignment);
  const auto start = reinterpret_cast<uintptr_t>(warp.value_storage.data());
  warp.values = &warp.value_storage[(round_up(start, row_alignment) - start) / sizeof(uint32_t)];
  warp.undefined_storage.resize(run.code.rows);
  warp.undefined = warp.undefined_storage.data();
  warp.taints.resize(run.code.rows);
  if (run.shadows != nullptr) warp.cells.resize(size_t{run.code.rows} * run.width * 2);
  for (const auto& [row, value] : run.code.constants) std::fill_n(warp.row(row), run.width, value);
  reserve_local(warp, run.code.routines[0].frame_bytes);
}

std::unique_ptr<ThreadBlock> build_block(GridRun& run) {
  auto block = std::make_unique<ThreadBlock>();
  block->warps.resize((run.launch.block.count() + run.width - 1) / run.width);
  block->order.resize(block->warps.size());
  std::iota(block->order.begin(), block->order.end(), 0);
  for (const uint32_t number : block->order) build_warp(run, *block, number);
  block->shared.space = Space::shared;
  block->shared.provide(run.code.shared[0].offset + run.launch.dynamic_shared_bytes);
  if (run.settings.check_races) block->history = std::make_unique<History>(run, block->shared);
  block->shared.history = block->history.get();
  block->shared.owner = block.get();
  if (!run.code.has_tensor_memory) return block;
  MemoryRegion& tensor = block->tensor.region;
  tensor.space = Space::tensor;
  tensor.owner = block.get();
  tensor.provide(size_t{tensor_lanes} * tensor_lane_bytes);
  if (run.settings.check_races) block->tensor.history = std::make_unique<History>(run, tensor);
  tensor.history = block->tensor.history.get();
  return block;
}

bool has_ended(const Cluster& cluster) {
  return std::ranges::all_of(cluster.blocks,
                             [](const auto& block) { return block->live_warps == 0; });
}

void start_warp(const GridRun& run, Warp& warp) {
  const Routine& kernel = run.code.routines[0];
  warp.live = warp.all & low_bits(static_cast<int>(run.launch.block.count() - warp.first_thread));
  std::fill(warp.undefined + kernel.first_row, warp.undefined + kernel.end_row, warp.all);
  std::fill(warp.taints.begin() + kernel.first_row, warp.taints.begin() + kernel.end_row, Taint{});
  for (const SpecialRow& special : run.code.specials) {
    if (special.follows_block || !warp.has_started) special.fill(warp, special);
  }
  warp.has_started = true;
  if (kernel.frame_bytes > 0) warp.local.set_states(0, warp.local.size, 0);
  if (run.shadows != nullptr) warp.marked.assign(run.code.rows, 0);
  warp.astray = 0;
  warp.turns = 0;
  std::fill_n(warp.arrived.begin(), warp.block->barriers_used, 0);
  warp.agents.reset();
  if (!warp.view.empty()) warp.view = {};
  warp.lane_views.clear();
  park(warp, {}, warp.live, kernel.entry);
}

void start_block(GridRun& run, ThreadBlock& block, Dim3 index) {
  block.index = index;
  block.serial = run.started.size();
  run.started.push_back(block.index);
  run.finished.push_back(false);
  run.turns.emplace_back(run.tick(), block.serial);
  block.live_warps = low_bits(static_cast<int>(block.warps.size()));
  block.shared.set_states(0, block.shared.size, 0);
  if (const auto reserved = run.code.reserved_shared) {
    const SharedVariable& area = run.code.shared[*reserved];
    std::fill_n(block.shared.data + area.offset, area.bytes, std::byte{0});
    block.shared.set_states(area.offset, area.bytes, defined);
  }
  for (Barrier& barrier : std::span(block.barriers).first(block.barriers_used)) {
    if (barrier.first_step != nullptr) barrier = {};
  }
  block.phase_barriers.clear();
  block.visitors.clear();
  block.tensor.permit = {};
  block.waited_for_dependency = block.triggered_before_wait = false;
  block.messages.clear();
  if (!block.view.empty()) block.view = {};
  for (Warp& warp : block.warps) start_warp(run, warp);
  order_block(block);
  for (History* history : {block.history.get(), block.tensor.history.get()}) {
    if (history != nullptr) history->forget();
  }
}

/// Gives each warp one turn. Whether any moved.
bool run_round(GridRun& run, Cluster& cluster) {
  bool moved = false;
  ++run.round;
  for (uint32_t place = 0; place < run.cluster_blocks; ++place) {
    ThreadBlock& block = *cluster.blocks[(place + run.settings.seed) % run.cluster_blocks];
    if (run.turns.back().second != block.serial) run.turns.emplace_back(run.tick(), block.serial);
    for (const uint32_t number : block.order) {
      if (block.warps[number].live != 0) moved |= run_warp(block.warps[number]);
    }
  }
  return moved;
}

void drop_patterns(GridRun& run) {
  for (const auto& use : run.uses.all()) {
    if (use->history) use->history->spread_log();
  }
  for (const auto& cluster : run.clusters) {
    for (const auto& block : cluster->blocks) {
      if (block->history) block->history->spread_log();
      if (block->tensor.history) block->tensor.history->spread_log();
    }
  }
  for (Accessor& accessor : run.accessors) accessor.recent = {};
  run.first_accesses.clear();
  run.patterns.clear();
}

void note_end(GridRun& run, const Cluster& cluster) {
  for (const auto& block : cluster.blocks) {
    run.finished[block->serial] = true;
    run.report.usage.waits_before_trigger |=
        block->waited_for_dependency && !block->triggered_before_wait;
  }
  run.loops_at_last_end = run.loops;
}

}  // namespace

Cluster& build_cluster(GridRun& run) {
  Cluster& cluster = *run.clusters.emplace_back(std::make_unique<Cluster>());
  for (uint32_t rank = 0; rank < run.cluster_blocks; ++rank) {
    ThreadBlock& block = *cluster.blocks.emplace_back(build_block(run));
    block.cluster = &cluster;
    block.rank = rank;
  }
  return cluster;
}

void start_cluster(GridRun& run, Cluster& cluster, Dim3 first) {
  cluster = {.blocks = std::move(cluster.blocks), .cancellations_left = most_cancellations};
  run.first_accesses.clear();
  for (const auto& block : cluster.blocks) {
    const auto [x, y, z] = index_in(run.cluster, block->rank);
    start_block(run, *block, {first.x + x, first.y + y, first.z + z});
  }
}

bool run_turn(GridRun& run, Cluster& cluster) {
  const uint64_t first_loops = run.loops;
  uint64_t sampled_loops = run.loops;
  for (uint32_t polls = 0; polls < polls_in_turn && run.loops - first_loops < loops_in_turn;) {
    const uint64_t changes = run.changes;
    cluster.polled_global = false;
    const bool moved = run_round(run, cluster);
    if (run.patterns.size() > pattern_limit) drop_patterns(run);
    if (has_ended(cluster)) {
      note_end(run, cluster);
      return true;
    }
    if (!moved) stop_deadlocked(cluster);
    cluster.polled_since_sample |= cluster.polled_global;
    if (cluster.polled_global && run.changes == changes) ++polls;
    if (run.loops - sampled_loops >= loops_between_samples) {
      sampled_loops = run.loops;
      if (has_come_round(run, cluster) && !cluster.polled_since_sample) {
        if (waits_at_an_mbarrier(cluster)) stop_deadlocked(cluster);
        stop_looping(cluster, "keeps coming back to the same state");
      }
    }
    if (run.loops - run.loops_at_last_end > run.settings.loop_budget) {
      stop_looping(cluster, fmt::format("is still looping after {} backward branches in which no "
                                        "block finished; that is the budget, and no proof",
                                        run.settings.loop_budget));
    }
  }
  return false;
}

}  // namespace assay::emulator
