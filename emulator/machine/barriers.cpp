// A block's sixteen barriers, and the cluster's one. They count whole warps, and threads that have
// exited do not count.
#include "emulator/checks/findings.h"
#include "emulator/checks/lifetimes.h"
#include "emulator/checks/ordering.h"
#include "emulator/checks/undefined.h"

namespace assay::emulator {
namespace {

uint32_t action_of(const DecodedInstruction& step) {
  return step.detail->mode & ~(barrier_aligned | barrier_bare);
}
bool is_aligned(const DecodedInstruction& step) {
  return (step.detail->mode & barrier_aligned) != 0;
}

void resume(Warp& warp, Path& path, const Barrier& barrier) {
  const DecodedInstruction& step = warp.run->code.steps[path.at];
  if (const uint32_t action = action_of(step); action >= barrier_count_true) {
    const uint32_t result = action == barrier_count_true ? barrier.votes
                            : action == barrier_all      ? (barrier.votes == barrier.voters ? 1 : 0)
                                                         : std::min(barrier.votes, 1U);
    const Shadow shadow{barrier.votes_undefined ? 1U : 0U, true, path.at + 1};
    for (const int lane : each(path.lanes)) {
      warp.set(step.detail->out[0], lane, result);
      set_shadow(warp, step.detail->out[0], lane, shadow.smeared());
    }
  }
  path.wait = Wait::nothing;
  path.rank = warp.run->code.ranks[++path.at].forward;
}

void release_if_complete(ThreadBlock& block, int number) {
  Barrier& barrier = block.barriers[number];
  const bool everyone = (block.live_warps & ~barrier.warps) == 0;
  if (barrier.arrivals == 0 || (!everyone && barrier.arrivals != barrier.expected)) return;
  for (const int index : each(barrier.warps)) {
    Warp& warp = block.warps[index];
    for (Path& path : warp.paths) {
      if (path.wait != Wait::barrier || path.barrier != number) continue;
      if (barrier.partial) learn(warp, warp.live, barrier.view);
      resume(warp, path, barrier);
    }
  }
  if ((barrier.first_step->detail->mode & barrier_bare) != 0) {
    order_completed(block);
  } else if (!barrier.partial) {
    order_block(block);
  }
  barrier = {};
}

void count_warp_if_complete(Warp& warp, int number) {
  if (warp.arrived[number] == 0 || (warp.live & ~warp.arrived[number]) != 0) return;
  warp.arrived[number] = 0;
  Barrier& barrier = warp.block->barriers[number];
  ++barrier.arrivals;
  barrier.warps |= bit(static_cast<int>(warp.number));
  if (warp.run->code.orders_threads && warp.run->settings.check_races &&
      (barrier.partial || barrier.expected != 0)) {
    barrier.view |= past_of(warp, warp.live);
  }
  release_if_complete(*warp.block, number);
}

[[noreturn]] void stop_diverged(Warp& warp, const Actor& first, const Actor& second) {
  GridRun& run = *warp.run;
  report(run, FaultKind::barrier_divergence, first, second, [&] {
    return fmt::format("divergent barrier: {} waits at this barrier while {} waits at another ({})",
                       thread_text(run, first), thread_text(run, second, false),
                       other_line_text(run, *second.step, *first.step));
  });
  throw Stop{Ending::hung};
}

/// An aligned barrier is one instruction for a whole warp and, without a count, for the block.
void check_alignment(Warp& warp, const DecodedInstruction& step, const Barrier& barrier, int lane) {
  if (!is_aligned(step)) return;
  const Actor who = actor(warp, lane, step);
  for (const Path& path : warp.paths) {
    const DecodedInstruction& other = warp.run->code.steps[path.at];
    if (path.wait == Wait::barrier && &other != &step && is_aligned(other)) {
      stop_diverged(warp, who, actor(warp, path));
    }
  }
  if (barrier.expected == 0 && barrier.first_step != &step && is_aligned(*barrier.first_step)) {
    stop_diverged(warp, who, {who.block, barrier.first_thread, barrier.first_step});
  }
}

}  // namespace

void arrive_at_barrier(Warp& warp, const Path& path, Mask lanes) {
  const DecodedInstruction& step = warp.run->code.steps[path.at];
  const std::vector<Operand>& in = step.detail->in;
  const int lane = first_lane(lanes);
  require_defined(warp, step, in[0], lanes, "a barrier's number");
  require_defined(warp, step, in[1], lanes, "a barrier's count");
  const uint64_t number = warp.get(in[0], lane);
  const uint64_t threads = warp.get(in[1], lane);
  ThreadBlock& block = *warp.block;
  if (number >= barrier_count || threads % warp.width != 0 ||
      threads / warp.width > block.warps.size()) {
    stop(warp, lane, step, FaultKind::barrier_divergence, Ending::hung,
         fmt::format("{} waits at barrier {} for {} threads, but barriers go up to 15, and count "
                     "whole warps of the block",
                     thread_text(*warp.run, actor(warp, lane, step)), number, threads));
  }

  Barrier& barrier = block.barriers[number];
  if (barrier.first_step == nullptr) {
    block.barriers_used = std::max(block.barriers_used, static_cast<int>(number) + 1);
    barrier.first_step = &step;
    barrier.first_thread = warp.first_thread + lane;
    barrier.expected = threads / warp.width;
  }
  check_alignment(warp, step, barrier, lane);
  const bool waits = action_of(step) != barrier_arrive;
  barrier.partial |= !waits || (barrier.expected != 0 && barrier.expected < block.warps.size());
  if (action_of(step) >= barrier_count_true) {
    barrier.votes += std::popcount(true_lanes(warp.row(in[2].low), warp.width) & lanes);
    barrier.voters += std::popcount(lanes);
    barrier.votes_undefined |= undefined_lanes(warp, in[2], lanes) != 0;
  }
  park(warp, path, lanes, waits ? path.at : path.at + 1);
  if (waits) {
    warp.paths.back().wait = Wait::barrier;
    warp.paths.back().barrier = number;
  }
  warp.arrived[number] |= lanes;
  count_warp_if_complete(warp, static_cast<int>(number));
}

void exit_lanes(Warp& warp, Mask lanes) {
  land_copies(warp, lanes, 0);
  warp.live &= ~lanes;
  ThreadBlock& block = *warp.block;
  if (warp.live == 0) block.live_warps &= ~bit(static_cast<int>(warp.number));
  for (int number = 0; number < block.barriers_used; ++number) {
    if (block.barriers[number].first_step == nullptr) continue;
    count_warp_if_complete(warp, number);
    release_if_complete(block, number);
  }
  if (warp.run->code.orders_threads) release_cluster(*block.cluster);
  if (block.live_warps == 0) check_exit(block);
  release_lanes(warp);
}

void release_cluster(Cluster& cluster) {
  bool has_arrivals = false;
  for (const auto& block : cluster.blocks) {
    for (const Warp& warp : block->warps) {
      if ((warp.live & ~warp.agents.at_cluster_barrier) != 0) return;
      has_arrivals = has_arrivals || warp.agents.at_cluster_barrier != 0;
    }
  }
  if (!has_arrivals) return;
  ++cluster.phase;
  cluster.completed = cluster.arriving;
  for (const auto& block : cluster.blocks) {
    for (Warp& warp : block->warps)
      warp.agents.past_cluster_barrier |= std::exchange(warp.agents.at_cluster_barrier, 0);
  }
}

}  // namespace assay::emulator
