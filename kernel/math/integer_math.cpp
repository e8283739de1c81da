// Whole numbers: rounding to them, remainders, and the integer primitives that take several steps.
#include "kernel/math/floats.h"
#include "kernel/math/math.h"

namespace assay::kernel {
namespace {

/// The bits of a number that is not negative.
int value_bits(Type type) { return 8 * byte_size(type) - (is_signed_integer(type) ? 1 : 0); }

/// a b, less the multiple of the modulus that leaves about half of it or less. All are whole f64,
/// with the modulus below 2^53 and |a b| up to 2^51 times that, so every step is exact.
Value centred_product(Value a, Value b, Value modulus) {
  const Pair product = exact_product(a, b);
  const Pair multiple = exact_product(round(product.head / modulus), modulus);
  const Value rest = (product.head - multiple.head) + (product.tail - multiple.tail);
  return rest - nearest_whole(rest / modulus) * modulus;
}

/// For positive and finite f64 with a >= b, whose exponents are less than 48 * 2^squarings apart.
Value positive_remainder(Value a, Value b, int squarings) {
  const Value one = a.like(1);
  const Value whole = a.like(0x1p52L);
  const FloatFields top = split_binary(a, 1);
  const FloatFields bottom = split_binary(b, 1);
  const Value modulus = bottom.fraction * whole;
  const Value distance = clamped(top.exponent - bottom.exponent, 0, 48 << squarings);

  // 2^distance, by squaring and doubling.
  const auto leading = [&](int dropped) { return floor(distance * a.like(1.0L / (1 << dropped))); };
  Value done = leading(squarings);
  Value power = scaled(one, done);
  for (int dropped = squarings; dropped-- > 0;) {
    const Value next = leading(dropped);
    power = centred_product(power, power, modulus) * (next - done - done + one);
    power = power - nearest_whole(power / modulus) * modulus;
    done = next;
  }
  Value first = top.fraction * whole;
  first = first - nearest_whole(first / modulus) * modulus;
  const Value rest = centred_product(first, power, modulus);
  return select(rest < a.like(0), rest + modulus, rest) * a.like(0x1p-52L) *
         scaled(one, bottom.exponent);
}

/// Moves a truncated division's remainder to the divisor's side of zero.
Value with_divisors_sign(Value rest, Value divisor) {
  const Value zero = rest.like(0);
  return select((rest != zero) & ((rest < zero) ^ (divisor < zero)), rest + divisor, rest);
}

}  // namespace

Value round(Value x) {
  const Value whole = x.like(std::ldexp(1.0L, format_of(x.type).precision - 1));
  const Value size = absolute(x);
  return select(size < whole, with_sign_of(size + whole - whole, x), x);
}

Value floor(Value x) {
  const Value nearest = round(x);
  return select(x < nearest, nearest - x.like(1), nearest);
}

Value remainder(Value x, Value y) {
  const Value a = absolute(x);
  const Value b = absolute(y);
  const Value wide =
      positive_remainder(convert(a, Type::f64), convert(b, Type::f64), is_single(x) ? 3 : 6);
  const Value rest = with_sign_of(select(a < b, a, convert(wide, x.type)), x);
  return select((a < x.like(infinity)) & (x.like(0) < b), with_divisors_sign(rest, y), x.like(NAN));
}

Value integer_quotient(Value a, Value b, Value live) {
  const Value zero = b == b.like(0);
  a.builder->trap(zero & live);
  if (!is_signed_integer(a.type)) return a / select(zero, b.like(1), b);
  // The least integer over -1 wraps, where the processor's division would trap.
  const Value negates = b == b.like(-1);
  const Value quotient = a / select(zero | negates, b.like(1), b);
  return select(negates, -a, quotient);
}

Value integer_remainder(Value a, Value b, Value live) {
  const Value rest = a - integer_quotient(a, b, live) * b;
  return is_signed_integer(a.type) ? with_divisors_sign(rest, b) : rest;
}

Value integer_pow(Value a, Value b, Value live) {
  if (is_signed_integer(b.type)) a.builder->trap((b < b.like(0)) & live);
  const Value one = a.like(1);
  Value power = one;
  for (int bit = 0; bit < value_bits(b.type); ++bit) {
    power = power * select(((b >> bit) & one) == one, a, one);
    a = a * a;
  }
  return power;
}

Value integer_sqrt(Value a, Value live) {
  if (is_signed_integer(a.type)) a.builder->trap((a < a.like(0)) & live);
  // A bit of the root at a time. `a` keeps what the root's square has left of it.
  Value root = a.like(0);
  for (int place = 8 * byte_size(a.type) - 2; place >= 0; place -= 2) {
    const Value bit = bits_of(a).like(std::ldexp(1.0L, place));
    const Value trial = bits_of(root) + bit;
    const Value fits = trial <= bits_of(a);
    a = reinterpret(select(fits, bits_of(a) - trial, bits_of(a)), a.type);
    root = reinterpret((bits_of(root) >> 1) + select(fits, bit, bit.like(0)), a.type);
  }
  return root;
}

Value integer_log2(Value a, Value live) {
  a.builder->trap((a <= a.like(0)) & live);
  Value places = a.like(0);
  for (int step = 4 * byte_size(a.type); step > 0; step /= 2) {
    const Value reaches = (a >> step) != a.like(0);
    places = select(reaches, places + a.like(step), places);
    a = select(reaches, a >> step, a);
  }
  return places;
}

Value shift(bool left, Value a, Value count) {
  const int width = 8 * byte_size(a.type);
  const Value emptied = !left && is_signed_integer(a.type) ? a >> (width - 1) : a.like(0);
  for (int step = 1; step < width; step *= 2)
    a = select((count & count.like(step)) != count.like(0), left ? a << step : a >> step, a);
  return select(bits_of(count) < bits_of(count).like(width), a, emptied);
}

}  // namespace assay::kernel
