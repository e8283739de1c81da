// Atomics. Lanes take their turns in order.
#include <cmath>

#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/memory.h"
#include "emulator/machine/access.h"
#include "emulator/shadow/arithmetic.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

enum Operation : uint32_t {
  add,
  increment,
  decrement,
  minimum,
  maximum,
  both,
  either,
  differing,
  exchange,
  compare_and_swap
};

float without_subnormal(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

uint64_t combine_floats(const Detail& detail, uint64_t old, uint64_t given, Space space) {
  if (detail.type == f64) return to_bits(from_bits<double>(old) + from_bits<double>(given));
  if (detail.type == f32) {
    const auto a = from_bits<float>(old);
    const auto b = from_bits<float>(given);
    // The units that add in global memory have no subnormals.
    return to_bits(canonical(space == Space::global
                                 ? without_subnormal(without_subnormal(a) + without_subnormal(b))
                                 : a + b));
  }
  const Format format = format_of(detail.type.kind);
  uint64_t result = 0;
  for (int shift = 0; shift < detail.type.bits; shift += 16) {
    const double a = value_of(old >> shift, format);
    const double b = value_of(given >> shift, format);
    const double value = detail.mode == add       ? a + b
                         : detail.mode == minimum ? std::fmin(a, b)
                                                  : std::fmax(a, b);
    result |= encode(value, format, RoundingMode::nearest) << shift;
  }
  return result;
}

uint64_t combine(const Detail& detail, uint64_t old, uint64_t given, uint64_t swapped,
                 Space space) {
  const PtxType type = detail.type;
  if (type.is_float() && detail.mode < exchange) return combine_floats(detail, old, given, space);
  const bool old_is_less =
      type.is_signed() ? sign_extend(old, type.bits) < sign_extend(given, type.bits) : old < given;
  switch (detail.mode) {
    case add: return old + given;
    case increment: return old >= given ? 0 : old + 1;
    case decrement: return old == 0 || old > given ? given : old - 1;
    case minimum: return old_is_less ? old : given;
    case maximum: return old_is_less ? given : old;
    case both: return old & given;
    case either: return old | given;
    case differing: return old ^ given;
    case exchange: return given;
    default: return old == given ? swapped : old;
  }
}

void update_shadows(Warp& warp, const DecodedInstruction& step, const Span& span, int lane,
                    uint64_t old) {
  const Detail& detail = *step.detail;
  const uint32_t bytes = detail.memory.bytes;
  const Shadow before = load_shadow(warp, step, *span.region, span.offset(lane), bytes);
  const Shadow given = shadow_of(warp, detail.in[1], lane);
  const uint64_t value = warp.get(detail.in[1], lane);
  Shadow after = before;
  after |= given;
  if (detail.mode == exchange) {
    after = given;
  } else if (detail.mode == both || detail.mode == either) {
    // Setting or clearing a bit defines it.
    const uint64_t flip = detail.mode == both ? ~uint64_t{0} : 0;
    after.bits &= ~(((value ^ flip) & ~given.bits) | ((old ^ flip) & ~before.bits));
  } else if (detail.mode == compare_and_swap && after.bits == 0) {
    if (old == value) after = shadow_of(warp, detail.in[2], lane);
  } else if (detail.mode != differing) {
    after = after.smeared();
  }
  store_shadow(warp, step, *span.region, span.offset(lane), bytes, after);
  set_shadow(warp, detail.out[0], lane, before);
}

/// Before memory takes `value` in the place of `old`.
void update_shadow_values(Warp& warp, const DecodedInstruction& step, const Span& span, int lane,
                          uint64_t old, uint64_t value) {
  const Detail& detail = *step.detail;
  const PtxType type = detail.type;
  const ShadowCells before = load_cells(*span.region, span.offset(lane), detail.memory.bytes);
  const uint64_t operand = warp.get(detail.in[1], lane);
  const ShadowCells given = cells_leaving(warp, detail.in[1], lane);
  ShadowCells after = detail.mode == exchange ? given : before;
  if (detail.mode == compare_and_swap && old == operand) {
    after = cells_leaving(warp, detail.in[2], lane);
  } else if (detail.mode == add && type.is_float()) {
    for (int shift = 0; shift < type.bits; shift += type.element_bits()) {
      ShadowSum sum;
      // A total that the host left at zero was cleared, and is no rounded result.
      const bool was_cleared =
          before[shift / 16].trust == Trust::opaque && value_in(old >> shift, type.kind) == 0;
      if (!was_cleared) sum.add(float_in(&before[shift / 16], old >> shift, type.kind));
      sum.add(float_in(&given[shift / 16], operand >> shift, type.kind));
      put_float(&after[shift / 16], value >> shift, type.kind,
                sum.rounded(warp, step, value_in(value >> shift, type.kind), type.kind));
    }
  } else if (detail.mode < exchange) {
    Trust trust = Trust::sure;
    for (int piece = 0; piece < cells_in(type.bits); ++piece)
      trust = std::max({trust, trust_as_bits(before[piece]), trust_as_bits(given[piece])});
    after.fill({.trust = trust});
  }
  store_cells(*span.region, span.offset(lane), detail.memory.bytes,
              through_address(warp, detail.in[0], lane, after));
  set_cells(warp, detail.out[0], lane, before);
}

void update_span(Warp& warp, const DecodedInstruction& step, const Span& span) {
  const Detail& detail = *step.detail;
  const uint32_t bytes = detail.memory.bytes;
  const bool orders = warp.run->code.orders_threads && warp.run->settings.check_races;
  admit_write(warp, step, span);
  const bool tracks =
      !all_defined(span) ||
      ((warp.doubtful(detail.in[1]) | warp.doubtful(detail.in[2])) & span.lanes()) != 0;
  if (!tracks) warp.define(detail.out[0], span.lanes());
  Mask unchanged = 0;
  for (const int lane : each(span.lanes())) {
    std::byte* const data = span.region->data + span.offset(lane);
    const uint64_t old = bytes == 4 ? load_bytes(data, 4) : load_bytes(data, bytes);
    const uint64_t value = combine(detail, old, warp.get(detail.in[1], lane),
                                   warp.get(detail.in[2], lane), span.region->space);
    if (tracks) update_shadows(warp, step, span, lane, old);
    if (warp.run->shadows != nullptr) update_shadow_values(warp, step, span, lane, old, value);
    if (value == old) unchanged |= bit(lane);
    std::memcpy(data, &value, bytes);
    warp.set(detail.out[0], lane, old);
    if (!orders || detail.out[0].low == sink_row) continue;
    receive(warp, lane, detail.memory, span);
    if (detail.memory.counts && value != old) draw_ticket(warp, lane, span);
  }
  note_write(warp, step, span, unchanged);
  for (const int lane : each(orders ? span.lanes() : 0))
    send(warp, lane, detail.memory, span, true);
  if (unchanged == span.lanes() && detail.out[0].low != sink_row)
    note_poll(warp, span.region->space);
}

void update(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for_each_span(warp, step, request_of(step, true), lanes,
                [&](const Span& span) { update_span(warp, step, span); });
}

void decode_atomic(Decoder& decoder) {
  const bool returns = decoder.opcode() == "atom";
  const bool names_order = decoder.has("relaxed") || decoder.has("release");
  MemoryTraits traits = read_traits(decoder);
  if (traits.strength == Strength::weak) traits.strength = Strength::device;
  const uint32_t operation =
      decoder.require({"add", "inc", "dec", "min", "max", "and", "or", "xor", "exch", "cas"});
  traits.counts = returns && !names_order && !traits.acquires && operation <= decrement;
  decoder.code().counts |= traits.counts;
  traits.compares = operation == compare_and_swap;
  const auto vector = decoder.choose({"v2", "v4", "v8"});
  const size_t count = vector ? 2 << *vector : 1;
  const PtxType type = decoder.type();
  if (type.is_half()) decoder.take("noftz");  // These never flush.
  decoder.supported_if(
      !decoder.has("async") &&
      (type.is_half() || (type.is_integer() && type.bits >= 16) ||
       ((type == f32 || type == f64) && (operation == add || operation >= exchange))));
  traits.bytes = type.bits / 8;

  const size_t first = returns ? 1 : 0;
  take_cache_policy(decoder, first + (traits.compares ? 3 : 2));
  Reference place = decoder.reference(first, traits.space);
  const std::vector<PtxTerm> values = decoder.elements(first + 1, count);
  const Operand swapped = traits.compares ? decoder.source(first + 2, type) : zero;
  std::vector<Operand> olds;
  for (const PtxTerm& value : values) {
    const Operand given = decoder.source(value, type);
    olds.push_back(returns ? decoder.temporary(type.bits) : sink.narrowed(type.bits));
    Detail& detail = emit_access(decoder, update, traits, place, {olds.back()}, {given, swapped});
    moves_shadows(detail).type = type;
    detail.mode = operation;
    place.offset += traits.bytes;
  }
  for (size_t index = 0; returns && index < count; ++index) {
    decoder.move(decoder.result(decoder.elements(0, count)[index], type), olds[index]);
  }
}

}  // namespace

void add_atomic_opcodes(Opcodes& table) { table["atom"] = table["red"] = decode_atomic; }

}  // namespace assay::emulator
