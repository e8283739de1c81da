// Floating-point formats of any width: their values, and rounding into them.
// Also the steps by which f16 and bf16 instructions borrow the arithmetic of f32.
#pragma once

#include <bit>

#include "emulator/decode/decoder.h"

namespace assay::emulator {

struct Format {
  int exponent_bits = 0;
  int fraction_bits = 0;
  bool has_infinity = true;
  bool has_nan = true;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  [[nodiscard]] uint64_t exponent_mask() const { return low_bits(exponent_bits) << fraction_bits; }
  [[nodiscard]] uint64_t largest() const {
    return has_infinity ? exponent_mask() - 1 : sign() - (has_nan ? 2 : 1);
  }
};

/// tf32 is given as its 19 bits, without the 13 zeros that follow them in a register.
Format format_of(Kind kind);

double value_of(uint64_t bits, const Format& format);

/// A long double holds every double and every 64-bit integer, so this rounds only once.
/// With `finite`, or in a format with no infinity, what is too large becomes the largest value.
uint64_t encode(long double value, const Format& format, RoundingMode rounding,
                bool finite = false);

inline constexpr uint32_t canonical_nan = 0x7fffffff;

inline float canonical(float value) {
  return value == value ? value : std::bit_cast<float>(canonical_nan);
}

/// Without branches, so that loops over it vectorise. A NaN keeps its payload.
inline float half_value(uint32_t bits) {
  const uint32_t shifted = (bits & 0x7fff) << 13;
  const uint32_t normal = shifted + ((shifted >= 0x0f800000 ? 224U : 112U) << 23);
  const auto subnormal =
      std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(bits & 0x3ff)) * 0x1p-24F);
  return std::bit_cast<float>((shifted < 0x00800000 ? subnormal : normal) | (bits & 0x8000) << 16);
}

/// An f16 or bf16 as an f32. Other kinds stay as they are.
Operand widen(Decoder& decoder, Operand value, Kind kind);
/// Rounds an f32 to the nearest f16 or bf16.
void narrow(Decoder& decoder, Operand out, Operand value, Kind kind);
/// Subnormals become zeros of the same sign.
void flush(Decoder& decoder, Operand out, Operand value, Kind kind);
Operand flushed(Decoder& decoder, Operand value, Kind kind);

/// Makes the last step run under a rounding mode of the host's.
void round_last_step(Decoder& decoder, RoundingMode rounding);

}  // namespace assay::emulator
