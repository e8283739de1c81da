#include "emulator/machine/speculative_grid.h"

#include <csignal>
#include <thread>

#include "emulator/machine/clusters.h"
#include "support/parallel.h"

namespace assay::emulator {
namespace {

// In warp instructions. Starting a thread takes as long as about 10,000.
constexpr uint64_t least_work_for_a_thread = 50'000;
constexpr uint64_t work_in_a_batch = 100'000;
constexpr uint64_t fewest_batches_for_a_thread = 4;

void run_to_end(GridRun& run, Cluster& cluster, Dim3 first) {
  start_cluster(run, cluster, first);
  const LaunchReport& report = run.report;
  // What is printed, and what the clock reads, depend on the blocks that came before.
  if (!run_turn(run, cluster) || !report.findings.empty() || !report.waived.empty() ||
      !report.output.empty() || run.cycles != 0)
    throw Misspeculation{};
}

void forbid_cancelling(GridRun& run) {
  run.cancel_cluster = []() -> std::optional<Dim3> { throw Misspeculation{}; };
}

int threads_for(const GridRun& run, const BlockOrder& order) {
  const uint64_t work_left = run.work_so_far() / order.taken() * order.left();
  if (work_left < 2 * least_work_for_a_thread || run.settings.on_comparison ||
      std::ranges::any_of(run.uses.all(),
                          [](const auto& use) { return use->region->needs_one_thread(); }))
    return 1;
  const uint64_t most = run.settings.threads > 0 ? run.settings.threads : default_threads();
  return static_cast<int>(std::min({most, order.left(), work_left / least_work_for_a_thread}));
}

/// Hands out the clusters that are left, some neighbours at a time.
class Dealer {
 public:
  Dealer(const GridRun& run, BlockOrder& order, const Cluster& last, int threads)
      : order_(order),
        batch_clusters_(
            std::max<uint64_t>(std::min(work_in_a_batch * order.taken() / run.work_so_far(),
                                        order.left() / threads / fewest_batches_for_a_thread),
                               1)) {
    for (const auto& block : last.blocks) warp_orders_.push_back(block->order);
  }

  /// Runs batches until there are no more, or some thread has failed.
  void work(GridRun& run) noexcept {
    try {
      // What a thread allocates itself shares no cache line with what the others write.
      if (run.clusters.empty()) set_up(run);
      Cluster& cluster = run.clusters.empty() ? build_cluster(run) : *run.clusters.front();
      for (Batch batch; deal(batch);) {
        run.blocks_elsewhere = batch.earlier * run.cluster_blocks - run.started.size();
        auto warp = batch.warps.begin();
        for (const Dim3 first : batch.firsts) {
          for (const auto& block : cluster.blocks) {
            for (uint32_t& number : block->order) number = *warp++;
          }
          run_to_end(run, cluster, first);
        }
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Batch {
    uint64_t earlier = 0;  ///< Clusters.
    std::vector<Dim3> firsts;
    std::vector<uint32_t> warps;  ///< The order in each block.
  };

  bool deal(Batch& batch) {
    const std::scoped_lock lock(mutex_);
    batch = {order_.taken()};
    while (!failure_ && order_.left() > 0 && batch.firsts.size() < batch_clusters_) {
      batch.firsts.push_back(order_.next());
      for (std::vector<uint32_t>& warps : warp_orders_) {
        order_.shuffle_warps(warps);
        batch.warps.insert(batch.warps.end(), warps.begin(), warps.end());
      }
    }
    return !batch.firsts.empty();
  }

  BlockOrder& order_;
  uint64_t batch_clusters_;
  std::vector<std::vector<uint32_t>> warp_orders_;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

/// The user's program must not have its signals handled on a thread that it did not start.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t saved_{};
};

void merge(GridRun& run, const GridRun& other) {
  run.uses.merge(run, other.uses);
  std::ranges::transform(run.executions, other.executions, run.executions.begin(), std::plus());
  for (size_t at = 0; at < run.accessors.size(); ++at)
    run.accessors[at].counters += other.accessors[at].counters;
  run.report.counters.async_work += other.report.counters.async_work;
  run.report.usage.triggers |= other.report.usage.triggers;
  run.report.usage.waits_before_trigger |= other.report.usage.waits_before_trigger;
  ++run.report.threads;
}

// These are not OpenMP's threads: the user's program may fork, which those do not survive.
void run_on_threads(GridRun& run, BlockOrder& order, int count) {
  struct alignas(128) Helper {
    explicit Helper(const GridRun& main)
        : run{main.program, main.code,    main.kernel, main.launch,     main.settings,
              main.memory,  unused_loads, main.undo,   main.speculation} {
      forbid_cancelling(run);
      run.has_company = true;
    }
    UnusedLoads unused_loads;
    GridRun run;
  };
  Dealer dealer(run, order, *run.clusters.front(), count);
  std::deque<Helper> helpers;
  std::vector<std::jthread> threads;
  run.has_company = true;
  try {
    const SignalsBlocked blocked;
    while (std::ssize(threads) + 1 < count)
      threads.emplace_back(&Dealer::work, &dealer, std::ref(helpers.emplace_back(run).run));
  } catch (const std::system_error&) {
    helpers.pop_back();  // The process may have no more threads. Those that started do its share.
  }
  dealer.work(run);
  threads.clear();
  dealer.rethrow_failure();
  for (const Helper& helper : helpers) merge(run, helper.run);
}

}  // namespace

void run_speculatively(GridRun& run, BlockOrder& order) {
  forbid_cancelling(run);
  Cluster& cluster = build_cluster(run);
  while (order.left() > 0) {
    const Dim3 first = order.next();
    for (const auto& block : cluster.blocks) order.shuffle_warps(block->order);
    run_to_end(run, cluster, first);
    order.note_end();
    if (!std::has_single_bit(order.taken()) || !order.is_settled()) continue;
    if (const int threads = threads_for(run, order); threads > 1)
      return run_on_threads(run, order, threads);
  }
}

}  // namespace assay::emulator
