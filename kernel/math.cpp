#include "kernel/math.h"

#include <cmath>
#include <numbers>
#include <span>

#include "kernel/polynomials.h"

namespace assay::kernel {
namespace {

constexpr long double infinity = HUGE_VALL;

bool is_single(Value x) { return x.type == Type::f32; }

Value polynomial(Value x, std::span<const double> for_f32, std::span<const double> for_f64) {
  const std::span<const double> coefficients = is_single(x) ? for_f32 : for_f64;
  Value sum = x.like(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;)
    sum = multiply_add(sum, x, x.like(coefficients[i]));
  return sum;
}

Value scaled(Value x, Value exponent) {
  return x.builder->apply(Operation::scale, x.type, {x, exponent});
}

Value with_sign_of(Value size, Value x) {
  const Value sign = bits_of(x) ^ bits_of(absolute(x));
  return reinterpret(bits_of(size) | sign, x.type);
}

/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
struct LogTwo {
  long double head;
  long double tail;
};

LogTwo log_two(Value x) {
  return is_single(x) ? LogTwo{0x1.62e4p-1L, ln2_tail_f32} : LogTwo{0x1.62e42feep-1L, ln2_tail_f64};
}

/// e^x = 2^exponent * (1 + rest).
struct Exponential {
  Value exponent;
  Value rest;
};

Exponential split_exp(Value x) {
  // Adding this pushes the fraction out, which rounds to a whole number.
  const Value shifter = x.like(std::ldexp(1.5L, format_of(x.type).precision - 1));
  const Value exponent =
      multiply_add(x, x.like(std::numbers::log2e_v<long double>), shifter) - shifter;
  const LogTwo ln2 = log_two(x);
  Value r = multiply_add(exponent, x.like(-ln2.head), x);
  r = multiply_add(exponent, x.like(-ln2.tail), r);
  const Value square = r * r;
  return {exponent, multiply_add(square, polynomial(r, exp_f32, exp_f64), r)};
}

Value unclamped_exp(Value x) {
  const auto [exponent, rest] = split_exp(x);
  return scaled(rest + x.like(1), exponent);
}

/// f64 to f32, with the last bit set if any bit is lost. A second rounding, to fewer bits, then
/// gives what one rounding would.
Value rounded_to_odd(Value x) {
  const Value nearest = convert(x, Type::f32);
  const Value back = convert(nearest, Type::f64);
  const Value bits = bits_of(nearest);
  const Value size = absolute(x);
  const Value truncated = bits - convert(size < absolute(back), Type::u32);
  return reinterpret(select(back != x, truncated | bits.like(1), bits), Type::f32);
}

/// An integer as an f64, again with lost bits kept as one sticky bit.
Value sticky_double(Value x) {
  if (byte_size(x.type) < 8) return convert(x, Type::f64);
  const Value low = x & x.like(0x7ff);
  const Value sticky = (x ^ low) | select(low == x.like(0), low, x.like(0x800));
  const Value size = bits_of(absolute(x));
  const Value large = size.like(0x1p53L) <= size;
  return convert(select(large, sticky, x), Type::f64);
}

Value saturated(Value x, Type type) {
  const auto least = static_cast<long double>(least_value(type));
  const auto greatest = static_cast<long double>(greatest_value(type));
  const Value too_large = x.like(greatest + 1) <= x;
  const Value too_small = x <= x.like(least);
  const Value unfit = too_large | too_small | (x != x);
  const Value whole = convert(select(unfit, x.like(0), x), type);
  const Value capped = select(too_large, whole.like(greatest), whole);
  return select(too_small, whole.like(least), capped);
}

}  // namespace

Value exp(Value x) {
  // Beyond these the result is 0 or infinite. NaN passes through both.
  const Value floored = greater_of(x.like(is_single(x) ? -104 : -746), x);
  return unclamped_exp(lesser_of(x.like(is_single(x) ? 89 : 710), floored));
}

Value tanh(Value x) {
  const Value size = absolute(x);
  const Value capped = lesser_of(x.like(is_single(x) ? 10 : 20), size);
  const auto [exponent, rest] = split_exp(capped + capped);
  const Value one = x.like(1);
  const Value power = scaled(one, exponent);
  const Value grown = multiply_add(power, rest, power - one);  // e^2|x| - 1
  return with_sign_of(grown / (grown + x.like(2)), x);
}

Value erf(Value x) {
  const Value size = absolute(x);
  const Value one = x.like(1);
  const Value near = multiply_add(size, polynomial(size * size, erf_near_f32, erf_near_f64), size);
  const Value beyond = greater_of(one, lesser_of(x.like(is_single(x) ? 4 : 6), size)) - one;
  const Value far = one - unclamped_exp(polynomial(beyond, log_erfc_f32, log_erfc_f64));
  return with_sign_of(select(size < one, near, far), x);
}

Value log(Value x) {
  const FloatFormat format = format_of(x.type);
  const Value subnormal = x < x.like(std::ldexp(1.0L, format.min_exponent));
  const Value normal = select(subnormal, x * x.like(std::ldexp(1.0L, format.precision)), x);

  // x = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const Type whole = integer_type(byte_size(x.type), true);
  const Value bits = reinterpret(normal, whole);
  const Value steps = (bits - reinterpret(x.like(std::numbers::sqrt2_v<long double> / 2), whole)) >>
                      (format.precision - 1);
  const Value f = reinterpret(bits - (steps << (format.precision - 1)), x.type) - x.like(1);
  const Value zero = x.like(0);
  const Value lifted = select(subnormal, x.like(format.precision), zero);
  const Value exponent = convert(convert(steps, Type::i32), x.type) - lifted;

  // log(1 + f) = 2 atanh(s) = f - s (f - s^2 P(s^2)).
  const Value s = f / (f + x.like(2));
  const Value square = s * s;
  const Value correction = s * (square * polynomial(square, log_f32, log_f64) - f);
  const LogTwo ln2 = log_two(x);
  const Value small = multiply_add(exponent, x.like(ln2.tail), correction) + f;
  Value result = multiply_add(exponent, x.like(ln2.head), small);
  result = select(x < x.like(infinity), result, x);
  result = select(x == zero, x.like(-infinity), result);
  return select(x < zero, x.like(NAN), result);
}

Value log1p(Value x) {
  const Value one = x.like(1);
  const Value sum = one + x;
  // What the sum lost, through the logarithm's slope. It is NaN at 0 and at infinity.
  const Value lost = (x - (sum - one)) / sum;
  const Value correction =
      select(lost == lost, lost, x.like(0));  // NOLINT(misc-redundant-expression)
  return log(sum) + correction;
}

Value cast(Value x, Type type) {
  if (x.type == type) return x;
  if (is_half(x.type)) return cast(convert(x, Type::f32), type);
  if (is_half(type)) {
    const bool fits_f32 = x.type == Type::f32 || byte_size(x.type) <= 2;
    const Value single =
        fits_f32 ? convert(x, Type::f32) : rounded_to_odd(is_float(x.type) ? x : sticky_double(x));
    return convert(single, type);
  }
  return is_float(x.type) && is_integer(type) ? saturated(x, type) : convert(x, type);
}

}  // namespace assay::kernel
