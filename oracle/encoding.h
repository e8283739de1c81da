// The oracle's own reading and writing of elements, shared with no backend.
// A long double holds a value of every element type exactly.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>

#include "domains/tensor/minifloat.h"
#include "domains/tensor/tensor.h"

namespace assay::oracle {

static_assert(std::numeric_limits<long double>::digits >= 64, "long double must hold a u64");

inline double half_value(uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double special = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  const double magnitude = exponent == 31  ? special
                           : exponent == 0 ? fraction * 0x1p-24
                                           : (1024 + fraction) * (1 << exponent) * 0x1p-25;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

double greatest_finite(FloatFormat format);

/// Exact, unless Real is double and the element is an integer beyond 2^53.
template <class Real>
[[gnu::always_inline]] inline Real value_at(const Tensor& tensor, int64_t offset) {
  switch (tensor.type) {
    case Type::f64: return tensor.read<double>(offset);
    case Type::f32: return tensor.read<float>(offset);
    case Type::f16: return half_value(tensor.read<uint16_t>(offset));
    case Type::bf16: return std::bit_cast<float>(uint32_t{tensor.read<uint16_t>(offset)} << 16);
    case Type::f8e4m3:
    case Type::f8e5m2:
    case Type::f8e8m0:
    case Type::f6e2m3:
    case Type::f6e3m2:
    case Type::f4e2m1: return minifloat_value(tensor.read<uint8_t>(offset), tensor.type);
    case Type::i4:
    case Type::u4: return nibble_value(tensor.read<uint8_t>(offset), tensor.type);
    case Type::i8: return tensor.read<int8_t>(offset);
    case Type::i16: return tensor.read<int16_t>(offset);
    case Type::i32: return tensor.read<int32_t>(offset);
    case Type::i64: return static_cast<Real>(tensor.read<int64_t>(offset));
    default: return static_cast<Real>(tensor.bits(offset));
  }
}

/// To nearest with ties to even, whatever the processor's rounding mode. Overflow gives infinity,
/// if the format has one.
template <class Real>
Real rounded(Real value, FloatFormat format) {
  if (format.saturates) {
    const auto greatest = static_cast<Real>(greatest_finite(format));
    if (std::isnan(value) && !format.has_nan) return greatest;
    if (format.is_scale) value = std::max(value, std::ldexp(Real{1}, format.min_exponent));
    if (std::abs(value) > greatest) return std::copysign(greatest, value);
  }
  if (value == 0 || !std::isfinite(value)) return value;
  const int spacing = std::max(std::ilogb(value), format.min_exponent) - (format.precision - 1);
  const Real steps = std::scalbn(std::abs(value), -spacing);
  const auto below = static_cast<int64_t>(steps);
  const Real rest = steps - static_cast<Real>(below);
  const auto nearest = static_cast<Real>(below + (rest > 0.5 || (rest == 0.5 && below % 2 == 1)));
  const bool overflows = nearest != 0 && std::ilogb(nearest) + spacing > format.max_exponent;
  return std::copysign(
      overflows ? std::numeric_limits<Real>::infinity() : std::scalbn(nearest, spacing), value);
}

/// What `cast` means: floats round, integers truncate and saturate, and NaN gives the integer 0.
template <class Real>
Real cast_value(Real value, Type type) {
  if (is_float(type)) return rounded(value, format_of(type));
  if (type == Type::boolean) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  return std::clamp(std::trunc(value), static_cast<Real>(least_value(type)),
                    static_cast<Real>(greatest_value(type)));
}

/// Keeps the low bits, as fixed-width integers do. Anything but zero is a true bool.
WideInt wrapped(WideInt value, Type type);

/// The same as the plain casts, which call a slow routine even for values that fit a word.
template <class Real>
WideInt to_wide_int(Real value) {
  return std::abs(value) < static_cast<Real>(0x1p63) ? static_cast<int64_t>(value)
                                                     : static_cast<WideInt>(value);
}
template <class Real>
Real from_wide_int(WideInt value) {
  const auto word = static_cast<int64_t>(value);
  return word == value ? static_cast<Real>(word) : static_cast<Real>(value);
}

/// `value` must be one that the tensor's type holds.
void store_value(const Tensor& tensor, int64_t offset, long double value);

/// A float's pattern, which must be one that the type holds, and the reverse.
uint64_t pattern_of(long double value, Type type);
long double value_of_pattern(uint64_t bits, Type type);

/// The shortest text that tells this element from its neighbours.
std::string value_text(long double value, Type type);

}  // namespace assay::oracle
