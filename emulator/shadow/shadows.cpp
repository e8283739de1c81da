#include "emulator/shadow/shadows.h"

#include <algorithm>
#include <cmath>

#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

Mask marked_lanes(const Warp& warp, const std::vector<Operand>& operands) {
  Mask marked = 0;
  for (const Operand& each : operands) marked |= warp.marked[each.low] | warp.marked[each.high];
  return marked;
}

/// For a vote, a system call or the like: any result may depend on any lane's operands.
void run_collective(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  Trust trust = (warp.astray & lanes) != 0 ? Trust::lost : Trust::sure;
  for (const Operand& in : detail.in) {
    for (const int lane : each(marked_lanes(warp, {in}) & lanes))
      trust = std::max(trust, trust_as_bits(warp, in, lane));
  }
  step.run(warp, step, lanes);
  for (const Operand& out : detail.out) {
    for (const int lane : each(lanes)) set_plain(warp, out, lane, trust);
  }
}

}  // namespace

std::string place_of(const Warp& warp, const DecodedInstruction& step) {
  const GridRun& run = *warp.run;
  return line_text(site_of(run.program, run.code, *blamed(run.code, step, warp.call).detail));
}

uint64_t ShadowValues::loss(const Warp& warp, const DecodedInstruction& step,
                            PrecisionLoss::Way way, Kind type) {
  const auto [entry, is_new] = bits_.try_emplace({step.detail, way, type}, 0);
  if (!is_new) return entry->second;
  const PrecisionLoss made{way, type, place_of(warp, step)};
  const auto number = static_cast<int>(std::ranges::find(losses_, made) - losses_.begin());
  if (number == 64) return 0;
  if (number == std::ssize(losses_)) losses_.push_back(made);
  return entry->second = bit(number);
}

double ShadowValues::constant(const Warp& warp, const DecodedInstruction& step, size_t operand,
                              double value) {
  if (!std::isnormal(value)) return value;
  const auto [entry, is_new] = operands_.try_emplace(&step.detail->in[operand]);
  Seen& seen = entry->second;
  if (is_new) seen = {{value, place_of(warp, step)}, operands_.size()};
  seen.varies = seen.varies || value != seen.first.value;
  return std::abs(value) == settings_.nudged ? value * (1 + settings_.nudge) : value;
}

std::vector<KernelConstant> ShadowValues::constants() const {
  std::map<size_t, KernelConstant> ordered;
  for (const auto& [operand, seen] : operands_) {
    if (!seen.varies) ordered[seen.order] = {std::abs(seen.first.value), seen.first.place};
  }
  std::vector<KernelConstant> found;
  for (const auto& [order, each] : ordered) {
    if (std::ranges::find(found, each.value, &KernelConstant::value) == found.end())
      found.push_back(each);
  }
  return found;
}

void follow_guard(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for (const int lane : each(warp.marked[step.guard] & lanes)) {
    if (is_in_doubt(trust_as_bits(warp, {step.guard, zero_row, 1}, lane))) warp.astray |= bit(lane);
  }
}

void run_shadowed(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  using enum Meaning::Operation;
  const Detail& detail = *step.detail;
  const Meaning& meaning = detail.meaning;
  if (meaning.moves_its_cells()) return step.run(warp, step, lanes);
  if (detail.scalar == nullptr) return run_collective(warp, step, lanes);
  const Operand& out = detail.out[0];
  const bool is_of_bits = meaning.operation <= compare_integers;
  const Mask followed = is_of_bits ? lanes & marked_lanes(warp, detail.in) : lanes;
  // The result may take an operand's place.
  std::array<Inputs, widest_warp> inputs;
  for (const int lane : each(followed)) {
    const auto at = [&](size_t index) {
      return index < detail.in.size() ? warp.get(detail.in[index], lane) : 0;
    };
    inputs[lane] = {at(0), at(1), at(2), at(3)};
  }
  step.run(warp, step, lanes);
  warp.marked[out.low] &= ~(lanes & ~followed);
  warp.marked[out.high] &= ~(lanes & ~followed);
  for (const int lane : each(followed)) {
    if (is_of_bits) {
      move_cells(warp, step, lane, inputs[lane]);
    } else {
      set_float(warp, out, lane, meaning.to, float_result(warp, step, lane, inputs[lane]));
    }
  }
}

}  // namespace assay::emulator
