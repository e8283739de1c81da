// What the patterns of the two 8-bit floats mean.
// Files and the oracle read them through this. Kernels have conversions of their own.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "domains/tensor/type.h"

namespace assay {

inline double fp8_value(uint64_t bits, Type type) {
  const FloatFormat format = format_of(type);
  const int hidden = 1 << (format.precision - 1);
  const auto size = static_cast<int>(bits & 0x7f);
  const int field = size / hidden;
  double magnitude = std::ldexp(field == 0 ? size : hidden + size % hidden,
                                std::max(field, 1) + format.min_exponent - format.precision);
  if (size >= (format.saturates ? 0x7f : 0x80 - hidden))
    magnitude = size % hidden == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  return (bits & 0x80) != 0 ? -magnitude : magnitude;
}

}  // namespace assay
