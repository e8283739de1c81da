#include "emulator/instructions/arithmetic/formats.h"

#include <cfenv>
#include <cmath>
#include <limits>
#include <utility>

#include "emulator/instructions/arithmetic/lanewise.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace assay::emulator {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

float from_half(uint32_t bits) { return canonical(half_value(bits)); }
uint32_t from_brain(uint32_t bits) { return bits << 16; }

uint32_t to_half(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Adding a half leaves the sum's last bit worth 2^-24, and the host rounds to it.
  const uint32_t subnormal = to_bits(from_bits<float>(magnitude) + 0.5F) - to_bits(0.5F);
  const uint32_t finite = magnitude < 113U << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return magnitude > 0x7f800000 ? 0x7fff : finite | (bits >> 16 & 0x8000);
}

uint32_t to_brain(uint32_t bits) {
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

uint32_t without_subnormal(uint32_t bits, uint32_t exponent, uint32_t sign) {
  return (bits & exponent) == 0 ? bits & sign : bits;
}

void set_host_rounding(RoundingMode rounding) {
#ifdef __x86_64__
  constexpr std::array<unsigned, 4> modes = {_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO,
                                             _MM_ROUND_DOWN, _MM_ROUND_UP};
  _mm_setcsr(_MM_MASK_MASK | modes[static_cast<size_t>(rounding)]);
#else
  constexpr std::array<int, 4> modes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(modes[static_cast<size_t>(rounding)]);
#endif
}

void run_rounded(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  set_host_rounding(step.detail->rounding);
  step.detail->inner(warp, step, lanes);
  set_host_rounding(RoundingMode::nearest);
}

}  // namespace

Format format_of(Kind kind) {
  switch (kind) {
    case Kind::f16: return {5, 10};
    case Kind::bf16: return {8, 7};
    case Kind::tf32: return {8, 10};
    case Kind::f64: return {11, 52};
    case Kind::e4m3: return {4, 3, false};
    case Kind::e5m2: return {5, 2};
    case Kind::e2m3: return {2, 3, false, false};
    case Kind::e3m2: return {3, 2, false, false};
    case Kind::e2m1: return {2, 1, false, false};
    default: return {8, 23};
  }
}

double value_of(uint64_t bits, const Format& format) {
  const uint64_t magnitude = bits & (format.sign() - 1);
  const auto exponent = static_cast<int>(magnitude >> format.fraction_bits);
  const uint64_t leading = exponent == 0 ? 0 : uint64_t{1} << format.fraction_bits;
  double value = std::ldexp(static_cast<double>(leading | (bits & low_bits(format.fraction_bits))),
                            std::max(exponent, 1) - format.bias() - format.fraction_bits);
  if (magnitude > format.largest()) {
    value = format.has_infinity && magnitude == format.exponent_mask() ? INFINITY : NAN;
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

uint64_t encode(long double value, const Format& format, RoundingMode rounding, bool finite) {
  if (std::isnan(value)) return format.sign() - 1;
  const bool negative = std::signbit(value);
  const uint64_t sign = negative ? format.sign() : 0;
  const bool outward = rounding == (negative ? RoundingMode::down : RoundingMode::up);
  const bool to_nearest = rounding == RoundingMode::nearest || rounding == RoundingMode::away;
  const bool may_be_infinite = format.has_infinity && !finite;
  if (std::isinf(value)) return sign | (format.largest() + (may_be_infinite ? 1 : 0));
  if (value == 0) return sign;

  int exponent = 0;
  const auto digits = static_cast<uint64_t>(std::frexp(std::abs(value), &exponent) * 0x1p64L);
  const int biased = std::min(exponent - 1 + format.bias(), 1 << format.exponent_bits);
  const int dropped = std::min(63 - format.fraction_bits + std::max(1 - biased, 0), 65);
  const unsigned __int128 all = digits;
  auto magnitude = static_cast<uint64_t>(all >> dropped);
  const unsigned __int128 rest = all - (all >> dropped << dropped);
  const unsigned __int128 half = static_cast<unsigned __int128>(1) << (dropped - 1);
  const bool tie_goes_up = rounding == RoundingMode::away || (magnitude & 1) != 0;
  if (to_nearest ? rest > half || (rest == half && tie_goes_up) : outward && rest != 0) ++magnitude;
  // The leading bit carries into the exponent.
  magnitude += static_cast<uint64_t>(std::max(biased - 1, 0)) << format.fraction_bits;
  if (magnitude > format.largest()) {
    magnitude = format.largest() + (may_be_infinite && (to_nearest || outward) ? 1 : 0);
  }
  return sign | magnitude;
}

Operand widen(Decoder& decoder, Operand value, Kind kind) {
  if (kind != Kind::f16 && kind != Kind::bf16) return value;
  return decoder.compute((kind == Kind::f16 ? lanewise<from_half>() : lanewise<from_brain>())
                             .that_means({Meaning::Operation::convert, kind, Kind::f32}),
                         {value});
}

void narrow(Decoder& decoder, Operand out, Operand value, Kind kind) {
  decoder.emit((kind == Kind::f16 ? lanewise<to_half>() : lanewise<to_brain>())
                   .that_means({Meaning::Operation::convert, Kind::f32, kind}),
               out, {value});
}

void flush(Decoder& decoder, Operand out, Operand value, Kind kind) {
  const Format format = format_of(kind);
  decoder.emit(lanewise<without_subnormal>().that_means({Meaning::Operation::convert, kind}), out,
               {value, decoder.constant(format.exponent_mask()), decoder.constant(format.sign())});
}

Operand flushed(Decoder& decoder, Operand value, Kind kind) {
  const Operand out = decoder.temporary(value.bits);
  flush(decoder, out, value, kind);
  return out;
}

void round_last_step(Decoder& decoder, RoundingMode rounding) {
  if (rounding == RoundingMode::nearest) return;
  DecodedInstruction& step = decoder.code().steps.back();
  step.detail->rounding = rounding;
  step.detail->inner = std::exchange(step.run, run_rounded);
}

}  // namespace assay::emulator
