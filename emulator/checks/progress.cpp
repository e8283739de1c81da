#include "emulator/checks/progress.h"

#include <string_view>

#include "emulator/checks/findings.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

class Fingerprint {
 public:
  void add(uint64_t value) { hash_ = (std::rotl(hash_, 29) ^ value) * 0x9e3779b97f4a7c15; }
  void add(const void* data, size_t bytes) {
    add(std::hash<std::string_view>()({static_cast<const char*>(data), bytes}));
  }
  [[nodiscard]] uint64_t get() const { return hash_; }

 private:
  uint64_t hash_ = 1;
};

void add_warp(Fingerprint& print, const Warp& warp) {
  print.add(warp.values, size_t{warp.run->code.rows} * warp.width * sizeof(uint32_t));
  print.add(warp.local.data, warp.local.size);
  if (warp.paths.size() > 1) print.add(warp.turns);
  for (const Path& path : warp.paths) {
    print.add(path.lanes);
    print.add(uint64_t{path.at} << 8 | static_cast<uint64_t>(path.wait) << 1 |
              (path.deferred ? 1 : 0));
    for (const StackFrame* call = path.call.get(); call != nullptr; call = call->caller.get()) {
      print.add(call->from);
      for (const SavedRow& row : call->saved) {
        print.add(row.values.data(), row.values.size() * sizeof(uint32_t));
      }
    }
  }
}

void add_block(Fingerprint& print, const ThreadBlock& block) {
  print.add(block.shared.data, block.shared.size);
  for (const Warp& warp : block.warps) add_warp(print, warp);
  for (const Barrier& barrier : block.barriers) print.add(barrier.arrivals);
  for (const auto& [offset, barrier] : block.phase_barriers) {
    print.add(barrier.phase);
    print.add(barrier.pending);
    print.add(barrier.transactions);
  }
}

uint64_t fingerprint(const Cluster& cluster) {
  Fingerprint print;
  print.add(cluster.phase);
  for (const auto& block : cluster.blocks) add_block(print, *block);
  return print.get();
}

constexpr size_t most_waiters_named = 4;

struct Waiter {
  Actor who;
  std::string place;  ///< Continues "waits at ...".
};

std::string lack_text(const PhaseBarrier& barrier) {
  std::vector<std::string> parts;
  if (barrier.pending > 0) {
    parts.push_back(
        fmt::format("lacks {} of {}", barrier.pending, counted(barrier.expected, "arrival")));
  }
  if (barrier.transactions > 0)
    parts.push_back(fmt::format("lacks {}", counted(barrier.transactions, "expected byte")));
  if (barrier.transactions < 0)
    parts.push_back(
        fmt::format("has {} more than expected", counted(-barrier.transactions, "byte")));
  return fmt::format("for phase {}, which {}", barrier.phase, join(parts, " and "));
}

std::optional<Waiter> mbarrier_waiter(const Warp& warp) {
  const FailedWait& wait = warp.agents.failed_wait;
  const auto barrier = warp.block->phase_barriers.find(wait.offset);
  if (wait.step == nullptr || warp.live == 0 || barrier == warp.block->phase_barriers.end())
    return std::nullopt;
  return Waiter{{warp.block->serial, wait.thread, wait.step},
                fmt::format("the mbarrier at {} {}",
                            element_text(*warp.run, warp.block->shared, wait.offset, *wait.step),
                            lack_text(barrier->second))};
}

/// One for each place. Lanes that wait for their own warp are the likelier cause, so they come
/// first, and then those whose mbarrier has a wrong count of bytes.
std::vector<Waiter> waiters_of(const Cluster& cluster) {
  std::multimap<int, Waiter> ranked;
  for (const auto& block : cluster.blocks) {
    for (const Warp& warp : block->warps) {
      if (const std::optional<Waiter> waiter = mbarrier_waiter(warp)) {
        const PhaseBarrier& barrier = block->phase_barriers.at(warp.agents.failed_wait.offset);
        ranked.emplace(barrier.transactions != 0 ? 1 : 2, *waiter);
      }
      for (const Path& path : warp.paths) {
        const Actor who = actor(warp, path);
        if (path.wait != Wait::nothing)
          ranked.emplace(path.wait == Wait::lanes ? 0 : 3, Waiter{who, std::string(who.opcode)});
      }
    }
  }
  std::vector<Waiter> waiters;
  for (const auto& [rank, waiter] : ranked) {
    const auto is_same = [&, &own = waiter](const Waiter& known) {
      return known.who.step == own.who.step;
    };
    if (waiters.size() < most_waiters_named && std::ranges::none_of(waiters, is_same))
      waiters.push_back(waiter);
  }
  return waiters;
}

}  // namespace

// Brent's search for a cycle: each sample is compared with the one at the last power of two.
bool has_come_round(const GridRun& run, Cluster& cluster) {
  if (cluster.sample_changes != run.changes) {
    cluster.sample_changes = run.changes;
    cluster.samples = 0;
    return cluster.stuck = false;
  }
  if (cluster.stuck) return true;
  const uint64_t sample = fingerprint(cluster);
  if (cluster.samples > 0 && sample == cluster.sample) return cluster.stuck = true;
  if (std::has_single_bit(++cluster.samples)) {
    cluster.sample = sample;
    cluster.polled_since_sample = false;
  }
  return false;
}

bool waits_at_an_mbarrier(const Cluster& cluster) {
  return std::ranges::any_of(cluster.blocks, [](const auto& block) {
    return std::ranges::any_of(block->warps,
                               [](const Warp& warp) { return mbarrier_waiter(warp).has_value(); });
  });
}

void stop_deadlocked(Cluster& cluster) {
  const std::vector<Waiter> waiters = waiters_of(cluster);
  const Actor& first = waiters.at(0).who;
  GridRun& run = *cluster.blocks.front()->warps.front().run;
  const auto second = waiters.size() > 1 ? std::optional(waiters[1].who) : std::nullopt;
  report(run, FaultKind::barrier_divergence, first, second, [&] {
    const std::string start =
        fmt::format("deadlock: {} waits at {}", thread_text(run, first), waiters[0].place);
    if (!second) return start + (first.opcode.empty() ? "" : " for threads that never come");
    return start + " while " +
           join(std::span(waiters).subspan(1), ", and ", [&](const Waiter& each) {
             return fmt::format("{} waits at {} ({})",
                                thread_text(run, each.who, each.who.block != first.block),
                                each.place, other_line_text(run, *each.who.step, *first.step));
           });
  });
  throw Stop{Ending::hung};
}

void stop_looping(Cluster& cluster, const std::string& cause) {
  Warp* looping = nullptr;
  const Path* chosen = nullptr;
  for (const auto& block : cluster.blocks) {
    for (Warp& warp : block->warps) {
      for (const Path& path : warp.paths) {
        if (chosen == nullptr ||
            std::pair(path.wait, path.rank) < std::pair(chosen->wait, chosen->rank)) {
          looping = &warp;
          chosen = &path;
        }
      }
    }
  }
  ensure(chosen != nullptr, "a block that is not over has a path");
  const Actor who = actor(*looping, *chosen);
  stop(*looping, first_lane(chosen->lanes), *who.step, FaultKind::timeout, Ending::hung,
       fmt::format("endless loop: {} {}", thread_text(*looping->run, who), cause));
}

}  // namespace assay::emulator
