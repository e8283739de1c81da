// Casts between all types, each with one rounding.
#include "kernel/math/floats.h"
#include "kernel/math/math.h"

namespace assay::kernel {
namespace {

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
  const Value unfit = too_large | too_small | is_nan(x);
  const Value whole = convert(select(unfit, x.like(0), x), type);
  const Value capped = select(too_large, whole.like(greatest), whole);
  return select(too_small, whole.like(least), capped);
}

/// An 8-bit float's fields, as they lie in an f32.
struct Fp8Format {
  FloatFormat format;
  int shift = 24 - format.precision;
  int64_t rebias = int64_t{126 + format.min_exponent} << 23;
  /// The pattern that an overflow gives. All above it are NaN.
  int last = format.saturates ? 0x7e : 0x7c;
};

Value from_fp8(Value x) {
  const Fp8Format quarter{format_of(x.type)};
  const Value bits = convert(bits_of(x), Type::i32);
  const Value size = bits & bits.like(0x7f);
  const Value normal = reinterpret((size << quarter.shift) + bits.like(quarter.rebias), Type::f32);
  const Value subnormal =
      convert(size, Type::f32) *
      normal.like(std::ldexp(1.0L, quarter.format.min_exponent - quarter.format.precision + 1));
  Value result = select(size < bits.like(1 << (quarter.format.precision - 1)), subnormal, normal);
  if (!quarter.format.saturates)
    result = select(size == bits.like(quarter.last), result.like(infinity), result);
  result = select(bits.like(quarter.last) < size, result.like(NAN), result);
  return with_sign_of(result, reinterpret(bits << 24, Type::f32));
}

Value to_fp8(Value x, Type type) {
  const Fp8Format quarter{format_of(type)};
  const Value size = absolute(x);
  const Value bits = reinterpret(size, Type::i32);
  const Value one = bits.like(1);
  const Value to_even = bits.like((1 << (quarter.shift - 1)) - 1) + ((bits >> quarter.shift) & one);
  const Value normal = (bits - bits.like(quarter.rebias) + to_even) >> quarter.shift;
  // In a sum with this, the last place is the least subnormal.
  const Value shifter = x.like(std::ldexp(1.0L, quarter.format.min_exponent + quarter.shift));
  const Value subnormal = reinterpret(size + shifter, Type::i32) - reinterpret(shifter, Type::i32);
  Value pattern = select(size < x.like(std::ldexp(1.0L, quarter.format.min_exponent)), subnormal,
                         lesser_of(normal, bits.like(quarter.last)));
  pattern = select(is_nan(x), bits.like(0x7f), pattern);
  const Value sign = (reinterpret(x, Type::i32) >> 24) & bits.like(0x80);
  return reinterpret(convert(pattern | sign, Type::u8), type);
}

}  // namespace

Value cast(Value x, Type type) {
  if (x.type == type) return x;
  if (is_half(x.type)) return cast(convert(x, Type::f32), type);
  if (is_fp8(x.type)) return cast(from_fp8(x), type);
  if (is_half(type) || is_fp8(type)) {
    const bool fits_f32 = x.type == Type::f32 || byte_size(x.type) <= 2;
    const Value single =
        fits_f32 ? convert(x, Type::f32) : rounded_to_odd(is_float(x.type) ? x : sticky_double(x));
    return is_half(type) ? convert(single, type) : to_fp8(single, type);
  }
  return is_float(x.type) && is_integer(type) ? saturated(x, type) : convert(x, type);
}

}  // namespace assay::kernel
