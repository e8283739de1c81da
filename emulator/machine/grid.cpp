// Runs one cluster at a time, to its end if it can. One that waits on another is set aside while
// others run, as many at once as the device would hold.
#include "emulator/checks/findings.h"
#include "emulator/checks/progress.h"
#include "emulator/machine/clusters.h"
#include "emulator/machine/order.h"
#include "emulator/machine/speculative_grid.h"

namespace assay::emulator {
namespace {

class Scheduler {
 public:
  Scheduler(GridRun& run, BlockOrder& order, uint64_t capacity)
      : run_(run), order_(order), capacity_(capacity) {
    run.cancel_cluster = [&order] {
      return order.may_cancel() ? std::optional(order.next()) : std::nullopt;
    };
  }

  void run_all() {
    // New clusters start only when those that were waiting have each had a turn since one ended.
    size_t owed_turns = 0;
    while (can_start() || !waiting_.empty()) {
      if (owed_turns == 0 && can_start()) {
        start_next();
      } else {
        owed_turns -= owed_turns > 0 ? 1 : 0;
      }
      Cluster* const current = waiting_.front();
      waiting_.pop_front();
      if (run_turn(run_, *current)) {
        spare_.push_back(current);
        owed_turns = waiting_.size();
        order_.note_end();
      } else {
        waiting_.push_back(current);
        if (!can_start()) check_for_standstill();
      }
    }
  }

 private:
  [[nodiscard]] bool can_start() const { return order_.left() > 0 && waiting_.size() < capacity_; }

  void start_next() {
    if (spare_.empty()) spare_.push_back(&build_cluster(run_));
    Cluster& cluster = *waiting_.emplace_front(spare_.back());
    spare_.pop_back();
    const Dim3 first = order_.next();
    for (const auto& block : cluster.blocks) order_.shuffle_warps(block->order);
    start_cluster(run_, cluster, first);
  }

  void check_for_standstill() {
    stuck_turns_ = has_come_round(run_, *waiting_.back()) ? stuck_turns_ + 1 : 0;
    if (stuck_turns_ < waiting_.size()) return;
    stop_looping(*waiting_.front(),
                 order_.left() > 0
                     ? fmt::format("waits on memory that no running block will change, and the "
                                   "device holds only {} of these blocks at once",
                                   capacity_ * run_.cluster_blocks)
                     : "waits on memory that no thread will change");
  }

  GridRun& run_;
  BlockOrder& order_;
  uint64_t capacity_;
  std::deque<Cluster*> waiting_;
  std::vector<Cluster*> spare_;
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

uint64_t GridRun::work_so_far() const {
  uint64_t total = report.counters.async_work;
  for (size_t at = 0; at < executions.size(); ++at)
    total += code.details[at].starts_statement ? executions[at] : 0;
  return total;
}

void set_up(GridRun& run) {
  run.cluster = run.launch.cluster.value_or(Dim3{});
  run.cluster_blocks = run.cluster.count();
  run.name_hash = std::hash<std::string>()(run.kernel.name);
  run.parameters = {.space = Space::parameter, .name = "the parameters", .constant = true};
  run.parameters.provide(run.kernel.parameter_bytes);
  run.parameters.define_all();
  std::copy_n(run.launch.parameters.begin(), run.kernel.parameter_bytes, run.parameters.data);
  run.executions.resize(run.code.steps.size());
  run.accessors.resize(run.code.accessors);
  size_stack(run);
}

void run_grid(GridRun& run, uint64_t capacity) {
  BlockOrder order(run, capacity);
  if (run.speculation != Speculation::none) return run_speculatively(run, order);
  Scheduler(run, order, capacity).run_all();
}

}  // namespace assay::emulator
