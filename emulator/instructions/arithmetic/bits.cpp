// Logic, shifts, bit fields and permutations.
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

template <class Word>
Word shifted_left(Word a, uint32_t count) {
  return count < 8 * sizeof(Word) ? a << (count & (8 * sizeof(Word) - 1)) : 0;
}
template <class Word>
Word shifted_with_sign(Word a, uint32_t count) {
  return a >> (count < 8 * sizeof(Word) ? count : 8 * sizeof(Word) - 1);
}
uint64_t long_shifted_right(uint64_t a, uint32_t count) {
  return count < 64 ? a >> (count & 63) : 0;
}

uint32_t permuted(uint32_t a, uint32_t b, uint32_t selectors) {
  const auto byte = [&](int index) {
    const uint32_t selector = selectors >> 4 * index;
    const uint32_t chosen = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 0xff;
    return ((selector & 8) != 0 ? (chosen >> 7) * 0xff : chosen) << 8 * index;
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

uint64_t looked_up(const Detail& /*detail*/, Inputs in) {
  uint64_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if (!has(in.d, row)) continue;
    result |=
        (has(row, 2) ? in.a : ~in.a) & (has(row, 1) ? in.b : ~in.b) & (has(row, 0) ? in.c : ~in.c);
  }
  return result;
}

uint64_t extracted(const Detail& detail, Inputs in) {
  const int bits = detail.type.bits;
  const int position = static_cast<int>(in.b & 0xff);
  const int length = static_cast<int>(in.c & 0xff);
  const int inside = std::clamp(bits - position, 0, length);
  const uint64_t field = inside == 0 ? 0 : in.a >> position & low_bits(inside);
  const bool negative =
      detail.type.is_signed() && length > 0 && has(in.a, std::min(position + length, bits) - 1);
  return negative ? field | ~low_bits(inside) : field;
}

uint64_t inserted(const Detail& /*detail*/, Inputs in) {
  const int position = static_cast<int>(in.c & 0xff);
  if (position >= 64) return in.b;
  const uint64_t field = low_bits(static_cast<int>(in.d & 0xff)) << position;
  return (in.b & ~field) | (in.a << position & field);
}

uint64_t top_bit(const Detail& detail, Inputs in) {
  const int bits = detail.type.bits;
  const bool negative = detail.type.is_signed() && has(in.a, bits - 1);
  const auto width = static_cast<int>(std::bit_width(negative ? ~in.a & low_bits(bits) : in.a));
  return width == 0 ? ~0U : detail.mode != 0 ? bits - width : width - 1;
}

uint64_t nth_set_bit(const Detail& /*detail*/, Inputs in) {
  const int64_t offset = sign_extend(in.c, 32);
  if (offset == 0) return in.b < 32 && has(in.a, static_cast<int>(in.b)) ? in.b : ~0U;
  int64_t left = std::abs(offset);
  for (uint64_t position = in.b; position<32; position += offset> 0 ? 1 : -1) {
    if (has(in.a, static_cast<int>(position)) && --left == 0) return position;
  }
  return ~0U;
}

uint64_t reversed(const Detail& detail, Inputs in) {
  uint64_t result = 0;
  for (const int position : each(in.a)) result |= bit(detail.type.bits - 1 - position);
  return result;
}

/// A count of bits under .clamp or .wrap, which the lowest bit of the mode tells apart.
int limited(const Detail& detail, uint64_t count) {
  return static_cast<int>(has(detail.mode, 0) ? count & 31 : std::min<uint64_t>(count, 32));
}

uint64_t funnelled(const Detail& detail, Inputs in) {
  const uint64_t both = in.b << 32 | in.a;
  return both >> (has(detail.mode, 1) ? limited(detail, in.c) : 32 - limited(detail, in.c));
}

uint64_t extended_from(const Detail& detail, Inputs in) {
  const int count = limited(detail, in.b);
  if (count == 0) return 0;
  return detail.type.is_signed() ? sign_extend(in.a, count) : in.a & low_bits(count);
}

PtxType word_type(Decoder& decoder) {
  const PtxType type = decoder.type();
  decoder.supported_if(type.is_integer() && type.count == 1 && type.bits >= 16);
  return type;
}

void decode_logic(Decoder& decoder) {
  const PtxType type = decoder.take("pred") ? pred : word_type(decoder);
  const std::string_view name = decoder.opcode();
  const LaneOperation& primitive = name == "and"  ? primitives().bitwise_and
                                   : name == "or" ? primitives().bitwise_or
                                                  : primitives().exclusive_or;
  const Operand a = decoder.source(1, type);
  const Operand b =
      name == "not" ? decoder.constant(~uint64_t{0}, type.bits) : decoder.source(2, type);
  const Operand out = decoder.result(0, type);
  const int low = std::min<int>(type.bits, 32);
  decoder.emit(primitive, out.narrowed(low), {a.narrowed(low), b.narrowed(low)});
  if (out.wide()) decoder.emit(primitive, out.upper(), {a.upper(), b.upper()});
}

void decode_shift(Decoder& decoder) {
  const PtxType type = word_type(decoder);
  const bool wide = type.bits == 64;
  constexpr Propagation moved = Propagation::moved;
  Operand value = decoder.source(1, type);
  LaneOperation primitive;
  if (decoder.opcode() == "shl") {
    primitive =
        wide ? lanewise<shifted_left<uint64_t>>(moved) : lanewise<shifted_left<uint32_t>>(moved);
  } else {
    value = decoder.extended(value, type.is_signed());
    primitive = !type.is_signed()
                    ? (wide ? lanewise<long_shifted_right>(moved) : primitives().shift_right)
                : wide ? lanewise<shifted_with_sign<int64_t>>(moved)
                       : lanewise<shifted_with_sign<int32_t>>(moved);
  }
  decoder.emit(primitive, decoder.result(0, type), {value, decoder.source(2, b32)});
}

void decode_permute(Decoder& decoder) {
  decoder.require({"b32"});
  std::vector<Operand> in = sources(decoder, b32, 3);
  if (const auto mode = decoder.choose({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) {
    // Each named mode is four selectors, of which the low bits of c pick one.
    constexpr std::array<uint64_t, 6> selectors = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                                   0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                                   0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
    const auto pick = [](const Detail&, Inputs inputs) { return inputs.b >> 16 * (inputs.a & 3); };
    in[2] =
        decoder.compute(rare(pick), {in[2].narrowed(2), decoder.constant(selectors[*mode], 64)});
  }
  in[2] = in[2].narrowed(16);
  decoder.emit(lanewise<permuted>(Propagation::merged), decoder.result(0, b32), in);
}

void decode_table(Decoder& decoder) {
  const auto combine = decoder.choose({"and", "or"});
  decoder.require({"b32"});
  const Operand value =
      decoder.compute(rare(looked_up, Propagation::table), sources(decoder, b32, 4));
  if (combine) {
    const auto nonzero = [](const Detail&, Inputs in) -> uint64_t { return in.a != 0 ? 1 : 0; };
    decoder.emit(*combine == 0 ? primitives().bitwise_and : primitives().bitwise_or,
                 decoder.partner(0),
                 {decoder.compute(rare(nonzero), {value}, 1), decoder.source(5, pred)});
  }
  decoder.move(decoder.result(0, b32), value);
}

/// Emits an instruction with `typed` operands of its own type, and then `counts` 32-bit ones.
Detail& emit_typed(Decoder& decoder, const LaneOperation& primitive, size_t typed, size_t counts,
                   bool gives_count = false) {
  const PtxType type = word_type(decoder);
  std::vector<Operand> in = sources(decoder, type, typed);
  while (in.size() < typed + counts) in.push_back(decoder.source(in.size() + 1, b32));
  Detail& detail = decoder.emit(primitive, decoder.result(0, gives_count ? b32 : type), in);
  detail.type = type;
  return detail;
}

uint32_t wraps(Decoder& decoder) { return decoder.require({"clamp", "wrap"}); }

}  // namespace

void add_bit_opcodes(Opcodes& table) {
  table["and"] = table["or"] = table["xor"] = table["not"] = decode_logic;
  table["shl"] = table["shr"] = decode_shift;
  table["prmt"] = decode_permute;
  table["lop3"] = decode_table;
  table["cnot"] = [](Decoder& decoder) {
    emit_typed(decoder, rare([](const Detail&, Inputs in) -> uint64_t { return in.a == 0; }), 1, 0);
  };
  table["popc"] = [](Decoder& decoder) {
    const auto scalar = [](const Detail&, Inputs in) -> uint64_t { return std::popcount(in.a); };
    emit_typed(decoder, rare(scalar), 1, 0, true);
  };
  table["clz"] = [](Decoder& decoder) {
    const auto scalar = [](const Detail& detail, Inputs in) -> uint64_t {
      return detail.type.bits - std::bit_width(in.a);
    };
    emit_typed(decoder, rare(scalar), 1, 0, true);
  };
  table["bfind"] = [](Decoder& decoder) {
    emit_typed(decoder, rare(top_bit), 1, 0, true).mode = decoder.take("shiftamt") ? 1 : 0;
  };
  table["fns"] = [](Decoder& decoder) { emit_typed(decoder, rare(nth_set_bit), 1, 2); };
  table["brev"] = [](Decoder& decoder) {
    emit_typed(decoder, rare(reversed, Propagation::moved), 1, 0);
  };
  table["bfe"] = [](Decoder& decoder) {
    emit_typed(decoder, rare(extracted, Propagation::moved), 1, 2);
  };
  table["bfi"] = [](Decoder& decoder) {
    emit_typed(decoder, rare(inserted, Propagation::merged), 2, 2);
  };
  table["shf"] = [](Decoder& decoder) {
    emit_typed(decoder, rare(funnelled, Propagation::merged), 2, 1).mode =
        decoder.require({"l", "r"}) << 1 | wraps(decoder);
  };
  table["szext"] = [](Decoder& decoder) {
    emit_typed(decoder, rare(extended_from, Propagation::moved), 1, 1).mode = wraps(decoder);
  };
  table["bmsk"] = [](Decoder& decoder) {
    const auto scalar = [](const Detail& detail, Inputs in) {
      return low_bits(limited(detail, in.b)) << limited(detail, in.a);
    };
    emit_typed(decoder, rare(scalar), 0, 2).mode = wraps(decoder);
  };
}

}  // namespace assay::emulator
