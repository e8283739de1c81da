// Steps that lanes take together, such as shuffles. Since Volta, lanes may come to them at
// different times, and even at different places in the code.
#include "emulator/checks/findings.h"
#include "emulator/checks/undefined.h"
#include "emulator/machine/observation.h"

namespace assay::emulator {
namespace {

const DecodedInstruction& step_of(const Warp& warp, const Path& path) {
  return warp.run->code.steps[path.at];
}

bool can_meet(const DecodedInstruction& left, const DecodedInstruction& right) {
  return &left == &right ||
         (left.flow == Flow::members && left.run == right.run &&
          left.detail->mode == right.detail->mode && left.detail->type == right.detail->type);
}

void check_aligned(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (warp.width != run_lanes) {
    stop_lacking(*warp.run, step,
                 fmt::format("{} in warps of {}", step.detail->opcode, warp.width));
  }
  if (lanes == warp.all) return;
  const int absent = first_lane(~lanes);
  stop(warp, first_lane(lanes), step, FaultKind::barrier_divergence, Ending::hung,
       fmt::format("{} needs a whole warp, but {} runs it without lane {}", step.detail->opcode,
                   thread_text(*warp.run, actor(warp, first_lane(lanes), step)), absent));
}

/// The lanes that wait for what `first` does, if none of them is missing.
Mask ready_with(const Warp& warp, const DecodedInstruction& step, int first) {
  const Mask wanted = step.flow == Flow::aligned ? warp.all : members_of(warp, step, first);
  Mask arrived = 0;
  for (const Path& path : warp.paths) {
    if (path.wait != Wait::lanes || !can_meet(step, step_of(warp, path))) continue;
    for (const int lane : each(path.lanes)) {
      if (step.flow == Flow::aligned || members_of(warp, step_of(warp, path), lane) == wanted) {
        arrived |= bit(lane);
      }
    }
  }
  return (wanted & warp.live & ~arrived) == 0 ? arrived : 0;
}

/// Runs a copy of the step on rows into which each path has put its own operands.
void run_apart(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  Detail detail = *step.detail;
  RegisterRow next = first_reconvergence_row;
  for (std::vector<Operand>* operands : {&detail.in, &detail.out}) {
    for (Operand& operand : *operands) {
      operand = {next, operand.wide() ? next + 1 : zero_row, operand.bits};
      next += 2;
    }
  }
  ensure(next <= reserved_rows, "a meeting's operands fit in its rows");
  const auto for_each_party = [&](const auto& action) {
    for (const Path& path : warp.paths) {
      if ((path.lanes & lanes) != 0) action(*step_of(warp, path).detail, path.lanes & lanes);
    }
  };
  for_each_party([&](const Detail& own, Mask party) {
    for (size_t index = 0; index < own.in.size(); ++index) {
      copy_lanes(warp, detail.in[index], own.in[index], party);
    }
  });
  // The step keeps its place in the code, by which findings know it.
  std::swap(*step.detail, detail);
  run_step(warp, step, lanes, warp.run->is_observed());
  std::swap(*step.detail, detail);
  for_each_party([&](const Detail& own, Mask party) {
    for (size_t index = 0; index < own.out.size(); ++index) {
      copy_lanes(warp, own.out[index], detail.out[index], party);
    }
  });
}

void release(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (step.flow == Flow::aligned) check_aligned(warp, step, lanes);
  if (std::all_of(warp.paths.begin(), warp.paths.end(), [&](const Path& path) {
        return (path.lanes & lanes) == 0 || &step_of(warp, path) == &step;
      })) {
    run_step(warp, step, lanes, warp.run->is_observed());
  } else {
    run_apart(warp, step, lanes);
  }
  for (size_t index = 0, count = warp.paths.size(); index < count; ++index) {
    const Path path = warp.paths[index];
    warp.paths[index].lanes &= ~lanes;
    park(warp, path, path.lanes & lanes, path.at + 1);
  }
  std::erase_if(warp.paths, [](const Path& path) { return path.lanes == 0; });
}

bool release_one(Warp& warp) {
  for (const Path& path : warp.paths) {
    if (path.wait != Wait::lanes) continue;
    const DecodedInstruction& step = step_of(warp, path);
    Mask tried = 0;
    for (const int lane : each(path.lanes)) {
      const Mask members = step.flow == Flow::aligned ? warp.all : members_of(warp, step, lane);
      if (members == tried && members != 0) continue;
      tried = members;
      if (const Mask ready = ready_with(warp, step, lane); ready != 0) {
        release(warp, step, ready);
        return true;
      }
    }
  }
  return false;
}

}  // namespace

Mask members_of(const Warp& warp, const DecodedInstruction& step, int lane) {
  const Operand& operand = step.detail->in.back();
  const Mask members = warp.get(operand, lane);
  // In a warp of 64, a 32-bit mask stands for both halves.
  return (operand.wide() ? members : members | members << 32) & warp.all;
}

bool all_present(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const bool lockstep = warp.run->settings.lockstep;
  if (step.flow == Flow::aligned) {
    if (lanes != warp.live && !lockstep) return false;
    check_aligned(warp, step, lanes);
    return true;
  }
  require_defined(warp, step, step.detail->in.back(), lanes, "a mask of lanes");
  const Operand& masks = step.detail->in.back();
  if (lanes == warp.all && !masks.wide()) {
    const uint32_t* const words = warp.row(masks.low);
    uint32_t common = ~0U;
    for (int lane = 0; lane < run_lanes; ++lane)
      common &= words[lane] & words[warp.width - 1 - lane];
    if (common == ~0U) return true;
  }
  Mask wanted = 0;
  for (const int lane : each(lanes)) {
    const Mask members = members_of(warp, step, lane);
    wanted |= members;
    if (has(members, lane)) continue;
    const Actor who = actor(warp, lane, step);
    report(*warp.run, FaultKind::barrier_divergence, who, std::nullopt, [&] {
      return fmt::format("{} runs {} with the mask {:#010x}, which leaves out its own lane",
                         thread_text(*warp.run, who), step.detail->opcode, warp.get(masks, lane));
    });
  }
  return lockstep || (wanted & warp.live & ~lanes) == 0;
}

void release_lanes(Warp& warp) {
  while (release_one(warp)) {
  }
}

}  // namespace assay::emulator
