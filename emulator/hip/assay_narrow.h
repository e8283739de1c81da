// What HIP's 16-bit floats share: one class, its pairs, and the intrinsics on both.
// An operation is done in a wider type and rounded once.
#pragma once

#include <hip/hip_runtime.h>

namespace assay_hip {

#define ASSAY_HIP_COMPOUND(Self, sign) \
  ASSAY_HIP_BOTH Self& operator sign##=(Self other) { return *this = *this sign other; }

template <class Format>
struct Narrow {
  typename Format::Data data;

  Narrow() = default;
  template <class Number, std::enable_if_t<!std::is_class<Number>::value, int> = 0>
  ASSAY_HIP_BOTH Narrow(Number value) : data(Format::rounded(value)) {}
  ASSAY_HIP_BOTH Narrow(typename Format::Raw raw)
      : data(__builtin_bit_cast(typename Format::Data, raw)) {}

  ASSAY_HIP_BOTH operator float() const { return Format::widened(data); }
  ASSAY_HIP_BOTH operator typename Format::Raw() const {
    return __builtin_bit_cast(typename Format::Raw, data);
  }

  static ASSAY_HIP_BOTH Narrow round_to_bfloat16(float value) { return value; }

  ASSAY_HIP_COMPOUND(Narrow, +)
  ASSAY_HIP_COMPOUND(Narrow, -)
  ASSAY_HIP_COMPOUND(Narrow, *)
  ASSAY_HIP_COMPOUND(Narrow, /)
};

template <class Format>
struct alignas(4) Pair {
  Narrow<Format> x, y;

  Pair() = default;
  ASSAY_HIP_BOTH Pair(Narrow<Format> low, Narrow<Format> high) : x(low), y(high) {}

  ASSAY_HIP_COMPOUND(Pair, +)
  ASSAY_HIP_COMPOUND(Pair, -)
  ASSAY_HIP_COMPOUND(Pair, *)
  ASSAY_HIP_COMPOUND(Pair, /)
};

// Beside any other number, one of these counts as a float.
#define ASSAY_HIP_NARROW_OPERATOR(sign)                                             \
  template <class Format>                                                           \
  ASSAY_HIP_BOTH Narrow<Format> operator sign(Narrow<Format> a, Narrow<Format> b) { \
    return float(a) sign float(b);                                                  \
  }                                                                                 \
  template <class Format>                                                           \
  ASSAY_HIP_BOTH Pair<Format> operator sign(Pair<Format> a, Pair<Format> b) {       \
    return {a.x sign b.x, a.y sign b.y};                                            \
  }

ASSAY_HIP_NARROW_OPERATOR(+)
ASSAY_HIP_NARROW_OPERATOR(-)
ASSAY_HIP_NARROW_OPERATOR(*)
ASSAY_HIP_NARROW_OPERATOR(/)

template <class Format>
ASSAY_HIP_BOTH Narrow<Format> operator-(Narrow<Format> a) {
  return -float(a);
}

struct RawBits {
  unsigned short x;
};

/// `Tag` keeps HIP's two classes for it apart.
template <class Tag>
struct Brain {
  static constexpr char letter = 'b';
  using Data = unsigned short;
  using Raw = RawBits;

  static ASSAY_HIP_BOTH float widened(Data bits) {
    return __builtin_bit_cast(float, unsigned(bits) << 16);
  }
  static ASSAY_HIP_BOTH Data rounded(float value) {
    const auto bits = __builtin_bit_cast(unsigned, value);
    return (value != value ? bits | 1 << 22 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

}  // namespace assay_hip

#define ASSAY_HIP_BOTH_IS(Result, name, parameters, ...) \
  ASSAY_HIP_BOTH Result name parameters { return __VA_ARGS__; }

#define ASSAY_HIP_NARROW_OF_ONE(One, Two, single, paired, ...) \
  ASSAY_HIP_DEVICE One single(One given) {                     \
    const float x = given;                                     \
    return __VA_ARGS__;                                        \
  }                                                            \
  ASSAY_HIP_DEVICE Two paired(Two a) { return {single(a.x), single(a.y)}; }

#define ASSAY_HIP_NARROW_OF_TWO(One, Two, name, ...) \
  ASSAY_HIP_DEVICE One name(One a, One b) {          \
    const float x = a, y = b;                        \
    return __VA_ARGS__;                              \
  }                                                  \
  ASSAY_HIP_DEVICE Two name##2(Two a, Two b) { return {name(a.x, b.x), name(a.y, b.y)}; }

#define ASSAY_HIP_NARROW_FUNCTIONS(One, Two, name)                                            \
  ASSAY_HIP_BOTH_IS(One, __float2##name, (float x), x)                                        \
  ASSAY_HIP_BOTH_IS(One, __float2##name##_rn, (float x), x)                                   \
  ASSAY_HIP_BOTH_IS(One, __double2##name, (double x), x)                                      \
  ASSAY_HIP_BOTH_IS(One, __int2##name##_rn, (int x), x)                                       \
  ASSAY_HIP_BOTH_IS(float, __##name##2float, (One x), x)                                      \
  ASSAY_HIP_BOTH_IS(Two, make_##name##2, (One x, One y), {x, y})                              \
  ASSAY_HIP_BOTH_IS(Two, __halves2##name##2, (One x, One y), {x, y})                          \
  ASSAY_HIP_BOTH_IS(Two, __##name##2##name##2, (One x), {x, x})                               \
  ASSAY_HIP_BOTH_IS(Two, __float2##name##2_rn, (float x), {x, x})                             \
  ASSAY_HIP_BOTH_IS(Two, __floats2##name##2_rn, (float x, float y), {x, y})                   \
  ASSAY_HIP_BOTH_IS(Two, __float22##name##2_rn, (float2 pair), {pair.x, pair.y})              \
  ASSAY_HIP_BOTH_IS(float2, __##name##22float2, (Two pair), {pair.x, pair.y})                 \
  ASSAY_HIP_BOTH_IS(One, __low2##name, (Two pair), pair.x)                                    \
  ASSAY_HIP_BOTH_IS(One, __high2##name, (Two pair), pair.y)                                   \
  ASSAY_HIP_BOTH_IS(float, __low2float, (Two pair), pair.x)                                   \
  ASSAY_HIP_BOTH_IS(float, __high2float, (Two pair), pair.y)                                  \
  ASSAY_HIP_BOTH_IS(Two, __lowhigh2highlow, (Two pair), {pair.y, pair.x})                     \
  ASSAY_HIP_BOTH_IS(short, __##name##_as_short, (One x), __builtin_bit_cast(short, x))        \
  ASSAY_HIP_BOTH_IS(uint16_t, __##name##_as_ushort, (One x), __builtin_bit_cast(uint16_t, x)) \
  ASSAY_HIP_BOTH_IS(One, __short_as_##name, (short x), __builtin_bit_cast(One, x))            \
  ASSAY_HIP_BOTH_IS(One, __ushort_as_##name, (uint16_t x), __builtin_bit_cast(One, x))        \
  ASSAY_HIP_BOTH_IS(bool, __heq, (One a, One b), a == b)                                      \
  ASSAY_HIP_BOTH_IS(bool, __hne, (One a, One b), a<b || a> b)                                 \
  ASSAY_HIP_BOTH_IS(bool, __hlt, (One a, One b), a < b)                                       \
  ASSAY_HIP_BOTH_IS(bool, __hle, (One a, One b), a <= b)                                      \
  ASSAY_HIP_BOTH_IS(bool, __hgt, (One a, One b), a > b)                                       \
  ASSAY_HIP_BOTH_IS(bool, __hge, (One a, One b), a >= b)                                      \
  ASSAY_HIP_BOTH_IS(bool, __hisnan, (One x), __builtin_isnan(float(x)))                       \
  ASSAY_HIP_BOTH_IS(bool, __hisinf, (One x), __builtin_isinf(float(x)))                       \
  ASSAY_HIP_BOTH_IS(One, __hfma, (One a, One b, One c), double(a) * double(b) + double(c))    \
  ASSAY_HIP_BOTH_IS(Two, __hfma2, (Two a, Two b, Two c),                                      \
                    {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)})                           \
  ASSAY_HIP_BOTH_IS(Two, __h2div, (Two a, Two b), a / b)                                      \
  ASSAY_HIP_NARROW_OF_TWO(One, Two, __hadd, x + y)                                            \
  ASSAY_HIP_NARROW_OF_TWO(One, Two, __hsub, x - y)                                            \
  ASSAY_HIP_NARROW_OF_TWO(One, Two, __hmul, (x * y))                                          \
  ASSAY_HIP_NARROW_OF_TWO(One, Two, __hdiv, x / y)                                            \
  ASSAY_HIP_NARROW_OF_TWO(One, Two, __hmax, fmaxf(x, y))                                      \
  ASSAY_HIP_NARROW_OF_TWO(One, Two, __hmin, fminf(x, y))                                      \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, __hneg, __hneg2, -x)                                      \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, __habs, __habs2, fabsf(x))                                \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hexp, h2exp, expf(x))                                     \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hexp2, h2exp2, exp2f(x))                                  \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hlog, h2log, logf(x))                                     \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hlog2, h2log2, log2f(x))                                  \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hsin, h2sin, sinf(x))                                     \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hcos, h2cos, cosf(x))                                     \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hsqrt, h2sqrt, sqrtf(x))                                  \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hrsqrt, h2rsqrt, 1 / sqrtf(x))                            \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hrcp, h2rcp, 1 / x)                                       \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hfloor, h2floor, floorf(x))                               \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hceil, h2ceil, ceilf(x))                                  \
  ASSAY_HIP_NARROW_OF_ONE(One, Two, hrint, h2rint, rintf(x))
