// HIP's half and half2 on the emulator.
// Both hold the compiler's own _Float16.
#pragma once

#include <hip/assay_narrow.h>

namespace assay_hip {

struct HalfPrecision {
  static constexpr char letter = 'h';
  using Data = _Float16;
  using Raw = RawBits;

  static ASSAY_HIP_BOTH float widened(Data value) { return value; }
  template <class Number>
  static ASSAY_HIP_BOTH Data rounded(Number value) {
    return Data(value);
  }
};

}  // namespace assay_hip

using __half_raw = assay_hip::RawBits;
using __half = assay_hip::Narrow<assay_hip::HalfPrecision>;
using __half2 = assay_hip::Pair<assay_hip::HalfPrecision>;
using half = __half;
using half2 = __half2;

ASSAY_HIP_NARROW_FUNCTIONS(__half, __half2, half)

ASSAY_HIP_DEVICE int __half2int_rn(__half x) { return __float2int_rn(x); }
ASSAY_HIP_DEVICE int __half2int_rz(__half x) { return __float2int_rz(x); }
