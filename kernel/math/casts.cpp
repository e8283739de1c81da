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

/// A minifloat's fields, as they lie in an f32.
struct MinifloatFields {
  Type type;
  FloatFormat format = format_of(type);
  int sign = bit_size(type) - 1;  ///< Its bit.
  int shift = 24 - format.precision;
  int64_t rebias = int64_t{126 + format.min_exponent} << 23;
  /// The pattern that an overflow gives. All above it are NaN.
  int last = !format.has_nan ? (1 << sign) - 1 : format.saturates ? 0x7e : 0x7c;
};

Value from_minifloat(Value x) {
  const MinifloatFields fields{x.type};
  const Value bits = convert(bits_of(x), Type::i32);
  const Value size = bits & bits.like((1 << fields.sign) - 1);
  const Value normal = reinterpret((size << fields.shift) + bits.like(fields.rebias), Type::f32);
  const Value subnormal =
      convert(size, Type::f32) *
      normal.like(std::ldexp(1.0L, fields.format.min_exponent - fields.format.precision + 1));
  Value result = select(size < bits.like(1 << (fields.format.precision - 1)), subnormal, normal);
  if (!fields.format.saturates)
    result = select(size == bits.like(fields.last), result.like(infinity), result);
  result = select(bits.like(fields.last) < size, result.like(NAN), result);
  return with_sign_of(result, reinterpret(bits << (31 - fields.sign), Type::f32));
}

Value to_minifloat(Value x, Type type) {
  const MinifloatFields fields{type};
  const Value size = absolute(x);
  const Value bits = reinterpret(size, Type::i32);
  const Value one = bits.like(1);
  const Value to_even = bits.like((1 << (fields.shift - 1)) - 1) + ((bits >> fields.shift) & one);
  const Value normal = (bits - bits.like(fields.rebias) + to_even) >> fields.shift;
  // In a sum with this, the last place is the least subnormal.
  const Value shifter = x.like(std::ldexp(1.0L, fields.format.min_exponent + fields.shift));
  const Value subnormal = reinterpret(size + shifter, Type::i32) - reinterpret(shifter, Type::i32);
  Value pattern = select(size < x.like(std::ldexp(1.0L, fields.format.min_exponent)), subnormal,
                         lesser_of(normal, bits.like(fields.last)));
  pattern = select(is_nan(x), bits.like((1 << fields.sign) - 1), pattern);
  Value sign = (reinterpret(x, Type::i32) >> (31 - fields.sign)) & bits.like(1 << fields.sign);
  if (!fields.format.has_nan) sign = select(is_nan(x), bits.like(0), sign);
  return reinterpret(convert(pattern | sign, Type::u8), type);
}

/// Its least value is a subnormal f32.
Value from_scale(Value x) {
  const Value field = convert(bits_of(x), Type::i32);
  const Value bits = select(field == field.like(0), field.like(0x400000), field << 23);
  return reinterpret(select(field == field.like(0xff), field.like(0x7fc00000), bits), Type::f32);
}

Value to_scale(Value x) {
  const Value bits = reinterpret(x, Type::i32);
  const Value field = (lesser_of(bits, bits.like(0x7f000000)) + bits.like(0x400000)) >> 23;
  const Value pattern = select(bits < bits.like(0x600000), bits.like(0), field);
  return reinterpret(convert(select(is_nan(x), bits.like(0xff), pattern), Type::u8), Type::f8e8m0);
}

Value from_nibble(Value x) {
  const Value byte = convert(bits_of(x), Type::i32);
  const Value low = byte & byte.like(15);
  return x.type == Type::u4 ? low : (low ^ byte.like(8)) - byte.like(8);
}

Value to_nibble(Value x, Type type) {
  Value whole = cast(x, Type::i32);
  if (is_float(x.type)) {
    whole = greater_of(lesser_of(whole, whole.like(static_cast<long double>(greatest_value(type)))),
                       whole.like(static_cast<long double>(least_value(type))));
  }
  return reinterpret(convert(whole & whole.like(15), Type::u8), type);
}

}  // namespace

Value cast(Value x, Type type) {
  if (x.type == type) return x;
  if (is_half(x.type)) return cast(convert(x, Type::f32), type);
  if (is_nibble(x.type)) return cast(from_nibble(x), type);
  if (is_minifloat(x.type))
    return cast(x.type == Type::f8e8m0 ? from_scale(x) : from_minifloat(x), type);
  if (is_nibble(type)) return to_nibble(x, type);
  if (is_half(type) || is_minifloat(type)) {
    const bool fits_f32 = x.type == Type::f32 || byte_size(x.type) <= 2;
    const Value single =
        fits_f32 ? convert(x, Type::f32) : rounded_to_odd(is_float(x.type) ? x : sticky_double(x));
    if (is_half(type)) return convert(single, type);
    return type == Type::f8e8m0 ? to_scale(single) : to_minifloat(single, type);
  }
  return is_float(x.type) && is_integer(type) ? saturated(x, type) : convert(x, type);
}

}  // namespace assay::kernel
