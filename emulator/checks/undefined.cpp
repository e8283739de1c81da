#include "emulator/checks/undefined.h"

#include "emulator/checks/findings.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

constexpr uint64_t everything = ~uint64_t{0};

Shadow row_shadow(const Warp& warp, RegisterRow row, int lane, int bits) {
  if (!has(warp.undefined[row], lane)) return {};
  const Taint& taint = warp.taints[row];
  const uint64_t undefined =
      (has(taint.partial, lane) ? warp.shadow[size_t{row} * warp.width + lane] : ~0U) &
      low_bits(bits);
  return undefined == 0 ? Shadow{} : Shadow{undefined, has(taint.computed, lane), taint.origin};
}

void set_row_shadow(Warp& warp, RegisterRow row, int lane, uint32_t bits, const Shadow& shadow) {
  const auto put = [lane](Mask& mask, bool value) {
    mask = (mask & ~bit(lane)) | (value ? bit(lane) : 0);
  };
  put(warp.undefined[row], bits != 0);
  if (bits == 0) return;
  Taint& taint = warp.taints[row];
  put(taint.partial, bits != ~0U);
  put(taint.computed, shadow.computed);
  taint.origin = shadow.origin;
  if (bits == ~0U) return;
  warp.shadow.resize(size_t{warp.run->code.rows} * warp.width);
  warp.shadow[size_t{row} * warp.width + lane] = bits;
}

uint64_t upward(uint64_t bits) { return bits | -bits; }

/// The undefined bits of a product, given those of one factor and all of the other.
uint64_t times(uint64_t undefined, uint64_t other, uint64_t other_undefined) {
  const uint64_t possible = other | other_undefined;
  return possible == 0 ? 0 : upward(undefined) << std::countr_zero(possible);
}

/// A bit is undefined if some choice of the undefined inputs changes it.
uint64_t through_table(const Detail& detail, const Inputs& value, const Inputs& undefined) {
  const uint64_t actual = detail.scalar(detail, value);
  uint64_t changed = 0;
  for (int flips = 1; flips < 8; ++flips) {
    const auto flipped = [&](int which, uint64_t bits) { return has(flips, which) ? bits : 0; };
    changed |= actual ^ detail.scalar(detail, {value.a ^ flipped(0, undefined.a),
                                               value.b ^ flipped(1, undefined.b),
                                               value.c ^ flipped(2, undefined.c), value.d});
  }
  return changed;
}

uint64_t spread(const Detail& detail, const Inputs& value, const Inputs& undefined) {
  const auto [a, b, c, d] = undefined;
  switch (detail.spread) {
    case Propagation::whole: break;
    case Propagation::bitwise: return a | b | c;
    case Propagation::moved:
      return (b | c | d) != 0 ? everything : detail.scalar(detail, {a, value.b, value.c, value.d});
    case Propagation::merged:
      return (c | d) != 0 ? everything : detail.scalar(detail, {a, b, value.c, value.d});
    case Propagation::both: return (a & b) | (a & value.b) | (b & value.a);
    case Propagation::either: return (a & b) | (a & ~value.b) | (b & ~value.a);
    case Propagation::table: return through_table(detail, value, undefined);
    case Propagation::selected: return c != 0 ? a | b | (value.a ^ value.b) : value.c != 0 ? a : b;
    case Propagation::carried: return upward(a | b | c);
    case Propagation::product: return times(a, value.b, b) | times(b, value.a, a) | upward(c);
    case Propagation::equality: return ((value.a ^ value.b) & ~(a | b)) != 0 ? 0 : everything;
  }
  return everything;
}

bool computes(Propagation spread) {
  return spread == Propagation::whole || spread == Propagation::carried ||
         spread == Propagation::product || spread == Propagation::equality;
}

}  // namespace

Shadow shadow_of(const Warp& warp, const Operand& operand, int lane) {
  Shadow shadow = row_shadow(warp, operand.low, lane, operand.bits);
  if (operand.wide()) {
    Shadow upper = row_shadow(warp, operand.high, lane, 32);
    upper.bits <<= 32;
    shadow |= upper;
  }
  return shadow;
}

void set_shadow(Warp& warp, const Operand& operand, int lane, const Shadow& shadow) {
  const uint64_t used = low_bits(operand.bits);
  const uint64_t bits = (shadow.bits & used) == used ? everything : shadow.bits & used;
  set_row_shadow(warp, operand.low, lane, static_cast<uint32_t>(bits), shadow);
  if (operand.wide()) set_row_shadow(warp, operand.high, lane, bits >> 32, shadow);
}

Mask undefined_lanes(const Warp& warp, const Operand& operand, Mask lanes) {
  Mask found = 0;
  for (const int lane : each(warp.doubtful(operand) & lanes)) {
    if (shadow_of(warp, operand, lane).bits != 0) found |= bit(lane);
  }
  return found;
}

void spread_undefined(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  Mask doubtful = 0;
  for (const Operand& in : detail.in) doubtful |= warp.doubtful(in);
  for (const int lane : each(doubtful & lanes)) {
    std::array<uint64_t, 4> value{};
    std::array<uint64_t, 4> undefined{};
    Shadow shadow;
    for (size_t index = 0; index < detail.in.size(); ++index) {
      const Shadow part = shadow_of(warp, detail.in[index], lane);
      value[index] = warp.get(detail.in[index], lane);
      undefined[index] = part.bits;
      shadow |= part;
    }
    if (shadow.bits != 0) {
      shadow.bits = spread(detail, {value[0], value[1], value[2], value[3]},
                           {undefined[0], undefined[1], undefined[2], undefined[3]});
      shadow.computed |= computes(detail.spread);
    }
    set_shadow(warp, detail.out[0], lane, shadow);
  }
  warp.define(detail.out[0], lanes & ~doubtful);
}

void copy_lanes(Warp& warp, const Operand& to, const Operand& from, Mask lanes) {
  for (const int lane : each(lanes)) {
    set_shadow(warp, to, lane, shadow_of(warp, from, lane));
    warp.set(to, lane, warp.get(from, lane));
    if (warp.run->shadows != nullptr) set_cells(warp, to, lane, cells_of(warp, from, lane));
  }
}

void report_undefined(Warp& warp, const DecodedInstruction& step, const Operand& operand,
                      Mask lanes, std::string_view use) {
  GridRun& run = *warp.run;
  lanes = undefined_lanes(warp, operand, lanes);
  if (lanes == 0 || !run.settings.check_initialization) return;
  const Actor who = actor(warp, first_lane(lanes), step);
  if (is_waived(run, FaultKind::uninitialized_read, who)) return;
  report(run, FaultKind::uninitialized_read, who, std::nullopt, [&] {
    const uint32_t origin = shadow_of(warp, operand, first_lane(lanes)).origin;
    return fmt::format("an uninitialised value decides {} in {} (it {})", use,
                       thread_text(run, who), origin_text(run, origin, *who.step));
  });
}

}  // namespace assay::emulator
