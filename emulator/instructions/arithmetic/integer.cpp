// Integer arithmetic, with carries. 16-bit operands are extended, and share the 32-bit loops.
#include <algorithm>

#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

using Huge = __int128;

template <class Word>
Word difference(Word a, Word b) {
  return a - b;
}
template <class Word>
Word smaller(Word a, Word b) {
  return b < a ? b : a;
}
template <class Word>
Word larger(Word a, Word b) {
  return a < b ? b : a;
}
uint64_t long_product_sum(uint64_t a, uint64_t b, uint64_t c) { return a * b + c; }
template <class Word, class Wide>
uint64_t wide_product(Word a, Word b) {
  return static_cast<Wide>(a) * b;
}
// Division by zero gives a value of the machine's choosing, here all ones. A double holds the
// quotient of two 32-bit integers closely enough that it truncates to the right one.
int32_t signed_quotient(int32_t a, int32_t b) {
  const bool awkward = b == 0 || b == -1;
  const auto quotient = static_cast<int32_t>(static_cast<double>(a) / (awkward ? 1 : b));
  return b == 0 ? -1 : b == -1 ? static_cast<int32_t>(-static_cast<uint32_t>(a)) : quotient;
}
int32_t signed_remainder(int32_t a, int32_t b) {
  return b == 0 ? -1 : static_cast<int32_t>(a - static_cast<uint32_t>(signed_quotient(a, b)) * b);
}
uint32_t unsigned_quotient(uint32_t a, uint32_t b) { return b == 0 ? ~0U : a / b; }
uint32_t unsigned_remainder(uint32_t a, uint32_t b) { return b == 0 ? ~0U : a % b; }

Huge value_of(uint64_t bits, PtxType type) {
  if (type.is_signed()) return sign_extend(bits, type.element_bits());
  return bits & low_bits(type.element_bits());
}

uint64_t saturated(Huge value) { return std::clamp<Huge>(value, INT32_MIN, INT32_MAX); }

uint64_t long_high_product(const Detail& detail, Inputs in) {
  using Unsigned = unsigned __int128;
  return static_cast<Unsigned>(value_of(in.a, detail.type)) * value_of(in.b, detail.type) >> 64;
}

template <bool remainder>
uint64_t long_division(const Detail& detail, Inputs in) {
  if (in.b == 0) return ~uint64_t{0};
  if (!detail.type.is_signed()) return remainder ? in.a % in.b : in.a / in.b;
  const auto a = static_cast<int64_t>(in.a);
  const auto b = static_cast<int64_t>(in.b);
  if (b == -1) return remainder ? 0 : -in.a;
  return remainder ? a % b : a / b;
}

enum CarryMode : uint32_t { subtracts = 1, wants_carry = 2 };

/// The ISA speaks of a borrow, but a GPU subtracts by adding the complement and a carry of 1. So
/// its one flag is clear after a borrow, which shows where a chain mixes sums and differences.
uint64_t with_carry(const Detail& detail, Inputs in) {
  const uint64_t b = (detail.mode & subtracts) != 0 ? ~in.b & low_bits(detail.type.bits) : in.b;
  const Huge total = Huge{in.a} + b + in.c;
  return (detail.mode & wants_carry) != 0 ? total >> detail.type.bits & 1 : total;
}

PtxType integer_type(Decoder& decoder) {
  const PtxType type = decoder.type();
  decoder.supported_if(type.is_integer() && type.count == 1 && type.bits >= 16);
  return type;
}

void emit_sum(Decoder& decoder, Operand out, Operand a, Operand b, bool negative) {
  const LaneOperation subtraction = out.wide()
                                        ? lanewise<difference<uint64_t>>(Propagation::carried)
                                        : lanewise<difference<uint32_t>>(Propagation::carried);
  decoder.emit(negative     ? subtraction.on_integers(Meaning::Operation::integer_subtract)
               : out.wide() ? primitives().add_wide
                            : primitives().add,
               out, {a, b});
}

/// A sum with whichever of .sat, .cc and a carry in the instruction has.
void emit_full_sum(Decoder& decoder, PtxType type, Operand out, Operand a, Operand b,
                   bool negative) {
  const bool carry_in = decoder.opcode().ends_with('c');
  const bool carry_out = decoder.take("cc");
  if (type.is_signed() && type.bits == 32 && decoder.take("sat")) {
    const auto scalar = [](const Detail& detail, Inputs in) {
      return saturated(sign_extend(in.a, 32) + (detail.mode != 0 ? -1 : 1) * sign_extend(in.b, 32));
    };
    decoder.emit(rare(scalar), out, {a, b}).mode = negative ? 1 : 0;
  } else if (carry_in || carry_out) {
    const Operand carry =
        carry_in ? decoder.carry().narrowed(1) : decoder.constant(negative ? 1 : 0);
    const auto emit = [&](Operand to, uint32_t mode) {
      Detail& detail = decoder.emit(rare(with_carry), to, {a, b, carry});
      detail.type = type;
      detail.mode = mode | (negative ? subtracts : 0U);
    };
    const Operand total = decoder.temporary(type.bits);
    emit(total, 0);
    if (carry_out) emit(decoder.carry(), wants_carry);
    decoder.move(out, total);
  } else {
    emit_sum(decoder, out, a, b, negative);
  }
}

void decode_sum(Decoder& decoder, PtxType type) {
  const std::vector<Operand> in = sources(decoder, type, 2);
  for_each_element(decoder, type, decoder.result(0, type), in, [&](Operand out, const auto& part) {
    emit_full_sum(decoder, type, out, part[0], part[1], decoder.opcode().starts_with("sub"));
  });
}

/// The whole product of two operands of at most 32 bits.
void emit_wide_product(Decoder& decoder, PtxType type, Operand out,
                       const std::vector<Operand>& in) {
  const Operand a = decoder.extended(in[0], type.is_signed());
  const Operand b = decoder.extended(in[1], type.is_signed());
  if (type.bits == 16) {
    decoder.emit(primitives().multiply_add, out, {a, b, zero});
  } else {
    const LaneOperation product =
        type.is_signed() ? lanewise<wide_product<int32_t, int64_t>>(Propagation::product)
                         : lanewise<wide_product<uint32_t, uint64_t>>(Propagation::product);
    decoder.emit(product.on_integers(Meaning::Operation::integer_multiply_add, type.is_signed()),
                 out, {a, b});
  }
}

void decode_product(Decoder& decoder, PtxType type) {
  enum Part : uint32_t { low, high, wide };
  const uint32_t part = decoder.require({"lo", "hi", "wide"});
  decoder.supported_if(type.count == 1 && (part != wide || type.bits <= 32));
  const PtxType whole{type.kind, static_cast<uint8_t>(part == wide ? 2 * type.bits : type.bits)};
  const bool adds = decoder.opcode() != "mul";
  const std::vector<Operand> in = sources(decoder, type, 2);
  const Operand addend = adds ? decoder.source(3, whole) : zero;
  const Operand out = decoder.result(0, whole);

  const LaneOperation low_product = out.wide()
                                        ? lanewise<long_product_sum>(Propagation::product)
                                              .on_integers(Meaning::Operation::integer_multiply_add)
                                        : primitives().multiply_add;
  if (part == low && decoder.opcode() != "madc" && !decoder.has("cc")) {
    decoder.emit(low_product, out, {in[0], in[1], addend});
    return;
  }
  const Operand product = adds ? decoder.temporary(whole.bits) : out;
  if (part == low) {
    decoder.emit(low_product, product, {in[0], in[1], zero});
  } else if (part == wide) {
    emit_wide_product(decoder, type, product, in);
  } else if (type.bits == 64) {
    decoder.emit(rare(long_high_product), product, in).type = type;
  } else {
    const Operand all = decoder.temporary(2 * type.bits);
    emit_wide_product(decoder, type, all, in);
    decoder.move(product, bit_field_of(decoder, all, 1, type.bits));
  }
  if (adds) emit_full_sum(decoder, whole, out, product, addend, false);
}

void decode_product_24(Decoder& decoder) {
  const PtxType type = integer_type(decoder);
  decoder.supported_if(type.bits == 32);
  const auto scalar = [](const Detail& detail, Inputs in) -> uint64_t {
    return value_of(in.a, detail.type) * value_of(in.b, detail.type) >> detail.mode;
  };
  const Operand product = decoder.temporary();
  Detail& detail = decoder.emit(rare(scalar), product, sources(decoder, type, 2));
  detail.type = {type.kind, 24};
  detail.mode = 16 * decoder.require({"lo", "hi"});
  const Operand addend = decoder.opcode() == "mad24" ? decoder.source(3, type) : zero;
  emit_full_sum(decoder, type, decoder.result(0, type), product, addend, false);
}

void decode_division(Decoder& decoder, PtxType type) {
  decoder.supported_if(type.count == 1);
  const bool remainder = decoder.opcode() == "rem";
  const LaneOperation primitive =
      type.bits == 64    ? rare(remainder ? long_division<true> : long_division<false>)
      : type.is_signed() ? (remainder ? lanewise<signed_remainder>() : lanewise<signed_quotient>())
      : remainder        ? lanewise<unsigned_remainder>()
                         : lanewise<unsigned_quotient>();
  std::vector<Operand> in = sources(decoder, type, 2);
  for (Operand& operand : in) operand = decoder.extended(operand, type.is_signed());
  const Meaning::Operation meant =
      remainder ? Meaning::Operation::integer_remainder : Meaning::Operation::integer_quotient;
  decoder.emit(primitive.on_integers(meant, type.is_signed()), decoder.result(0, type), in).type =
      type;
}

template <class Word>
LaneOperation extreme_of(bool is_maximum) {
  using enum Meaning::Operation;
  return is_maximum
             ? lanewise<larger<Word>>().on_integers(integer_maximum, std::is_signed_v<Word>)
             : lanewise<smaller<Word>>().on_integers(integer_minimum, std::is_signed_v<Word>);
}

LaneOperation extreme(PtxType type, bool maximum) {
  if (type.bits == 64) {
    return type.is_signed() ? extreme_of<int64_t>(maximum) : extreme_of<uint64_t>(maximum);
  }
  return type.is_signed() ? extreme_of<int32_t>(maximum) : extreme_of<uint32_t>(maximum);
}

void decode_extreme(Decoder& decoder, PtxType type) {
  const bool rectifies = decoder.take("relu");
  const std::vector<Operand> in = sources(decoder, type, 2);
  for_each_element(decoder, type, decoder.result(0, type), in, [&](Operand out, const auto& part) {
    const Operand a = decoder.extended(part[0], type.is_signed());
    const Operand b = decoder.extended(part[1], type.is_signed());
    const Operand chosen = rectifies ? decoder.temporary(a.bits) : out;
    decoder.emit(extreme(type, decoder.opcode() == "max"), chosen, {a, b});
    if (rectifies) decoder.emit(extreme(type, true), out, {chosen, zero});
  });
}

void decode_sign(Decoder& decoder, PtxType type) {
  decoder.supported_if(type.is_signed() && type.count == 1);
  const Operand value = decoder.extended(decoder.source(1, type), true);
  const Operand out = decoder.result(0, type);
  if (decoder.opcode() == "neg") return emit_sum(decoder, out, zero, value, true);
  const Operand negated = decoder.temporary(value.bits);
  emit_sum(decoder, negated, zero, value, true);
  decoder.emit(extreme(type, true), out, {value, negated});
}

void decode_distance(Decoder& decoder) {
  const PtxType type = integer_type(decoder);
  const auto scalar = [](const Detail& detail, Inputs in) -> uint64_t {
    const Huge gap = value_of(in.a, detail.type) - value_of(in.b, detail.type);
    return in.c + (gap < 0 ? -gap : gap);
  };
  decoder.emit(rare(scalar), decoder.result(0, type), sources(decoder, type, 3)).type = type;
}

/// dp4a and dp2a. The mode is the first byte of b that takes part.
void decode_dot_product(Decoder& decoder) {
  const bool pairs = decoder.opcode() == "dp2a";
  const auto scalar = [](const Detail& detail, Inputs in) {
    uint64_t total = in.c;
    for (int index = 0; index * detail.type.bits < 32; ++index) {
      total +=
          static_cast<uint64_t>(value_of(in.a >> index * detail.type.bits, detail.type) *
                                value_of(in.b >> 8 * (index + detail.mode), detail.source_type));
    }
    return total;
  };
  Detail& detail = decoder.emit(rare(scalar).on_integers(Meaning::Operation::integer_dot_product),
                                decoder.result(0, b32), sources(decoder, b32, 3));
  detail.type = {integer_type(decoder).kind, static_cast<uint8_t>(pairs ? 16 : 8)};
  detail.source_type = {integer_type(decoder).kind, 8};
  detail.mode = pairs ? 2 * decoder.require({"lo", "hi"}) : 0;
}

}  // namespace

void decode_integer_arithmetic(Decoder& decoder, PtxType type) {
  const std::string_view name = decoder.opcode();
  if (name.starts_with("add") || name.starts_with("sub")) return decode_sum(decoder, type);
  if (name == "mul" || name.starts_with("mad")) return decode_product(decoder, type);
  if (name == "div" || name == "rem") return decode_division(decoder, type);
  if (name == "min" || name == "max") return decode_extreme(decoder, type);
  decode_sign(decoder, type);
}

void add_integer_opcodes(Opcodes& table) {
  table["addc"] = table["subc"] = table["madc"] = table["rem"] = [](Decoder& decoder) {
    decode_integer_arithmetic(decoder, integer_type(decoder));
  };
  table["mul24"] = table["mad24"] = decode_product_24;
  table["sad"] = decode_distance;
  table["dp4a"] = table["dp2a"] = decode_dot_product;
}

}  // namespace assay::emulator
