// Exponentials, logarithms, and the functions that are built on them.
#include "kernel/math/math.h"

#include <cmath>
#include <numbers>

#include "kernel/math/floats.h"
#include "kernel/math/polynomials.h"

namespace assay::kernel {
namespace {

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
  Value shifted;  ///< Its low bits are the exponent plus `bias`.
};

/// e^r - 1, for |r| <= ln(2) / 2.
Value small_expm1(Value r) {
  const Value square = r * r;
  return multiply_add(square, polynomial(r, exp_f32, exp_f64), r);
}

/// Of x + `correction`, which is far smaller.
Exponential split_exp(Value x, std::optional<Value> correction = {}, int bias = 0) {
  const Value shifter = x.like(std::ldexp(1.5L, format_of(x.type).precision - 1) + bias);
  const Value shifted = multiply_add(x, x.like(std::numbers::log2e_v<long double>), shifter);
  const Value exponent = shifted - shifter;
  const LogTwo ln2 = log_two(x);
  Value r = multiply_add(exponent, x.like(-ln2.head), x);
  r = multiply_add(exponent, x.like(-ln2.tail), r);
  return {exponent, small_expm1(correction ? r + *correction : r), shifted};
}

/// 2^lift * e^x, which must be normal. An odd `lift` rounds the exponent's ties as `exp` does.
Value lifted_exp(Value x, int lift) {
  const FloatFormat format = format_of(x.type);
  const Exponential split = split_exp(x, {}, 1 - format.min_exponent + lift);
  const Value power = reinterpret(bits_of(split.shifted) << (format.precision - 1), x.type);
  return multiply_add(split.rest, power, power);
}

/// Beyond these e^x is 0 or infinite.
Value within_exp_range(Value x) {
  return is_single(x) ? clamped(x, -104, 89) : clamped(x, -746, 710);
}

/// (e^x - 1) / 2, which is finite at the greatest exponent.
Value half_expm1(const Exponential& split) {
  const Value one = split.rest.like(1);
  const Value half_power = scaled(one, split.exponent - one);
  return multiply_add(half_power, split.rest, half_power - one.like(0.5));
}

Exponential split_exp_of_size(Value x) {
  return split_exp(lesser_of(x.like(is_single(x) ? 90 : 711), absolute(x)));
}

Value half_exp(const Exponential& split) {
  const Value one = split.rest.like(1);
  return scaled(split.rest + one, split.exponent - one);
}

/// x = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
FloatFields split_log(Value x) {
  const FloatFields split = split_binary(x, std::numbers::sqrt2_v<long double> / 2);
  return {split.exponent, split.fraction - x.like(1)};
}

/// log(1 + f) - f. With s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - s^2 P(s^2)).
Value log_correction(Value f) {
  const Value s = f / (f + f.like(2));
  const Value square = s * s;
  return s * (square * polynomial(square, log_f32, log_f64) - f);
}

Value with_log_edges(Value x, Value result) {
  const Value zero = x.like(0);
  result = select(x < x.like(infinity), result, x);
  result = select(x == zero, x.like(-infinity), result);
  return select(x < zero, x.like(NAN), result);
}

/// The logarithm of a positive f64 to 63 bits, by the series of 2 atanh(s).
Pair long_log(Value x) {
  const auto [exponent, f] = split_log(x);
  const Pair divisor = exact_sum(x.like(2), f);
  const Value s = f / divisor.head;
  const Pair back = exact_product(s, divisor.head);
  const Value s_tail = (f - back.head - back.tail - s * divisor.tail) / divisor.head;
  const Pair square = exact_product(s, s);
  const Pair cube = exact_product(square.head, s);
  const Value cube_tail = cube.tail + square.tail * s + x.like(3) * square.head * s_tail;

  constexpr double two_thirds = 2.0 / 3;
  constexpr double two_thirds_tail = two_thirds * 0x1p-54;
  const Pair second = exact_product(cube.head, x.like(two_thirds));
  Value series = x.like(0);
  for (int odd = 25; odd >= 5; odd -= 2) series = (series + x.like(2.0L / odd)) * square.head;
  const Pair leading = exact_sum(s + s, second.head);
  const Value small = leading.tail + (s_tail + s_tail) + second.tail +
                      cube_tail * x.like(two_thirds) + cube.head * x.like(two_thirds_tail);

  const LogTwo ln2 = log_two(x);
  const Pair total = exact_sum(exponent * x.like(ln2.head), leading.head);
  return exact_sum(total.head,
                   total.tail + small + exponent * x.like(ln2.tail) + cube.head * series);
}

/// For a positive and finite x.
Value positive_pow(Value x, Value y) {
  if (is_single(x))
    return convert(exp2(convert(y, Type::f64) * log2(convert(x, Type::f64))), Type::f32);
  // A greater exponent changes nothing, but would overflow in an exact product.
  y = clamped(y, -0x1p70L, 0x1p70L);
  const Pair logarithm = long_log(x);
  const Pair product = exact_product(y, logarithm.head);
  const Value head = within_exp_range(product.head);
  const auto [exponent, rest, shifted] =
      split_exp(head, select(head == product.head, product.tail + y * logarithm.tail, x.like(0)));
  return scaled(rest + x.like(1), exponent);
}

}  // namespace

Value exp(Value x) {
  const Exponential split = split_exp(within_exp_range(x));
  return scaled(split.rest + x.like(1), split.exponent);
}

Value exp_of_nonpositive(Value x) {
  constexpr int lift = 65;
  const Value bounded = greater_of(x.like(is_single(x) ? -104 : -746), x);
  return lifted_exp(bounded, lift) * x.like(std::ldexp(1.0L, -lift));
}

Value exp2(Value x) {
  x = is_single(x) ? clamped(x, -151, 129) : clamped(x, -1076, 1025);
  const Value exponent = nearest_whole(x);
  const Value rest = small_expm1((x - exponent) * x.like(std::numbers::ln2_v<long double>));
  return scaled(rest + x.like(1), exponent);
}

Value expm1(Value x) {
  const Exponential split = split_exp(clamped(x, -40, is_single(x) ? 89 : 710));
  return select(split.exponent == x.like(0), split.rest, half_expm1(split) * x.like(2));
}

Value sinh(Value x) {
  const Exponential split = split_exp_of_size(x);
  const Value half = x.like(0.5);
  const Value grown = half_expm1(split);
  const Value near = multiply_add(half, grown / (grown + half), grown);
  const Value large = half_exp(split);
  const Value size = absolute(x);
  const Value result = select(size < x.like(1), near, large - x.like(0.25) / large);
  return select(size < x.like(0x1p-30L), x, with_sign_of(result, x));
}

Value cosh(Value x) {
  const Value large = half_exp(split_exp_of_size(x));
  return large + x.like(0.25) / large;
}

Value tanh(Value x) {
  const Value size = absolute(x);
  const Value capped = lesser_of(x.like(is_single(x) ? 10 : 20), size);
  const auto [exponent, rest, shifted] = split_exp(capped + capped);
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
  const Value twice_erfc = lifted_exp(polynomial(beyond, log_erfc_f32, log_erfc_f64), 1);
  const Value far = multiply_add(twice_erfc, x.like(-0.5), one);
  return with_sign_of(select(size < one, near, far), x);
}

Value log(Value x) {
  const auto [exponent, f] = split_log(x);
  const LogTwo ln2 = log_two(x);
  const Value small = multiply_add(exponent, x.like(ln2.tail), log_correction(f)) + f;
  return with_log_edges(x, multiply_add(exponent, x.like(ln2.head), small));
}

Value log2(Value x) {
  const auto [exponent, f] = split_log(x);
  const Value scale = x.like(std::numbers::log2e_v<long double>);
  return with_log_edges(x, multiply_add(log_correction(f) + f, scale, exponent));
}

Value pow(Value x, Value y) {
  const Value zero = x.like(0);
  const Value one = x.like(1);
  const Value size = absolute(x);
  const Value endless = x.like(infinity);
  const Value at_edge = select((size == zero) ^ (y < zero), zero, endless);
  const Value is_edge = (size == zero) | (size == endless);
  Value result = select(is_edge, at_edge, positive_pow(size, y));

  const Value whole = round(y);
  const Value odd = (whole == y) & (round(y * x.like(0.5)) * x.like(2) != y);
  result = select(odd, with_sign_of(result, x), result);
  const Value undefined = (x < zero) & (size < endless) & (whole != y);
  result = select(undefined | is_nan(x) | is_nan(y), x.like(NAN), result);
  // Here the logarithm is 0, and an infinite exponent would make NaN of it.
  result = select((size == one) & (absolute(y) == endless), one, result);
  return select((y == zero) | (x == one), one, result);
}

Value log1p(Value x) {
  const Value one = x.like(1);
  const Value sum = one + x;
  // What the sum lost, through the logarithm's slope. It is NaN at 0 and at infinity.
  const Value lost = (x - (sum - one)) / sum;
  return log(sum) + select(is_nan(lost), x.like(0), lost);
}

}  // namespace assay::kernel
