// Runs one block at a time, to its end if it can. A block that waits on another is set aside
// while others run, as many at once as the device would hold.
#include <numeric>

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/checks/progress.h"
#include "emulator/machine/sampling.h"
#include "support/random.h"

namespace assay::emulator {
namespace {

constexpr size_t pattern_limit = 1 << 15;
constexpr uint64_t loops_between_samples = 1 << 16;
/// After this many, other blocks get a turn, in case the loop waits in a way that went unnoticed.
constexpr uint64_t loops_in_turn = 1 << 24;
constexpr uint32_t polls_in_turn = 4;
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
  return block;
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
  warp.view = {};
  warp.lane_views.clear();
  park(warp, {}, warp.live, kernel.entry);
}

class Scheduler {
 public:
  Scheduler(GridRun& run, uint64_t capacity)
      : run_(run),
        random_(run.settings.seed),
        total_(run.launch.only_blocks.empty() ? run.launch.grid.count()
                                              : run.launch.only_blocks.size()),
        capacity_(capacity) {
    if (BlockSample::applies_to(run)) sample_.emplace(run);
  }

  void run_all() {
    // New blocks start only when those that were waiting have each had a turn since one ended.
    size_t owed_turns = 0;
    while (can_start() || !waiting_.empty()) {
      if (owed_turns == 0 && can_start()) {
        start_block();
      } else {
        owed_turns -= owed_turns > 0 ? 1 : 0;
        current_ = std::move(waiting_.front());
        waiting_.pop_front();
        begin_turn();
      }
      if (run_turn(*current_)) {
        run_.finished[current_->serial] = true;
        run_.report.usage.waits_before_trigger |=
            current_->waited_for_dependency && !current_->triggered_before_wait;
        spare_.push_back(std::move(current_));
        loops_at_last_end_ = run_.loops;
        owed_turns = waiting_.size();
        if (sample_ && run_.started.size() < total_ && sample_->is_enough()) {
          total_ = run_.started.size();
          run_.report.left_blocks_out = true;
        }
      } else {
        waiting_.push_back(std::move(current_));
        if (!can_start()) check_for_standstill();
      }
    }
  }

 private:
  [[nodiscard]] bool can_start() const {
    return run_.started.size() < total_ && waiting_.size() < capacity_;
  }

  /// A seed shuffles blocks only among neighbours, as kernels may rely on earlier ones starting.
  Dim3 next_index() {
    if (sample_) return index_in(run_.launch.grid, sample_->next());
    const uint64_t first = run_.started.size();
    if (upcoming_.empty()) {
      const uint64_t count =
          run_.settings.seed == 0 ? 1 : std::min({total_ - first, capacity_, uint64_t{16}});
      for (uint64_t linear = first; linear < first + count; ++linear) upcoming_.push_back(linear);
      shuffle(upcoming_, random_);
    }
    const uint64_t linear = upcoming_.back();
    upcoming_.pop_back();
    return run_.launch.only_blocks.empty() ? index_in(run_.launch.grid, linear)
                                           : run_.launch.only_blocks[linear];
  }

  void begin_turn() { run_.turns.emplace_back(run_.tick(), current_->serial); }

  void start_block() {
    if (spare_.empty()) spare_.push_back(build_block(run_));
    current_ = std::move(spare_.back());
    spare_.pop_back();
    ThreadBlock& block = *current_;
    block.index = next_index();
    block.serial = run_.started.size();
    run_.started.push_back(block.index);
    run_.finished.push_back(false);
    begin_turn();
    if (run_.settings.seed != 0) shuffle(block.order, random_);
    block.live_warps = low_bits(static_cast<int>(block.warps.size()));
    block.shared.set_states(0, block.shared.size, 0);
    if (const auto reserved = run_.code.reserved_shared) {
      const SharedVariable& area = run_.code.shared[*reserved];
      std::fill_n(block.shared.data + area.offset, area.bytes, std::byte{0});
      block.shared.set_states(area.offset, area.bytes, defined);
    }
    for (Barrier& barrier : block.barriers) {
      if (barrier.first_step != nullptr) barrier = {};
    }
    block.phase_barriers.clear();
    block.copied_words.clear();
    block.bulk_sources.clear();
    block.waited_for_dependency = block.triggered_before_wait = false;
    block.messages.clear();
    block.view = {};
    block.samples = 0;
    block.stuck = false;
    for (Warp& warp : block.warps) start_warp(run_, warp);
    order_block(block);
  }

  /// Whether the block finished.
  bool run_turn(ThreadBlock& block) {
    const uint64_t first_loops = run_.loops;
    uint64_t sampled_loops = run_.loops;
    for (uint32_t polls = 0; polls < polls_in_turn && run_.loops - first_loops < loops_in_turn;) {
      bool moved = false;
      const uint64_t changes = run_.changes;
      block.polled_global = false;
      for (const uint32_t number : block.order) {
        if (block.warps[number].live != 0) moved |= run_warp(block.warps[number]);
      }
      if (run_.patterns.size() > pattern_limit) drop_patterns();
      if (block.live_warps == 0) return true;
      if (!moved) stop_deadlocked(block);
      block.polled_since_sample |= block.polled_global;
      if (block.polled_global && run_.changes == changes) ++polls;
      if (run_.loops - sampled_loops >= loops_between_samples) {
        sampled_loops = run_.loops;
        if (has_come_round(run_, block) && !block.polled_since_sample) {
          stop_looping(block, "keeps coming back to the same state");
        }
      }
      if (run_.loops - loops_at_last_end_ > run_.settings.loop_budget) {
        stop_looping(block, fmt::format("is still looping after {} backward branches in which no "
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
                 run_.started.size() < total_
                     ? fmt::format("waits on memory that no running block will change, and the "
                                   "device holds only {} of these blocks at once",
                                   capacity_)
                     : "waits on memory that no thread will change");
  }

  void drop_patterns() {
    for (const auto& [region, history] : run_.histories) history->spread_log();
    if (current_->history) {
      current_->history->spread_log();
      for (const auto& block : waiting_) block->history->spread_log();
    }
    for (const Detail& detail : run_.code.details) detail.recent = {};
    run_.patterns.clear();
  }

  GridRun& run_;
  Random random_;
  uint64_t total_;
  uint64_t capacity_;
  std::optional<BlockSample> sample_;
  std::vector<uint64_t> upcoming_;
  std::unique_ptr<ThreadBlock> current_;
  std::deque<std::unique_ptr<ThreadBlock>> waiting_;
  std::vector<std::unique_ptr<ThreadBlock>> spare_;
  uint64_t loops_at_last_end_ = 0;
  size_t stuck_turns_ = 0;
};

}  // namespace

Time GridRun::tick() {
  if (clock == UINT32_MAX)
    stop_lacking(*this, code.steps.front(), "room for 2^32 synchronisations");
  return ++clock;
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
