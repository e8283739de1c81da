// Runs one cluster at a time, to its end if it can. One that waits on another is set aside while
// others run, as many at once as the device would hold.
#include <numeric>

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/checks/progress.h"
#include "emulator/machine/sampling.h"
#include "support/random.h"
#include "support/text.h"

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

template <class Item>
void shuffle(std::vector<Item>& items, Random& random) {
  for (size_t size = items.size(); size > 1; --size) {
    std::swap(items[size - 1], items[random.below(static_cast<int64_t>(size))]);
  }
}

Dim3 index_in(Dim3 extent, uint64_t linear) {
  return {static_cast<uint32_t>(linear % extent.x),
          static_cast<uint32_t>(linear / extent.x % extent.y),
          static_cast<uint32_t>(linear / extent.x / extent.y)};
}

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

std::unique_ptr<Cluster> build_cluster(GridRun& run) {
  auto cluster = std::make_unique<Cluster>();
  for (uint32_t rank = 0; rank < run.cluster_blocks; ++rank) {
    ThreadBlock& block = *cluster->blocks.emplace_back(build_block(run));
    block.cluster = cluster.get();
    block.rank = rank;
  }
  return cluster;
}

/// By their first blocks.
std::vector<Dim3> clusters_holding(const std::vector<Dim3>& blocks, Dim3 cluster) {
  std::vector<Dim3> firsts;
  for (const auto [x, y, z] : blocks) {
    const Dim3 first{x - x % cluster.x, y - y % cluster.y, z - z % cluster.z};
    if (cluster.count() == 1 || !contains(firsts, first)) firsts.push_back(first);
  }
  return firsts;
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
  for (const SpecialRow& special : run.code.specials) special.fill(warp, special);
  if (kernel.frame_bytes > 0) warp.local.set_states(0, warp.local.size, 0);
  if (run.shadows != nullptr) warp.marked.assign(run.code.rows, 0);
  warp.astray = 0;
  warp.arrived = {};
  warp.agents = {};
  warp.view = {};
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
  for (Barrier& barrier : block.barriers) {
    if (barrier.first_step != nullptr) barrier = {};
  }
  block.phase_barriers.clear();
  block.visitors.clear();
  block.tensor.permit = {};
  block.waited_for_dependency = block.triggered_before_wait = false;
  block.messages.clear();
  block.view = {};
  for (Warp& warp : block.warps) start_warp(run, warp);
  order_block(block);
  for (History* history : {block.history.get(), block.tensor.history.get()}) {
    if (history != nullptr) history->forget();
  }
}

class Scheduler {
 public:
  Scheduler(GridRun& run, uint64_t capacity)
      : run_(run),
        random_(run.settings.seed),
        chosen_(clusters_holding(run.launch.only_blocks, run.cluster)),
        total_(chosen_.empty() ? run.launch.grid.count() / run.cluster_blocks : chosen_.size()),
        capacity_(capacity) {
    if (BlockSample::applies_to(run)) sample_.emplace(run);
    run.cancel_cluster = [this] {
      return taken_ < total_ && chosen_.empty() && !sample_ ? std::optional(next_index())
                                                            : std::nullopt;
    };
  }

  void run_all() {
    // New clusters start only when those that were waiting have each had a turn since one ended.
    size_t owed_turns = 0;
    while (can_start() || !waiting_.empty()) {
      if (owed_turns == 0 && can_start()) {
        start_cluster();
      } else {
        owed_turns -= owed_turns > 0 ? 1 : 0;
        current_ = std::move(waiting_.front());
        waiting_.pop_front();
      }
      if (run_turn(*current_)) {
        for (const auto& block : current_->blocks) {
          run_.finished[block->serial] = true;
          run_.report.usage.waits_before_trigger |=
              block->waited_for_dependency && !block->triggered_before_wait;
        }
        spare_.push_back(std::move(current_));
        loops_at_last_end_ = run_.loops;
        owed_turns = waiting_.size();
        if (sample_ && taken_ < total_ && sample_->is_enough()) {
          total_ = taken_;
          run_.report.left_blocks_out = true;
        }
      } else {
        waiting_.push_back(std::move(current_));
        if (!can_start()) check_for_standstill();
      }
    }
  }

 private:
  [[nodiscard]] bool can_start() const { return taken_ < total_ && waiting_.size() < capacity_; }

  /// The first block of the next cluster. A seed shuffles them only among neighbours, as kernels
  /// may rely on earlier ones starting.
  Dim3 next_index() {
    const uint64_t first = taken_++;
    if (sample_) return index_in(run_.launch.grid, sample_->next());
    if (upcoming_.empty()) {
      const uint64_t count =
          run_.settings.seed == 0 ? 1 : std::min({total_ - first, capacity_, uint64_t{16}});
      for (uint64_t linear = first; linear < first + count; ++linear) upcoming_.push_back(linear);
      shuffle(upcoming_, random_);
    }
    const uint64_t linear = upcoming_.back();
    upcoming_.pop_back();
    if (!chosen_.empty()) return chosen_[linear];
    const Dim3 grid = run_.launch.grid;
    const Dim3 size = run_.cluster;
    const auto [x, y, z] = index_in({grid.x / size.x, grid.y / size.y, grid.z / size.z}, linear);
    return {x * size.x, y * size.y, z * size.z};
  }

  void start_cluster() {
    if (spare_.empty()) spare_.push_back(build_cluster(run_));
    current_ = std::move(spare_.back());
    spare_.pop_back();
    *current_ = {.blocks = std::move(current_->blocks), .cancellations_left = most_cancellations};
    const Dim3 first = next_index();
    for (const auto& block : current_->blocks) {
      const auto [x, y, z] = index_in(run_.cluster, block->rank);
      if (run_.settings.seed != 0) shuffle(block->order, random_);
      start_block(run_, *block, {first.x + x, first.y + y, first.z + z});
    }
  }

  /// Gives each warp one turn. Whether any moved.
  bool run_round(Cluster& cluster) {
    bool moved = false;
    ++run_.round;
    for (uint32_t place = 0; place < run_.cluster_blocks; ++place) {
      ThreadBlock& block = *cluster.blocks[(place + run_.settings.seed) % run_.cluster_blocks];
      if (run_.turns.back().second != block.serial)
        run_.turns.emplace_back(run_.tick(), block.serial);
      for (const uint32_t number : block.order) {
        if (block.warps[number].live != 0) moved |= run_warp(block.warps[number]);
      }
    }
    return moved;
  }

  /// Whether the cluster finished.
  bool run_turn(Cluster& cluster) {
    const uint64_t first_loops = run_.loops;
    uint64_t sampled_loops = run_.loops;
    for (uint32_t polls = 0; polls < polls_in_turn && run_.loops - first_loops < loops_in_turn;) {
      const uint64_t changes = run_.changes;
      cluster.polled_global = false;
      const bool moved = run_round(cluster);
      if (run_.patterns.size() > pattern_limit) drop_patterns();
      if (has_ended(cluster)) return true;
      if (!moved) stop_deadlocked(cluster);
      cluster.polled_since_sample |= cluster.polled_global;
      if (cluster.polled_global && run_.changes == changes) ++polls;
      if (run_.loops - sampled_loops >= loops_between_samples) {
        sampled_loops = run_.loops;
        if (has_come_round(run_, cluster) && !cluster.polled_since_sample) {
          if (waits_at_an_mbarrier(cluster)) stop_deadlocked(cluster);
          stop_looping(cluster, "keeps coming back to the same state");
        }
      }
      if (run_.loops - loops_at_last_end_ > run_.settings.loop_budget) {
        stop_looping(cluster, fmt::format("is still looping after {} backward branches in which no "
                                          "block finished; that is the budget, and no proof",
                                          run_.settings.loop_budget));
      }
    }
    return false;
  }

  void check_for_standstill() {
    stuck_turns_ = has_come_round(run_, *waiting_.back()) ? stuck_turns_ + 1 : 0;
    if (stuck_turns_ < waiting_.size()) return;
    stop_looping(*waiting_.front(),
                 taken_ < total_
                     ? fmt::format("waits on memory that no running block will change, and the "
                                   "device holds only {} of these blocks at once",
                                   capacity_ * run_.cluster_blocks)
                     : "waits on memory that no thread will change");
  }

  void drop_patterns() {
    for (const auto& [region, history] : run_.histories) history->spread_log();
    const auto spread = [](const Cluster& cluster) {
      for (const auto& block : cluster.blocks) {
        if (block->history) block->history->spread_log();
        if (block->tensor.history) block->tensor.history->spread_log();
      }
    };
    spread(*current_);
    for (const auto& cluster : waiting_) spread(*cluster);
    for (const Detail& detail : run_.code.details) detail.recent = {};
    run_.patterns.clear();
  }

  GridRun& run_;
  Random random_;
  std::vector<Dim3> chosen_;
  uint64_t total_;
  uint64_t taken_ = 0;  ///< Started or cancelled.
  uint64_t capacity_;
  std::optional<BlockSample> sample_;
  std::vector<uint64_t> upcoming_;
  std::unique_ptr<Cluster> current_;
  std::deque<std::unique_ptr<Cluster>> waiting_;
  std::vector<std::unique_ptr<Cluster>> spare_;
  uint64_t loops_at_last_end_ = 0;
  size_t stuck_turns_ = 0;
};

}  // namespace

Time GridRun::tick() {
  if (clock >= UINT32_MAX - 1)
    stop_lacking(*this, code.steps.front(), "room for 2^31 synchronisations");
  return clock += 2;
}

const AsyncOperation& GridRun::operation_at(Time time) const {
  if (operations[recent_operation].time != time) {
    recent_operation =
        std::ranges::lower_bound(operations, time, {}, &AsyncOperation::time) - operations.begin();
  }
  return operations[recent_operation];
}

uint32_t GridRun::earlier_block_at(Time time) const {
  // Stamps from one block tend to come together.
  if (time < turns[recent_turn].first || time >= turns[recent_turn + 1].first) {
    const auto after = std::upper_bound(turns.begin(), turns.end(), std::pair(time, UINT32_MAX));
    recent_turn = after - turns.begin() - 1;
  }
  return turns[recent_turn].second;
}

ThreadId GridRun::thread_id(uint32_t serial, uint32_t thread) const {
  return {started[serial], index_in(launch.block, thread)};
}

void run_grid(GridRun& run, uint64_t capacity) { Scheduler(run, capacity).run_all(); }

}  // namespace assay::emulator
