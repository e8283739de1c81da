// What the patterns of the floats of 8 bits or fewer mean.
// Files and the oracle read them through this. Kernels have conversions of their own.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "domains/tensor/type.h"

namespace assay {

inline double minifloat_value(uint64_t bits, Type type) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const FloatFormat format = format_of(type);
  if (format.is_scale)
    return bits == 0xff ? nan : std::ldexp(1.0, static_cast<int>(bits) + format.min_exponent);
  const int hidden = 1 << (format.precision - 1);
  const int sign = 1 << (bit_size(type) - 1);
  const auto size = static_cast<int>(bits & (sign - 1));
  const int field = size / hidden;
  double magnitude = std::ldexp(field == 0 ? size : hidden + size % hidden,
                                std::max(field, 1) + format.min_exponent - format.precision);
  if (format.has_nan && size >= (format.saturates ? sign - 1 : sign - hidden))
    magnitude = size % hidden == 0 ? HUGE_VAL : nan;
  return (bits & sign) != 0 ? -magnitude : magnitude;
}

/// The value of an i4 or a u4, which is in the low half of its byte.
constexpr int nibble_value(uint64_t bits, Type type) {
  const auto low = static_cast<int>(bits & 15);
  return type == Type::i4 && low >= 8 ? low - 16 : low;
}

}  // namespace assay
