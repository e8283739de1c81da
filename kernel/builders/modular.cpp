#include "kernel/builders/modular.h"

#include <bit>

#include "domains/algebra/number_theory.h"

namespace assay::kernel {
namespace {

using Method = Reduced::Method;

/// 2^w, for a word of w bits.
WideInt word_of(Value a) { return WideInt{1} << (8 * byte_size(a.type)); }
Value number(Value like, WideInt value) { return like.like(static_cast<long double>(value)); }

Value noted(Value result, Method method, uint64_t modulus, std::optional<int> operand = {}) {
  result.builder->note({result.id, method, modulus, operand});
  return result;
}

Value masked(Value word, uint64_t modulus, std::optional<int> operand = {}) {
  return noted(word & number(word, modulus - 1), Method::mask, modulus, operand);
}

/// Below the modulus the difference wraps to more than it was.
Value subtract_once(Value word, uint64_t modulus) {
  return lesser_of(word, word - number(word, modulus));
}

/// Any word times a residue: Shoup's method, which for a factor of 1 is Barrett's.
Value times(Value word, uint64_t factor, uint64_t modulus, std::optional<int> operand = {}) {
  const Value product = factor == 1 ? word : word * number(word, factor);
  if (std::has_single_bit(modulus)) return masked(product, modulus, operand);
  const Value quotient = multiply_high(word, number(word, factor * word_of(word) / modulus));
  return noted(subtract_once(product - quotient * number(word, modulus), modulus),
               factor == 1 ? Method::barrett : Method::shoup, modulus, operand);
}

}  // namespace

Value multiply_high(Value a, Value b) {
  return a.builder->apply(Operation::multiply_high, a.type, {a, b});
}

Value Modulus::add(Value a, Value b) const {
  if (value == 0) return a + b;
  if (std::has_single_bit(value)) return masked(a + b, value);
  if (2 * WideInt{value} <= word_of(a))
    return noted(subtract_once(a + b, value), Method::sum, value);
  return subtract(a, number(b, value) - b);
}

/// `b` may also be the modulus itself.
Value Modulus::subtract(Value a, Value b) const {
  const Value difference = a - b;
  if (std::has_single_bit(value)) return masked(difference, value);
  return noted(select(a < b, difference + number(a, value), difference), Method::sum, value);
}

Value Modulus::multiply(Value a, Value b) const {
  if (value == 0) return a * b;
  if (std::has_single_bit(value)) return masked(a * b, value);
  if (WideInt{value - 1} * (value - 1) < word_of(a)) return times(a * b, 1, value);
  if (2 * WideInt{value} <= word_of(a)) return residue_of_words(multiply_high(a, b), a * b);
  return convert(multiply(convert(a, Type::u64), convert(b, Type::u64)), a.type);
}

Value Modulus::power(Value base, Value exponent, int bits) const {
  Builder& builder = *base.builder;
  const Value result = builder.variable(number(base, of(1)));
  const Value square = builder.variable(base);
  const Value rest = builder.variable(exponent);
  builder.loop(bits, [&](const Index&) {
    const Value odd = (rest & rest.like(1)) == rest.like(1);
    builder.assign(result, select(odd, multiply(result, square), result));
    builder.assign(square, multiply(square, square));
    builder.assign(rest, rest >> 1);
  });
  return result;
}

Value Modulus::inverse(Value a, Value live) const {
  // By Euler's theorem. The candidate is tested, so nothing rests on that but the absence of
  // faults.
  uint64_t units = value;
  for (const uint64_t prime : prime_factors(value)) units -= units / prime;
  const Value candidate =
      power(a, number(a, units - 1), static_cast<int>(std::bit_width(units - 1)));
  a.builder->trap((multiply(candidate, a) != number(a, of(1))) & live);
  return candidate;
}

Value Modulus::residue_of(Value integer, Type type) const {
  const Type word = byte_size(integer.type) == 8 ? Type::u64 : type;
  if (!is_signed_integer(integer.type))
    return convert(times(convert(integer, word), 1, value), type);
  // The least integer's size wraps to itself, which is right once it is read as unsigned.
  const Value size = times(convert(bits_of(absolute(integer)), word), 1, value);
  const Value negated = subtract(size.like(0), size);
  return convert(noted(select(integer < integer.like(0), negated, size), Method::sum, value), type);
}

Value Modulus::residue_of_words(Value high, Value low) const {
  low.builder->cite("two_word_reduction_right");
  const Value upper = times(high, of(word_of(high)), value);
  return add(upper, times(low, 1, value));
}

Value Modulus::residue_of_sum(Value sum, uint64_t weight) const {
  sum.builder->cite("signed_sum_lifted");
  // The two steps add a multiple of the modulus, after which nothing is negative.
  const WideInt half = word_of(sum) / 2;
  const Value lowered = sum - number(sum, of(half));
  const Value bits = bits_of(lowered);
  return times(bits ^ number(bits, half), weight, value, lowered.id);
}

}  // namespace assay::kernel
