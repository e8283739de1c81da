#include "emulator/checks/unused_loads.h"

#include "emulator/machine/machine.h"

namespace assay::emulator {
namespace {

uint64_t thread_key(const Warp& warp, int lane) {
  return uint64_t{warp.block->serial} << 32 | (warp.first_thread + lane);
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
  const bool computes = step.flow == Flow::plain && detail.scalar != nullptr;
  const bool shuffles = step.flow == Flow::members && lanes == warp.live &&
                        detail.opcode.starts_with("shfl");
  // Arguments and results travel by a way of their own.
  const bool hands_over = step.flow == Flow::call || (step.flow == Flow::leave && warp.call);
  Sources shared;
  for (const int lane : each(shuffles ? lanes : 0)) {
    const Sources given = at(detail.in[0].low, lane);
    shared.shuffled |= given.own | given.shuffled;
  }
  const uint64_t loaded = detail.memory.loads ? bit_of(warp, step) : 0;
  for (const int lane : each(present)) {
    use(warp, lane, at(step.guard, lane));
    if (!has(lanes, lane)) continue;
    Sources in;
    for (size_t index = shuffles ? 1 : 0; index < detail.in.size(); ++index) {
      in |= at(detail.in[index].low, lane);
      in |= at(detail.in[index].high, lane);
    }
    for (RegisterRow row = 0; hands_over && row < warp.run->code.rows; ++row) in |= at(row, lane);
    if (!computes) use(warp, lane, in);
    const Sources out = computes ? in : Sources{loaded, shared.shuffled};
    for (const Operand& result : detail.out) {
      if (result.low > sink_row) at(result.low, lane) = out;
      if (result.wide() && result.high > sink_row) at(result.high, lane) = out;
    }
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
