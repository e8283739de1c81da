#include "kernel/math/floats.h"

#include "kernel/math/math.h"

namespace assay::kernel {
namespace {

/// Veltkamp's split, into two halves of 26 bits.
Pair halves(Value x) {
  const Value spread = x * x.like(0x1p27L + 1);
  const Value head = spread - (spread - x);
  return {head, x - head};
}

}  // namespace

Value polynomial(Value x, std::span<const double> coefficients) {
  Value sum = x.like(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;)
    sum = multiply_add(sum, x, x.like(coefficients[i]));
  return sum;
}

Value polynomial(Value x, std::span<const double> for_f32, std::span<const double> for_f64) {
  return polynomial(x, is_single(x) ? for_f32 : for_f64);
}

Value is_nan(Value x) { return x != x; }  // NOLINT(misc-redundant-expression)

Value clamped(Value x, long double low, long double high) {
  const Value floored = greater_of(x.like(low), x);
  return lesser_of(x.like(high), floored);
}

Value scaled(Value x, Value exponent) {
  return x.builder->apply(Operation::scale, x.type, {x, exponent});
}

Value square_root(Value x) { return x.builder->apply(Operation::square_root, x.type, {x}); }

Value with_sign_of(Value size, Value x) {
  const Value sign = bits_of(x) ^ bits_of(absolute(x));
  return reinterpret(bits_of(size) | sign, x.type);
}

Value shifter_for(Value x) { return x.like(std::ldexp(1.5L, format_of(x.type).precision - 1)); }

Value nearest_whole(Value x) {
  const Value shifter = shifter_for(x);
  return x + shifter - shifter;
}

FloatFields split_binary(Value x, long double least) {
  const FloatFormat format = format_of(x.type);
  const Value subnormal = x < x.like(std::ldexp(1.0L, format.min_exponent));
  const Value normal = select(subnormal, x * x.like(std::ldexp(1.0L, format.precision)), x);
  const Type whole = integer_type(byte_size(x.type), true);
  const Value bits = reinterpret(normal, whole);
  const Value steps = (bits - reinterpret(x.like(least), whole)) >> (format.precision - 1);
  const Value lifted = select(subnormal, x.like(format.precision), x.like(0));
  return {convert(convert(steps, Type::i32), x.type) - lifted,
          reinterpret(bits - (steps << (format.precision - 1)), x.type)};
}

Pair exact_sum(Value a, Value b) {
  const Value sum = a + b;
  const Value from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

Pair exact_product(Value a, Value b) {
  const Value product = a * b;
  if (a.builder->fuses()) return {product, multiply_add(a, b, -product)};
  const Pair x = halves(a);
  const Pair y = halves(b);
  return {product, x.head * y.head - product + x.head * y.tail + x.tail * y.head + x.tail * y.tail};
}

}  // namespace assay::kernel
