#include "emulator/checks/unused_loads.h"

#include "emulator/machine/machine.h"

namespace assay::emulator {
namespace {

uint64_t thread_key(const Warp& warp, int lane) {
  return uint64_t{warp.block->serial} << 32 | (warp.first_thread + lane);
}

bool only_computes(const DecodedInstruction& step) {
  return step.flow == Flow::plain && step.detail->scalar != nullptr;
}

template <class Visit>
void each_result(const DecodedInstruction& step, Visit visit) {
  for (const Operand& result : step.detail->out) {
    if (result.low > sink_row) visit(result.low);
    if (result.wide() && result.high > sink_row) visit(result.high);
  }
}

/// Where the paths from a branch meet again, if they do nothing but arithmetic until then, as the
/// special cases of a logarithm do. Otherwise 0.
uint32_t end_of_pure_choice(const Code& code, uint32_t branch) {
  uint32_t end = branch + 1;
  for (uint32_t at = branch; at < end; ++at) {
    const DecodedInstruction& step = code.steps[at];
    if (step.flow == Flow::branch && step.detail->targets[0] > at) {
      end = std::max(end, step.detail->targets[0]);
    } else if (!only_computes(step)) {
      return 0;
    }
  }
  return end;
}

}  // namespace

void UnusedLoads::suspect(const Code& code, const DecodedInstruction& step) {
  const MemoryTraits& memory = step.detail->memory;
  if (memory.loads && memory.strength == Strength::weak && !bits_.contains(code.index(step)))
    pending_.try_emplace(code.index(step), uint64_t{1} << (bits_.size() + pending_.size()) % 64);
}

void UnusedLoads::start_following() {
  bits_.merge(pending_);
  pending_.clear();
  rows_.clear();
  choices_.clear();
  used_.clear();
  is_following_ = true;
}

uint64_t UnusedLoads::bit_of(const Warp& warp, const DecodedInstruction& step) const {
  const auto found = bits_.find(warp.run->code.index(step));
  return found == bits_.end() ? 0 : found->second;
}

void UnusedLoads::use(const Warp& warp, int lane, Sources sources) {
  if (sources.own != 0) used_[thread_key(warp, lane)] |= sources.own;
  for (const int other : each(sources.shuffled != 0 ? warp.all : 0))
    used_[thread_key(warp, other)] |= sources.shuffled;
}

void UnusedLoads::follow(const Warp& warp, const DecodedInstruction& step, Mask present,
                         Mask lanes) {
  const Detail& detail = *step.detail;
  std::vector<Sources>& rows = rows_[&warp];
  rows.resize(size_t{warp.run->code.rows} * warp.width);
  const auto at = [&](RegisterRow row, int lane) -> Sources& {
    return rows[size_t{row} * warp.width + lane];
  };
  const Code& code = warp.run->code;
  const uint32_t here = code.index(step);
  const bool computes = only_computes(step);
  // Such a guard decides only what some registers hold, whether or not they are then written.
  const uint32_t guarded_end =
      computes || step.flow == Flow::branch ? end_of_pure_choice(code, here) : 0;
  std::vector<Choice>& choices = choices_[&warp];
  choices.resize(warp.width);
  const bool shuffles = step.flow == Flow::members && lanes == warp.live &&
                        (detail.opcode.starts_with("shfl") || detail.opcode.starts_with("redux") ||
                         detail.opcode.starts_with("vote"));
  // Arguments and results travel by a way of their own.
  const bool hands_over = step.flow == Flow::call || (step.flow == Flow::leave && warp.call);
  Sources shared;
  for (const int lane : each(shuffles ? lanes : 0)) {
    const Sources given = at(detail.in[0].low, lane);
    shared.shuffled |= given.own | given.shuffled;
  }
  const uint64_t loaded = detail.memory.loads ? bit_of(warp, step) : 0;
  for (const int lane : each(present)) {
    Choice& choice = choices[lane];
    if (here >= choice.end) choice = {};
    const Sources guard = at(step.guard, lane);
    if (guarded_end == 0) {
      use(warp, lane, guard);
    } else if (guard.own != 0 || guard.shuffled != 0) {
      choice.sources |= guard;
      choice.end = std::max(choice.end, guarded_end);
      for (uint32_t inside = here; inside < guarded_end; ++inside)
        each_result(code.steps[inside], [&](RegisterRow row) { at(row, lane) |= guard; });
    }
    if (!has(lanes, lane)) continue;
    Sources in = computes ? choice.sources : Sources{};
    for (size_t index = shuffles ? 1 : 0; index < detail.in.size(); ++index) {
      in |= at(detail.in[index].low, lane);
      in |= at(detail.in[index].high, lane);
    }
    for (RegisterRow row = 0; hands_over && row < warp.run->code.rows; ++row) in |= at(row, lane);
    if (!computes) use(warp, lane, in);
    const Sources out = computes ? in : Sources{loaded, shared.shuffled};
    each_result(step, [&](RegisterRow row) { at(row, lane) = out; });
  }
}

Mask UnusedLoads::unused_among(const Warp& warp, const DecodedInstruction& step, Mask lanes) const {
  const uint64_t loaded = bit_of(warp, step);
  Mask unused = 0;
  for (const int lane : each(loaded != 0 ? lanes : 0)) {
    const auto found = used_.find(thread_key(warp, lane));
    if (found == used_.end() || (found->second & loaded) == 0) unused |= bit(lane);
  }
  return unused;
}

}  // namespace assay::emulator
