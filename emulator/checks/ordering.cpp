#include "emulator/checks/ordering.h"

#include <algorithm>

namespace assay::emulator {
namespace {

ThreadClocks& lane_view(Warp& warp, int lane) {
  warp.lane_views.resize(warp.width);
  return warp.lane_views[lane];
}

VectorClock gathered(const Warp& warp, int lane, VectorClock ThreadClocks::*part) {
  VectorClock all = warp.block->view.*part;
  all |= warp.view.*part;
  if (!warp.lane_views.empty()) all |= warp.lane_views[lane].*part;
  return all;
}

/// What every lane of the warp is after.
VectorClock common_past(const Warp& warp) {
  const ThreadBlock& block = *warp.block;
  VectorClock past(block_key(block.serial), block.barrier_time);
  const Time time = warp.run->settings.lockstep ? warp.run->clock : warp.sync_time;
  if (time > block.barrier_time) past |= VectorClock(warp_key(block.serial, warp.number), time);
  if (block.bare_barrier_time > block.barrier_time) {
    for (const Warp& other : block.warps) {
      past |= VectorClock(warp_key(block.serial, other.number), other.published.global);
    }
  }
  past |= block.view.observed;
  past |= warp.view.observed;
  return past;
}

/// The rest of what one lane is after. The clock must have advanced since its last access.
VectorClock own_past(const Warp& warp, int lane) {
  const uint32_t serial = warp.block->serial;
  VectorClock past(thread_key(serial, warp.first_thread + lane), warp.run->clock);
  for (int other = 0; other < warp.width && !warp.pair_sync_times.empty(); ++other) {
    const Time time = warp.pair_sync_times[lane * warp.width + other];
    if (time > std::max(warp.sync_time, warp.block->barrier_time)) {
      past |= VectorClock(thread_key(serial, warp.first_thread + other), time);
    }
  }
  if (!warp.lane_views.empty()) past |= warp.lane_views[lane].observed;
  return past;
}

/// Each of `lanes` comes after the others, and after all that any of them came after.
void order_pairs(std::vector<Time>& times, Mask lanes, int width, Time now) {
  times.resize(static_cast<size_t>(width) * width);
  std::array<Time, widest_warp> latest{};
  for (const int lane : each(lanes)) {
    for (int other = 0; other < width; ++other) {
      latest[other] = std::max(latest[other], times[lane * width + other]);
    }
  }
  for (const int lane : each(lanes)) latest[lane] = now;
  for (const int lane : each(lanes)) std::copy_n(latest.begin(), width, &times[lane * width]);
}

void gather_lane_views(Warp& warp) {
  for (const ThreadClocks& view : warp.lane_views) warp.view |= view;
  warp.lane_views.clear();
}

/// Whether `holds` of one of the views that a lane has.
template <class Predicate>
bool in_any_view(const Warp& warp, int lane, const Predicate& holds) {
  return holds(warp.block->view) || holds(warp.view) ||
         (!warp.lane_views.empty() && holds(warp.lane_views[lane]));
}

bool knows(const VectorClock& clock, const EarlierAccess& earlier, int width) {
  return !clock.empty() &&
         (earlier.time < clock.before(block_key(earlier.block)) ||
          earlier.time < clock.before(warp_key(earlier.block, earlier.thread / width)) ||
          earlier.time < clock.before(thread_key(earlier.block, earlier.thread)));
}

bool knows_completion(const GridRun& run, const VectorClock& clock, Time time) {
  return std::ranges::any_of(run.operation_at(time).keys,
                             [&](uint64_t key) { return key != 0 && time < clock.before(key); });
}

template <class Predicate>
bool in_any_lane(const Warp& warp, const Predicate& holds) {
  return holds(warp.block->view) || holds(warp.view) || std::ranges::any_of(warp.lane_views, holds);
}

Message* find_message(Warp& warp, int lane, const Span& span, bool create) {
  const auto look = [create](auto& messages, auto key) -> Message* {
    if (create) return &messages[key];
    const auto found = messages.find(key);
    return found == messages.end() ? nullptr : &found->second;
  };
  return span.region->space == Space::shared
             ? look(span.region->owner->messages, span.offset(lane))
             : look(warp.run->messages, span.region->address + span.offset(lane));
}

}  // namespace

bool is_ordered(const EarlierAccess& earlier, const Warp& warp, int lane, bool cached) {
  if (is_async(earlier.time)) {
    return in_any_view(warp, lane, [&](const ThreadClocks& view) {
      return knows_completion(*warp.run, view.observed, earlier.time);
    });
  }
  if (earlier.block == warp.block->serial) {
    if (earlier.time < warp.block->barrier_time) return true;
    const uint32_t other = earlier.thread - warp.first_thread;
    if (other < static_cast<uint32_t>(warp.width)) {
      const auto before = [&](Time whole, const std::vector<Time>& pairs) {
        return earlier.time < whole ||
               (!pairs.empty() && earlier.time < pairs[lane * warp.width + other]);
      };
      if (other == static_cast<uint32_t>(lane) || warp.run->settings.lockstep ||
          before(warp.sync_time, warp.pair_sync_times) ||
          (earlier.is_read && before(warp.reconvergence_time, warp.pair_reconvergence_times))) {
        return true;
      }
    }
    const MemoryTimes& published = warp.block->warps[earlier.thread / warp.width].published;
    if (earlier.time < (earlier.in_shared ? published.shared : published.global)) return true;
  }
  const bool is_near = warp.run->in_one_cluster(earlier.block, warp.block->serial);
  const auto part = cached && !is_near ? &ThreadClocks::acquired : &ThreadClocks::observed;
  return in_any_view(
      warp, lane, [&](const ThreadClocks& view) { return knows(view.*part, earlier, warp.width); });
}

bool is_ordered_by_ticket(const EarlierAccess& earlier, const Warp& warp, int lane,
                          Time first_cached) {
  return in_any_view(warp, lane, [&](const ThreadClocks& view) {
    return knows(view.drawn, earlier, warp.width) &&
           first_cached >= view.drawn.before(event_key(ClockEvent::ticket));
  });
}

bool crosses_proxies(const EarlierAccess& earlier, const Warp& warp, int lane) {
  return in_any_view(warp, lane, [&](const ThreadClocks& view) {
    if (earlier.in_shared) return knows(view.proxied_shared, earlier, warp.width);
    // A fence for the whole device has taken the write to the L2 cache, where a copy reads.
    return knows(view.proxied_global, earlier, warp.width) ||
           knows(view.acquired, earlier, warp.width);
  });
}

bool has_run_before(const EarlierAccess& earlier, const Warp& warp) {
  const bool is_own = earlier.block == warp.block->serial &&
                      earlier.thread - warp.first_thread < static_cast<uint32_t>(warp.width);
  if ((is_own && !is_async(earlier.time)) || is_ordered(earlier, warp, 0, false)) return true;
  return in_any_lane(warp, [&](const ThreadClocks& view) {
    const auto holds = [&](const VectorClock& clock) {
      return is_async(earlier.time) ? knows_completion(*warp.run, clock, earlier.time)
                                    : knows(clock, earlier, warp.width);
    };
    return holds(view.observed) || holds(view.executed) || holds(view.awaiting_fence);
  });
}

bool warp_has_run_before(const EarlierAccess& earlier, const ThreadClocks& view, int width) {
  EarlierAccess lane = earlier;
  for (int index = 0; index < width; ++index) {
    lane.thread = earlier.thread ^ index;
    if (knows(view.observed, lane, width) || knows(view.executed, lane, width)) return true;
  }
  return false;
}

bool has_heard_of(const Warp& warp, uint32_t block) {
  return in_any_lane(warp, [&](const ThreadClocks& view) {
    return view.observed.before(block_key(block)) > 0 || view.executed.before(block_key(block)) > 0;
  });
}

void record_event(Warp& warp, Mask lanes, uint64_t key) {
  learn(warp, lanes, {.observed = VectorClock(key, warp.run->tick())});
}

Mask lanes_after(const Warp& warp, Mask lanes, uint64_t key, Time time) {
  const auto holds = [&](const ThreadClocks& view) { return view.observed.before(key) >= time; };
  if (holds(warp.block->view) || holds(warp.view)) return lanes;
  Mask after = 0;
  for (const int lane : each(warp.lane_views.empty() ? 0 : lanes)) {
    if (holds(warp.lane_views[lane])) after |= bit(lane);
  }
  return after;
}

void gather_views(ThreadBlock& block) {
  for (Warp& warp : block.warps) {
    gather_lane_views(warp);
    block.view |= warp.view;
    warp.view = {};
  }
}

void order_block(ThreadBlock& block) {
  GridRun& run = *block.warps.front().run;
  block.barrier_time = run.tick();
  // The barrier orders neither the cluster's other blocks nor asynchronous agents.
  if (block.history && run.cluster_blocks == 1 && !run.code.has_agents) block.history->forget();
  if (run.code.orders_threads) gather_views(block);
}

void order_completed(ThreadBlock& block) {
  const Time now = block.warps.front().run->tick();
  block.bare_barrier_time = now;
  for (Warp& warp : block.warps) {
    warp.published = warp.live != 0 ? warp.completed : MemoryTimes{now, now};
  }
  gather_views(block);
}

void order_lanes(Warp& warp, Mask lanes) {
  if (!warp.run->settings.check_races) return;
  const Time now = warp.run->tick();
  if (lanes == warp.live) {
    warp.sync_time = now;
    return gather_lane_views(warp);
  }
  order_pairs(warp.pair_sync_times, lanes, warp.width, now);
  if (warp.lane_views.empty()) return;
  ThreadClocks joint;
  for (const int lane : each(lanes)) joint |= warp.lane_views[lane];
  for (const int lane : each(lanes)) warp.lane_views[lane] = joint;
}

void order_reads(Warp& warp, Mask lanes) {
  if (!warp.run->settings.check_races) return;
  const Time now = warp.run->tick();
  // Cooperative groups have one lane acquire a flag, and hand its value on with a shuffle.
  ThreadClocks joint;
  for (const int lane : each(warp.lane_views.empty() ? 0 : lanes)) {
    joint.observed |= warp.lane_views[lane].observed;
    joint.acquired |= warp.lane_views[lane].acquired;
    joint.drawn |= warp.lane_views[lane].drawn;
    joint.executed |= warp.lane_views[lane].executed;
    joint.proxied_shared |= warp.lane_views[lane].proxied_shared;
  }
  if (!joint.observed.empty()) learn(warp, lanes, joint);
  if (lanes == warp.live) {
    warp.reconvergence_time = now;
  } else {
    order_pairs(warp.pair_reconvergence_times, lanes, warp.width, now);
  }
}

ThreadClocks past_of(Warp& warp, Mask lanes) {
  const Time now = warp.run->tick();
  ThreadClocks view = warp.view;
  if (warp.run->cluster_blocks > 1) view |= warp.block->view;
  view.observed |= common_past(warp);
  if (lanes == warp.live)
    view.observed |= VectorClock(warp_key(warp.block->serial, warp.number), now);
  for (const int lane : each(lanes)) {
    if (lanes != warp.live) view.observed |= own_past(warp, lane);
    if (!warp.lane_views.empty()) view |= warp.lane_views[lane];
  }
  return view;
}

ThreadClocks relaxed_past_of(Warp& warp, Mask lanes) {
  const ThreadClocks past = past_of(warp, lanes);
  ThreadClocks told{.executed = past.executed};
  told.executed |= past.awaiting_fence;
  told.executed |= past.observed;
  for (const int lane : each(lanes)) told.observed |= gathered(warp, lane, &ThreadClocks::fenced);
  if (!told.observed.empty()) {
    told.proxied_shared = past.proxied_shared;
    told.proxied_global = past.proxied_global;
  }
  return told;
}

void learn(Warp& warp, Mask lanes, const ThreadClocks& view) {
  if (lanes == warp.live) {
    warp.view |= view;
  } else {
    for (const int lane : each(lanes)) lane_view(warp, lane) |= view;
  }
}

void fence(Warp& warp, Mask lanes, const MemoryTraits& traits) {
  if (!warp.run->settings.check_races) return;
  warp.run->tick();
  const VectorClock common = common_past(warp);
  const bool wide = traits.strength == Strength::device;
  for (const int lane : each(lanes)) {
    ThreadClocks& view = lane_view(warp, lane);
    if (traits.acquires) view.observed |= gathered(warp, lane, &ThreadClocks::awaiting_fence);
    VectorClock past = own_past(warp, lane);
    past |= common;
    if (traits.acquires && wide) view.acquired = past;
    if (traits.releases && wide) view.released = past;
    if (traits.releases) view.fenced = past;
  }
}

void receive(Warp& warp, int lane, const MemoryTraits& traits, const Span& span) {
  const Message* const message = find_message(warp, lane, span, false);
  if (message == nullptr) return;
  ThreadClocks& learner = warp.run->settings.lockstep ? warp.view : lane_view(warp, lane);
  learner.observed |= message->to_all;
  if (message->reaches_cluster ? warp.run->in_one_cluster(message->block, warp.block->serial)
                               : message->block == warp.block->serial)
    learner.observed |= message->to_block;
  if (traits.acquires) learner.acquired |= message->to_all;
}

void draw_ticket(Warp& warp, int lane, const Span& span) {
  const Message* const message = find_message(warp, lane, span, false);
  if (message == nullptr || message->to_all.empty()) return;
  ThreadClocks& learner = warp.run->settings.lockstep ? warp.view : lane_view(warp, lane);
  learner.drawn |= message->to_all;
  learner.drawn |= VectorClock(event_key(ClockEvent::ticket), warp.run->tick());
}

void send(Warp& warp, int lane, const MemoryTraits& traits, const Span& span, bool adds) {
  Message sent{
      gathered(warp, lane, &ThreadClocks::released), gathered(warp, lane, &ThreadClocks::fenced),
      warp.block->serial,
      warp.run->code.orders_clusters && (traits.in_cluster || traits.strength == Strength::device)};
  if (traits.releases) {
    warp.run->tick();
    sent.to_block = own_past(warp, lane);
    sent.to_block |= common_past(warp);
    if (traits.strength == Strength::device) sent.to_all = sent.to_block;
  }
  Message* const message = find_message(warp, lane, span, !sent.to_block.empty());
  if (message == nullptr) return;
  if (adds) {
    sent.to_all |= message->to_all;
    if (message->block == sent.block ||
        (message->reaches_cluster && warp.run->in_one_cluster(message->block, sent.block)))
      sent.to_block |= message->to_block;
  }
  *message = std::move(sent);
}

}  // namespace assay::emulator
