#include "emulator/checks/progress.h"

#include <string_view>

#include "emulator/checks/findings.h"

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

uint64_t fingerprint(const ThreadBlock& block) {
  Fingerprint print;
  print.add(block.shared.data, block.shared.size);
  for (const Warp& warp : block.warps) add_warp(print, warp);
  for (const Barrier& barrier : block.barriers) print.add(barrier.arrivals);
  for (const auto& [offset, barrier] : block.phase_barriers) {
    print.add(barrier.phase);
    print.add(barrier.pending);
    print.add(barrier.transactions);
  }
  return print.get();
}

}  // namespace

// Brent's search for a cycle: each sample is compared with the one at the last power of two.
bool has_come_round(const GridRun& run, ThreadBlock& block) {
  if (block.sample_changes != run.changes) {
    block.sample_changes = run.changes;
    block.samples = 0;
    return block.stuck = false;
  }
  if (block.stuck) return true;
  const uint64_t sample = fingerprint(block);
  if (block.samples > 0 && sample == block.sample) return block.stuck = true;
  if (std::has_single_bit(++block.samples)) {
    block.sample = sample;
    block.polled_since_sample = false;
  }
  return false;
}

void stop_deadlocked(ThreadBlock& block) {
  std::optional<Actor> first;
  std::optional<Actor> second;
  // Lanes that wait for their own warp are the likelier cause, so they come first.
  for (const Wait wait : {Wait::lanes, Wait::barrier}) {
    for (const Warp& warp : block.warps) {
      for (const Path& path : warp.paths) {
        if (path.wait != wait) continue;
        const Actor who = actor(warp, path);
        if (!first) first = who;
        if (!second && who.step != first->step) second = who;
      }
    }
  }
  GridRun& run = *block.warps.front().run;
  report(run, FaultKind::barrier_divergence, *first, second, [&] {
    const std::string start =
        fmt::format("deadlock: {} waits at {}", thread_text(run, *first), first->opcode);
    if (!second) return start + " for threads that never come";
    return fmt::format("{} while {} waits at {} ({})", start, thread_text(run, *second, false),
                       second->opcode, other_line_text(run, *second->step, *first->step));
  });
  throw Stop{Ending::hung};
}

void stop_looping(ThreadBlock& block, const std::string& cause) {
  Warp* looping = nullptr;
  const Path* chosen = nullptr;
  for (Warp& warp : block.warps) {
    for (const Path& path : warp.paths) {
      if (chosen == nullptr ||
          std::pair(path.wait, path.rank) < std::pair(chosen->wait, chosen->rank)) {
        looping = &warp;
        chosen = &path;
      }
    }
  }
  ensure(chosen != nullptr, "a block that is not over has a path");
  const Actor who = actor(*looping, *chosen);
  stop(*looping, first_lane(chosen->lanes), *who.step, FaultKind::timeout, Ending::hung,
       fmt::format("endless loop: {} {}", thread_text(*looping->run, who), cause));
}

}  // namespace assay::emulator
