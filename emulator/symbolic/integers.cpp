// The terms of steps on integers and on bits. They are exact: a term is wrapped where it is read.
#include "emulator/symbolic/symbols.h"
#include "symbolic/functions.h"

namespace assay::emulator {
namespace {

using symbolic::applied;
using symbolic::no_term;
using symbolic::Term;
using symbolic::TermTable;

/// dp4a and dp2a.
Term dot_product_term(Warp& warp, const Detail& detail, int lane) {
  TermTable& terms = warp.run->symbols->terms;
  const auto element = [&](size_t operand, int first_byte, PtxType type) {
    const SymbolicValue bytes =
        read_value(warp, detail.in[operand], lane).part(first_byte, type.bits / 8);
    return terms.wrap(low_bits_term(terms, bytes), type.bits, type.is_signed());
  };
  Term total = low_bits_term(terms, read_value(warp, detail.in[2], lane));
  for (int index = 0; index * detail.type.bits < 32; ++index) {
    const Term left = element(0, index * detail.type.bits / 8, detail.type);
    const Term right = element(1, index + static_cast<int>(detail.mode), detail.source_type);
    total = terms.add(total, terms.multiply(left, right));
  }
  return total;
}

Term arithmetic_term(Warp& warp, const Detail& detail, int lane) {
  using enum Meaning::Operation;
  TermTable& terms = warp.run->symbols->terms;
  const Meaning::Operation operation = detail.meaning.operation;
  if (operation == integer_dot_product) return dot_product_term(warp, detail, lane);
  // The low bits of a sum or a product follow from those of its operands.
  const auto operand = [&](size_t index) {
    if (index >= detail.in.size()) return TermTable::zero;
    const Operand& in = detail.in[index];
    const bool is_modular = operation >= integer_add && operation <= integer_multiply_add &&
                            in.bits >= detail.out[0].bits;
    const SymbolicValue value = read_value(warp, in, lane);
    if (is_modular && varies(terms, value)) return low_bits_term(terms, value);
    return read_integer(warp, in, lane, is_modular || detail.meaning.from == Kind::signed_integer);
  };
  const Term a = operand(0);
  const Term b = operand(1);
  switch (operation) {
    case integer_add: return terms.add(a, b);
    case integer_subtract: return terms.subtract(a, b);
    case integer_multiply_add: {
      const Term product = terms.multiply(a, b);
      return terms.add(product, operand(2));
    }
    case integer_minimum: return terms.minimum(a, b);
    case integer_maximum: return terms.maximum(a, b);
    case integer_quotient: return symbolic::truncated_quotient(terms, a, b);
    case integer_remainder: {
      const Term quotient = symbolic::truncated_quotient(terms, a, b);
      return quotient == no_term ? no_term : terms.subtract(a, terms.multiply(quotient, b));
    }
    case compare_integers: return compared(terms, warp.get(detail.in[2], lane), a, b);
    default: break;
  }
  if (detail.in.size() != 2) return no_term;
  return detail.spread == Propagation::both      ? applied(terms, "and", a, b)
         : detail.spread == Propagation::either  ? applied(terms, "or", a, b)
         : detail.spread == Propagation::bitwise ? applied(terms, "xor", a, b)
                                                 : no_term;
}

/// A float from 1.5 * 2^23 up is whole, and its low bits count from there. Shifted into an
/// exponent, they make a power of two.
std::optional<SymbolicValue> power_of_two(Warp& warp, const Detail& detail, int lane) {
  constexpr int64_t origin = 0xc00000;
  TermTable& terms = warp.run->symbols->terms;
  if (!detail.opcode.starts_with("shl") || detail.out[0].bits != 32 ||
      !(read_value(warp, detail.in[1], lane) == SymbolicValue(23, 4)))
    return std::nullopt;
  const SymbolicValue value = read_value(warp, detail.in[0], lane);
  if (!holds_only_floats(value)) return std::nullopt;
  const Term whole = float_term(terms, value, Kind::f32);
  if (!terms.range(whole).is_within({origin + 1, origin + 254})) return std::nullopt;
  const Term exponent = terms.add(whole, terms.integer(-origin - 127));
  return value_of_term(terms, applied(terms, "exp2", exponent), symbolic::Encoding::f32, 4);
}

}  // namespace

Term compared(TermTable& terms, uint64_t outcomes, Term a, Term b, uint32_t step) {
  const int set = static_cast<int>(outcomes % 8);
  if (std::popcount(outcomes % 8) == 2) return terms.negation(compared(terms, 7 - set, a, b, step));
  if (set == 0 || set == 7) return terms.integer(set / 7);
  if (set == 4) std::swap(a, b);
  return terms.make(set == 2 ? symbolic::Operator::equal : symbolic::Operator::less, a, b, step);
}

SymbolicValue integer_step_result(Warp& warp, const DecodedInstruction& step, int lane) {
  const Detail& detail = *step.detail;
  TermTable& terms = warp.run->symbols->terms;
  const int size = (detail.out[0].bits + 7) / 8;
  const auto whole_operand = [&](size_t index) {
    SymbolicValue value = read_value(warp, detail.in[index], lane);
    value.size = size;
    return value;
  };
  if (detail.spread == Propagation::bitwise && detail.in.size() == 1) return whole_operand(0);
  if (detail.spread == Propagation::selected) {
    return selected(terms, read_integer(warp, detail.in[2].narrowed(1), lane, false),
                    whole_operand(0), whole_operand(1));
  }
  std::array<uint64_t, 4> bits{};
  bool is_constant = true;
  for (size_t index = 0; index < detail.in.size(); ++index) {
    bits[index] = warp.get(detail.in[index], lane);
    is_constant = is_constant && !varies(terms, read_value(warp, detail.in[index], lane));
  }
  if (const auto power = is_constant ? std::nullopt : power_of_two(warp, detail, lane))
    return *power;
  if (const std::optional<SymbolicValue> moved = moved_bits(warp, step, lane)) return *moved;
  if (is_constant) return {detail.scalar(detail, {bits[0], bits[1], bits[2], bits[3]}), size};
  if (const Term term = arithmetic_term(warp, detail, lane))
    return value_of_term(terms, term, symbolic::Encoding::integer, size);
  return SymbolicValue::unknown(size);
}

}  // namespace assay::emulator
