// Lanes take their turns in order.
#include "emulator/instructions/memory/atomic.h"

#include <cmath>

#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/bulk_copy.h"
#include "emulator/instructions/memory/memory.h"
#include "emulator/machine/access.h"
#include "emulator/shadow/arithmetic.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

AtomicOperation operation_of(const Detail& detail) {
  return static_cast<AtomicOperation>(detail.mode);
}

float without_subnormal(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

uint64_t combine_floats(AtomicOperation operation, PtxType type, uint64_t old, uint64_t given,
                        Space space) {
  if (type == f64) return to_bits(from_bits<double>(old) + from_bits<double>(given));
  if (type == f32) {
    const auto a = from_bits<float>(old);
    const auto b = from_bits<float>(given);
    // The units that add in global memory have no subnormals.
    return to_bits(canonical(space == Space::global
                                 ? without_subnormal(without_subnormal(a) + without_subnormal(b))
                                 : a + b));
  }
  const Format format = format_of(type.kind);
  uint64_t result = 0;
  for (int shift = 0; shift < type.bits; shift += 16) {
    const double a = value_of(old >> shift, format);
    const double b = value_of(given >> shift, format);
    const double value = operation == AtomicOperation::add       ? a + b
                         : operation == AtomicOperation::minimum ? std::fmin(a, b)
                                                                 : std::fmax(a, b);
    result |= encode(value, format, RoundingMode::nearest) << shift;
  }
  return result;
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
  if (operation_of(detail) == AtomicOperation::exchange) {
    after = given;
  } else if (operation_of(detail) == AtomicOperation::both ||
             operation_of(detail) == AtomicOperation::either) {
    // Setting or clearing a bit defines it.
    const uint64_t flip = operation_of(detail) == AtomicOperation::both ? ~uint64_t{0} : 0;
    after.bits &= ~(((value ^ flip) & ~given.bits) | ((old ^ flip) & ~before.bits));
  } else if (operation_of(detail) == AtomicOperation::compare_and_swap && after.bits == 0) {
    if (old == value) after = shadow_of(warp, detail.in[2], lane);
  } else if (operation_of(detail) != AtomicOperation::differing) {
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
  ShadowCells after = operation_of(detail) == AtomicOperation::exchange ? given : before;
  if (operation_of(detail) == AtomicOperation::compare_and_swap && old == operand) {
    after = cells_leaving(warp, detail.in[2], lane);
  } else if (operation_of(detail) == AtomicOperation::add && type.is_float()) {
    after = sum_of_cells(warp, step, type, {old, before}, {operand, given}, value);
  } else if (operation_of(detail) < AtomicOperation::exchange) {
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
    const uint64_t value =
        combine(operation_of(detail), detail.type, old, warp.get(detail.in[1], lane),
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
  if (!returns && decoder.take("async")) return decode_async_store(decoder);
  const bool names_order = decoder.has("relaxed") || decoder.has("release");
  MemoryTraits traits = read_traits(decoder);
  if (traits.strength == Strength::weak) traits.strength = Strength::device;
  const AtomicOperation operation = read_atomic_operation(decoder);
  traits.counts =
      returns && !names_order && !traits.acquires && operation <= AtomicOperation::decrement;
  decoder.code().counts |= traits.counts;
  traits.compares = operation == AtomicOperation::compare_and_swap;
  const auto vector = decoder.choose({"v2", "v4", "v8"});
  const size_t count = vector ? 2 << *vector : 1;
  const PtxType type = decoder.type();
  if (type.is_half()) decoder.take("noftz");  // These never flush.
  decoder.supported_if(
      (type.is_half() || (type.is_integer() && type.bits >= 16) ||
       ((type == f32 || type == f64) &&
        (operation == AtomicOperation::add || operation >= AtomicOperation::exchange))));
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
    moves_shadows(detail, Meaning::Operation::atomic).type = type;
    detail.mode = static_cast<uint32_t>(operation);
    place.offset += traits.bytes;
  }
  for (size_t index = 0; returns && index < count; ++index) {
    decoder.move(decoder.result(decoder.elements(0, count)[index], type), olds[index]);
  }
}

}  // namespace

uint64_t combine(AtomicOperation operation, PtxType type, uint64_t old, uint64_t given,
                 uint64_t swapped, Space space) {
  if (type.is_float() && operation < AtomicOperation::exchange)
    return combine_floats(operation, type, old, given, space);
  const bool old_is_less =
      type.is_signed() ? sign_extend(old, type.bits) < sign_extend(given, type.bits) : old < given;
  switch (operation) {
    case AtomicOperation::add: return old + given;
    case AtomicOperation::increment: return old >= given ? 0 : old + 1;
    case AtomicOperation::decrement: return old == 0 || old > given ? given : old - 1;
    case AtomicOperation::minimum: return old_is_less ? old : given;
    case AtomicOperation::maximum: return old_is_less ? given : old;
    case AtomicOperation::both: return old & given;
    case AtomicOperation::either: return old | given;
    case AtomicOperation::differing: return old ^ given;
    case AtomicOperation::exchange: return given;
    default: return old == given ? swapped : old;
  }
}

AtomicOperation read_atomic_operation(Decoder& decoder) {
  return static_cast<AtomicOperation>(
      decoder.require({"add", "inc", "dec", "min", "max", "and", "or", "xor", "exch", "cas"}));
}

ShadowCells sum_of_cells(const Warp& warp, const DecodedInstruction& step, PtxType type,
                         const ShadowedBits& before, const ShadowedBits& given, uint64_t value) {
  ShadowCells after;
  for (int shift = 0; shift < type.bits; shift += type.element_bits()) {
    const ShadowCell* const old = &before.cells[shift / 16];
    ShadowSum sum;
    // A total that the host left at zero was cleared, and is no rounded result.
    if (old->trust != Trust::opaque || value_in(before.bits >> shift, type.kind) != 0)
      sum.add(operand_in(*warp.run, old, before.bits >> shift, type.kind));
    sum.add(operand_in(*warp.run, &given.cells[shift / 16], given.bits >> shift, type.kind));
    put_float(&after[shift / 16], value >> shift, type.kind,
              sum.rounded(warp, step, value_in(value >> shift, type.kind), type.kind));
  }
  return after;
}

void add_atomic_opcodes(Opcodes& table) { table["atom"] = table["red"] = decode_atomic; }

}  // namespace assay::emulator
