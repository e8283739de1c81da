// The interpreter's loop, and the choice of which path of a warp runs next.
#include "emulator/checks/findings.h"
#include "emulator/checks/undefined.h"
#include "emulator/machine/observation.h"
#include "emulator/shadow/shadows.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

/// Backward branches in one turn of a warp.
constexpr uint32_t turn_length = 4096;
/// Turns cut short by polling, before a path lets the other paths of its warp go first.
constexpr uint32_t patience = 64;

uint32_t depth_of(const Path& path) { return path.call ? path.call->depth : 0; }

bool goes_before(const Path& left, const Path& right) {
  return std::tuple(left.deferred, depth_of(right), left.rank) <
         std::tuple(right.deferred, depth_of(left), right.rank);
}

/// Takes out the path to run next, joined with all that are at its step.
std::optional<Path> take_path(Warp& warp) {
  std::vector<Path>& paths = warp.paths;
  if (paths.size() == 1 && paths.back().wait == Wait::nothing) {
    std::optional<Path> only = std::move(paths.back());
    paths.clear();
    only->deferred = false;
    return only;
  }
  auto best = paths.end();
  for (auto path = paths.begin(); path != paths.end(); ++path) {
    if (path->wait == Wait::nothing && (best == paths.end() || goes_before(*path, *best))) {
      best = path;
    }
  }
  if (best == paths.end()) return std::nullopt;
  Path taken = std::move(*best);
  paths.erase(best);
  std::erase_if(paths, [&](const Path& other) {
    const bool joins =
        other.wait == Wait::nothing && other.at == taken.at && other.call == taken.call;
    if (joins) taken.lanes |= other.lanes;
    return joins;
  });
  if (taken.deferred) {
    for (Path& other : paths) other.deferred = false;
  }
  taken.deferred = false;
  return taken;
}

Mask undefined_guard(Warp& warp, const DecodedInstruction& step, Mask lanes, Mask passing) {
  const Operand guard{step.guard, zero_row, 1};
  if (step.flow != Flow::plain || step.detail->scalar == nullptr) {
    report_undefined(warp, step, guard, lanes, "a branch");
    return passing;
  }
  // Guarded arithmetic is a selection, whose result is undefined but does no harm yet.
  const Mask undefined = undefined_lanes(warp, guard, lanes);
  for (const int lane : each(undefined)) {
    set_shadow(warp, step.detail->out[0], lane, shadow_of(warp, guard, lane).smeared());
  }
  return passing & ~undefined;
}

Mask forking_lanes(const Warp& warp, const DecodedInstruction& step, Mask lanes) {
  return varying_lanes(warp, {step.guard, zero_row, 1}, lanes);
}

/// Gives the lanes that are left to test the guard.
[[gnu::noinline]] Mask observe_guard(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (warp.run->symbols == nullptr) {
    follow_guard(warp, step, lanes);
    return lanes;
  }
  const Mask forking = forking_lanes(warp, step, lanes);
  if (forking != 0 && step.flow == Flow::plain)
    explore(warp, {}, warp.run->code.index(step), forking);
  return lanes & ~forking;
}

inline Mask passing_lanes(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (warp.run->shadows != nullptr) [[unlikely]]
    lanes = observe_guard(warp, step, lanes);
  const Mask set = true_lanes(warp.row(step.guard), warp.width);
  const Mask passing = lanes & (step.negated ? ~set : set);
  if ((warp.undefined[step.guard] & lanes) != 0) return undefined_guard(warp, step, lanes, passing);
  return passing;
}

class Turn {
 public:
  explicit Turn(Warp& warp) : warp_(warp), code_(warp.run->code) { warp.polled = false; }
  ~Turn() { warp_.run->loops += loops_; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  [[nodiscard]] bool over() const { return over_; }

  /// Runs the path until it parts, waits, or could meet another.
  void run(Path& path) {
    warp_.call = path.call.get();
    warp_.frame_end = path.call ? path.call->frame_end : code_.routines[0].frame_bytes;
    const bool alone = std::none_of(warp_.paths.begin(), warp_.paths.end(),
                                    [](const Path& other) { return other.wait == Wait::nothing; });
    const DecodedInstruction* const steps = code_.steps.data();
    uint64_t* const executions = warp_.run->executions.data();
    const Mask present = path.lanes;
    Warp& warp = warp_;
    const bool follows_loads = warp.run->unused_loads.is_following();
    const bool is_observed = warp.run->is_observed();
    for (const DecodedInstruction* step = steps + path.at;;) {
      ++executions[step - steps];
      const Mask lanes = step->guard == zero_row ? present : passing_lanes(warp, *step, present);
      if (follows_loads) [[unlikely]]
        warp.run->unused_loads.follow(warp, *step, present, lanes);
      if (step->flow == Flow::plain) [[likely]] {
        if (lanes != 0) run_step(warp, *step, lanes, is_observed);
      } else if (is_observed && warp.run->symbols != nullptr && forks(path, *step, lanes)) {
        return;
      } else if (lanes != 0) {
        path.at = step - steps;
        if (step->flow == Flow::branch && lanes == present && alone) {
          const uint32_t target = step->detail->targets[0];
          if (!may_loop(path.at, target) || !ends_turn()) {
            step = steps + target;
            continue;
          }
          return jump(path, lanes, target);
        }
        if (step->flow > Flow::aligned || !all_present(warp, *step, lanes)) {
          if (lanes != present) jump(path, present & ~lanes, path.at + 1);
          return divert(path, *step, lanes);
        }
        run_step(warp, *step, lanes, is_observed);
      }
      ++step;
      if (!alone && step->joins) {
        path.at = step - steps - 1;
        return jump(path, present, path.at + 1);
      }
    }
  }

 private:
  /// In a symbolic run, before a step that is not plain. If so, the path's lanes have been parked.
  [[gnu::noinline]] bool forks(const Path& path, const DecodedInstruction& step, Mask passing) {
    require_constant_operands(warp_, step, step.flow <= Flow::aligned ? 0 : passing);
    const Mask forking = forking_lanes(warp_, step, path.lanes);
    if (forking == 0) return false;
    park(warp_, path, path.lanes & ~forking, code_.index(step));
    explore(warp_, path, code_.index(step), forking);
    over_ = ++loops_ >= turn_length;
    return true;
  }

  [[nodiscard]] bool goes_back(uint32_t from, uint32_t to) const {
    return code_.ranks[to].forward <= code_.ranks[from].forward;
  }

  /// A loop may fall through into its head, but it has a branch that goes back in the text.
  [[nodiscard]] bool may_loop(uint32_t from, uint32_t to) const {
    return to <= from || goes_back(from, to);
  }

  bool ends_turn() { return over_ = ++loops_ >= turn_length || warp_.polled; }

  void jump(const Path& path, Mask lanes, uint32_t target) {
    park(warp_, path, lanes, target);
    if (!may_loop(path.at, target)) return;
    Path& parked = warp_.paths.back();
    if (goes_back(path.at, target)) parked.rank = code_.ranks[target].again;
    if (!over_ && !ends_turn()) return;
    // Lanes that spin must not starve the lane that they wait for, unless the hardware would.
    warp_.turns = warp_.polled ? (warp_.turns + 1) % patience : 0;
    parked.deferred = warp_.turns == 0 && !warp_.run->settings.lockstep;
  }

  void jump_by_index(const Path& path, const DecodedInstruction& step, Mask lanes) {
    const Detail& detail = *step.detail;
    require_defined(warp_, step, detail.in[0], lanes, "a branch");
    for (const int lane : each(lanes)) {
      const uint64_t index = warp_.get(detail.in[0], lane);
      if (index >= detail.targets.size()) {
        stop(warp_, lane, step, FaultKind::crash, Ending::trap,
             fmt::format("{} branches to target {} of {}",
                         thread_text(*warp_.run, actor(warp_, lane, step)), index,
                         detail.targets.size()));
      }
      jump(path, bit(lane), detail.targets[index]);
    }
  }

  void divert(const Path& path, const DecodedInstruction& step, Mask lanes) {
    switch (step.flow) {
      case Flow::plain:
      case Flow::members:
      case Flow::aligned:
        park(warp_, path, lanes, path.at);
        warp_.paths.back().wait = Wait::lanes;
        return release_lanes(warp_);
      case Flow::barrier: return arrive_at_barrier(warp_, path, lanes);
      case Flow::blocking:
        if (!step.detail->is_ready(warp_, step, lanes)) {
          park(warp_, path, lanes, path.at);
          warp_.paths.back().wait = Wait::condition;
          return;
        }
        run_step(warp_, step, lanes, warp_.run->is_observed());
        return jump(path, lanes, path.at + 1);
      case Flow::branch: return jump(path, lanes, step.detail->targets[0]);
      case Flow::indexed_branch: return jump_by_index(path, step, lanes);
      case Flow::call:
        // Recursion can be as endless as a loop.
        over_ = ++loops_ >= turn_length;
        return call(warp_, path, lanes);
      case Flow::leave: return leave(warp_, path, lanes);
      case Flow::exit: return exit_lanes(warp_, lanes);
    }
  }

  Warp& warp_;
  const Code& code_;
  uint32_t loops_ = 0;
  bool over_ = false;
};

}  // namespace

void park(Warp& warp, const Path& path, Mask lanes, uint32_t at) {
  if (lanes != 0) warp.paths.push_back({at, warp.run->code.ranks[at].forward, lanes, path.call});
}

bool run_warp(Warp& warp) {
  Turn turn(warp);
  bool moved = false;
  for (Path& path : warp.paths) {
    if (path.wait != Wait::condition) continue;
    const DecodedInstruction& step = warp.run->code.steps[path.at];
    if (step.detail->is_ready(warp, step, path.lanes)) path.wait = Wait::nothing;
  }
  while (!turn.over()) {
    std::optional<Path> path = take_path(warp);
    if (!path) break;
    turn.run(*path);
    moved = true;
  }
  warp.call = nullptr;
  return moved;
}

}  // namespace assay::emulator
