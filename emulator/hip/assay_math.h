// The device's <cmath> and HIP's arithmetic intrinsics. They come before the host's <cmath>, whose
// constexpr functions would otherwise count as the device's too.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <type_traits>

#define ASSAY_HIP_OVERLOADS_OF_ONE(name)                                            \
  static ASSAY_HIP_DEVICE float name(float x) { return name##f(x); }                \
  template <class Whole, std::enable_if_t<std::is_integral<Whole>::value, int> = 0> \
  static ASSAY_HIP_DEVICE double name(Whole x) {                                    \
    return name(double(x));                                                         \
  }                                                                                 \
  namespace std {                                                                   \
  using ::name;                                                                     \
  using ::name##f;                                                                  \
  }

#define ASSAY_HIP_OVERLOADS_OF_TWO(name)                                                          \
  static ASSAY_HIP_DEVICE float name(float x, float y) { return name##f(x, y); }                  \
  template <class X, class Y,                                                                     \
            std::enable_if_t<std::is_arithmetic<X>::value && std::is_arithmetic<Y>::value, int> = \
                0>                                                                                \
  static ASSAY_HIP_DEVICE double name(X x, Y y) {                                                 \
    return name(double(x), double(y));                                                            \
  }                                                                                               \
  namespace std {                                                                                 \
  using ::name;                                                                                   \
  using ::name##f;                                                                                \
  }

#define ASSAY_HIP_INSTRUCTION_OF_ONE(Real, held, name, instruction) \
  static ASSAY_HIP_DEVICE Real name(Real x) {                       \
    asm(instruction " %0, %0;" : "+" held(x));                      \
    return x;                                                       \
  }

#define ASSAY_HIP_INSTRUCTION_OF_TWO(Real, held, name, instruction) \
  static ASSAY_HIP_DEVICE Real name(Real x, Real y) {               \
    asm(instruction " %0, %0, %1;" : "+" held(x) : held(y));        \
    return x;                                                       \
  }

#define ASSAY_HIP_LIBRARY(count, name)                                          \
  ASSAY_HIP_INSTRUCTION_OF_##count(float, "f", name##f, "libm." #name ".f32")   \
      ASSAY_HIP_INSTRUCTION_OF_##count(double, "d", name, "libm." #name ".f64") \
          ASSAY_HIP_OVERLOADS_OF_##count(name)

#define ASSAY_HIP_BUILTIN_OF_ONE(name)                                              \
  static ASSAY_HIP_DEVICE float name##f(float x) { return __builtin_##name##f(x); } \
  static ASSAY_HIP_DEVICE double name(double x) { return __builtin_##name(x); }     \
  ASSAY_HIP_OVERLOADS_OF_ONE(name)

#define ASSAY_HIP_BUILTIN_OF_TWO(name)                                                          \
  static ASSAY_HIP_DEVICE float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  static ASSAY_HIP_DEVICE double name(double x, double y) { return __builtin_##name(x, y); }    \
  ASSAY_HIP_OVERLOADS_OF_TWO(name)

// clang-format off
ASSAY_HIP_LIBRARY(ONE, exp) ASSAY_HIP_LIBRARY(ONE, exp2) ASSAY_HIP_LIBRARY(ONE, expm1)
ASSAY_HIP_LIBRARY(ONE, log) ASSAY_HIP_LIBRARY(ONE, log2) ASSAY_HIP_LIBRARY(ONE, log10)
ASSAY_HIP_LIBRARY(ONE, log1p) ASSAY_HIP_LIBRARY(ONE, logb) ASSAY_HIP_LIBRARY(ONE, cbrt)
ASSAY_HIP_LIBRARY(ONE, sin) ASSAY_HIP_LIBRARY(ONE, cos) ASSAY_HIP_LIBRARY(ONE, tan)
ASSAY_HIP_LIBRARY(ONE, asin) ASSAY_HIP_LIBRARY(ONE, acos) ASSAY_HIP_LIBRARY(ONE, atan)
ASSAY_HIP_LIBRARY(ONE, sinh) ASSAY_HIP_LIBRARY(ONE, cosh) ASSAY_HIP_LIBRARY(ONE, tanh)
ASSAY_HIP_LIBRARY(ONE, asinh) ASSAY_HIP_LIBRARY(ONE, acosh) ASSAY_HIP_LIBRARY(ONE, atanh)
ASSAY_HIP_LIBRARY(ONE, erf) ASSAY_HIP_LIBRARY(ONE, erfc) ASSAY_HIP_LIBRARY(ONE, lgamma)
ASSAY_HIP_LIBRARY(ONE, tgamma) ASSAY_HIP_LIBRARY(TWO, pow) ASSAY_HIP_LIBRARY(TWO, atan2)
ASSAY_HIP_LIBRARY(TWO, hypot) ASSAY_HIP_LIBRARY(TWO, fmod) ASSAY_HIP_LIBRARY(TWO, remainder)
ASSAY_HIP_BUILTIN_OF_ONE(fabs) ASSAY_HIP_BUILTIN_OF_ONE(sqrt) ASSAY_HIP_BUILTIN_OF_ONE(floor)
ASSAY_HIP_BUILTIN_OF_ONE(ceil) ASSAY_HIP_BUILTIN_OF_ONE(trunc) ASSAY_HIP_BUILTIN_OF_ONE(round)
ASSAY_HIP_BUILTIN_OF_ONE(rint) ASSAY_HIP_BUILTIN_OF_ONE(nearbyint)
ASSAY_HIP_BUILTIN_OF_TWO(fmin) ASSAY_HIP_BUILTIN_OF_TWO(fmax) ASSAY_HIP_BUILTIN_OF_TWO(copysign)

ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", rsqrtf, "rsqrt.approx.f32")
ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", __sinf, "sin.approx.f32")
ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", __cosf, "cos.approx.f32")
ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", __saturatef, "cvt.sat.f32.f32")

namespace assay_hip {
ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", native_exp2, "ex2.approx.ftz.f32")
ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", native_reciprocal, "rcp.approx.ftz.f32")
ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", native_root, "sqrt.approx.ftz.f32")
ASSAY_HIP_INSTRUCTION_OF_ONE(float, "f", native_inverse_root, "rsqrt.approx.ftz.f32")
ASSAY_HIP_INSTRUCTION_OF_TWO(double, "d", scaled, "libm.ldexp.f64")
}  // namespace assay_hip
// clang-format on

#define ASSAY_HIP_IS(Result, name, parameters, ...) \
  static ASSAY_HIP_DEVICE Result name parameters { return __VA_ARGS__; }

ASSAY_HIP_IS(float, fmaf, (float x, float y, float z),
             __builtin_fmaf(x, y, z)) ASSAY_HIP_IS(float, fma, (float x, float y, float z),
                                                   __builtin_fmaf(x, y, z))
    ASSAY_HIP_IS(double, fma, (double x, double y, double z),
                 __builtin_fma(x, y, z)) ASSAY_HIP_IS(float, pow, (float x, int y),
                                                      float(pow(double(x), double(y))))
        ASSAY_HIP_IS(double, ldexp, (double x, int power),
                     assay_hip::scaled(x, power)) ASSAY_HIP_IS(float, ldexpf, (float x, int power),
                                                               float(assay_hip::scaled(x, power)))
            ASSAY_HIP_IS(float, ldexp, (float x, int power), ldexpf(x, power))
                ASSAY_HIP_IS(float, scalbnf, (float x, int power),
                             ldexpf(x, power)) ASSAY_HIP_IS(double, rsqrt, (double x), 1 / sqrt(x))
                    ASSAY_HIP_IS(float, exp10f, (float x),
                                 powf(10, x)) ASSAY_HIP_IS(double, exp10, (double x), pow(10.0, x))
                        ASSAY_HIP_IS(float, nanf, (const char*), __builtin_nanf("")) ASSAY_HIP_IS(
                            double, frexp, (double x, int* power),
                            ldexp(x, -(*power = x != 0 && __builtin_isfinite(x) ? int(logb(x)) + 1
                                                                                : 0)))
                            ASSAY_HIP_IS(float, frexpf, (float x, int* power),
                                         frexp(double(x), power))
                                ASSAY_HIP_IS(long long, llrintf, (float x),
                                             (long long)rintf(x)) ASSAY_HIP_IS(float, fdimf,
                                                                               (float x, float y),
                                                                               x <= y ? 0 : x - y)
                                    ASSAY_HIP_IS(float, normcdff, (float x),
                                                 float(erfc(x * -0.70710678118654752) / 2))
                                        ASSAY_HIP_IS(float, fdividef, (float x, float y),
                                                     x / y) ASSAY_HIP_IS(long, lrintf, (float x),
                                                                         long(rintf(x)))
                                            ASSAY_HIP_IS(long, lroundf, (float x), long(roundf(x)))
                                                ASSAY_HIP_IS(void, sincosf,
                                                             (float x, float* s, float* c),
                                                             void((*s = sinf(x), *c = cosf(x))))
                                                    ASSAY_HIP_IS(void, sincos,
                                                                 (double x, double* s, double* c),
                                                                 void((*s = sin(x), *c = cos(x))))
                                                        ASSAY_HIP_IS(int, abs, (int x),
                                                                     x < 0 ? -x : x)
                                                            ASSAY_HIP_IS(long, abs, (long x),
                                                                         x < 0 ? -x : x)
                                                                ASSAY_HIP_IS(long long, abs,
                                                                             (long long x),
                                                                             x < 0 ? -x : x)
                                                                    ASSAY_HIP_IS(long, labs,
                                                                                 (long x), abs(x))
                                                                        ASSAY_HIP_IS(long long,
                                                                                     llabs,
                                                                                     (long long x),
                                                                                     abs(x))
                                                                            ASSAY_HIP_IS(float, abs,
                                                                                         (float x),
                                                                                         fabsf(x))
                                                                                ASSAY_HIP_IS(
                                                                                    double, abs,
                                                                                    (double x),
                                                                                    fabs(x))

                                                                                    namespace std {
  using ::abs;
  using ::fma;
  using ::fmaf;
  using ::ldexp;
  using ::pow;
}  // namespace std

// Unlike CUDA's, HIP's rounding intrinsics are plain arithmetic, which the compiler may fuse.
ASSAY_HIP_IS(float, __fadd_rn, (float x, float y), x + y)
ASSAY_HIP_IS(float, __fsub_rn, (float x, float y), x - y)
ASSAY_HIP_IS(float, __fmul_rn, (float x, float y), (x * y))
ASSAY_HIP_IS(float, __fdiv_rn, (float x, float y), x / y)
ASSAY_HIP_IS(float, __fdividef, (float x, float y), x / y)
ASSAY_HIP_IS(float, __frcp_rn, (float x), 1 / x)
ASSAY_HIP_IS(float, __fsqrt_rn, (float x), assay_hip::native_root(x))
ASSAY_HIP_IS(float, __frsqrt_rn, (float x), assay_hip::native_inverse_root(x))
ASSAY_HIP_IS(float, __fmaf_rn, (float x, float y, float z), fmaf(x, y, z))
ASSAY_HIP_IS(double, __dadd_rn, (double x, double y), x + y)
ASSAY_HIP_IS(double, __dsub_rn, (double x, double y), x - y)
ASSAY_HIP_IS(double, __dmul_rn, (double x, double y), (x * y))
ASSAY_HIP_IS(double, __ddiv_rn, (double x, double y), x / y)
ASSAY_HIP_IS(double, __fma_rn, (double x, double y, double z), fma(x, y, z))
ASSAY_HIP_IS(float, __expf, (float x), assay_hip::native_exp2(x * 1.44269504f))
ASSAY_HIP_IS(float, __exp10f, (float x), assay_hip::native_exp2(x * 3.32192809f))
ASSAY_HIP_IS(float, __log2f, (float x), log2f(x))
ASSAY_HIP_IS(float, __logf, (float x), log2f(x) * 0.693147181f)
ASSAY_HIP_IS(float, __log10f, (float x), log2f(x) * 0.301029996f)
ASSAY_HIP_IS(float, __tanf, (float x), tanf(x))
ASSAY_HIP_IS(float, __powf, (float x, float y), powf(x, y))
ASSAY_HIP_IS(void, __sincosf, (float x, float* s, float* c), void((*s = __sinf(x), *c = __cosf(x))))

ASSAY_HIP_IS(int, __float_as_int, (float x), __builtin_bit_cast(int, x))
ASSAY_HIP_IS(unsigned, __float_as_uint, (float x), __builtin_bit_cast(unsigned, x))
ASSAY_HIP_IS(float, __int_as_float, (int x), __builtin_bit_cast(float, x))
ASSAY_HIP_IS(float, __uint_as_float, (unsigned x), __builtin_bit_cast(float, x))
ASSAY_HIP_IS(long long, __double_as_longlong, (double x), __builtin_bit_cast(long long, x))
ASSAY_HIP_IS(double, __longlong_as_double, (long long x), __builtin_bit_cast(double, x))
ASSAY_HIP_IS(int, __double2hiint, (double x), int(__double_as_longlong(x) >> 32))
ASSAY_HIP_IS(int, __double2loint, (double x), int(__double_as_longlong(x)))
ASSAY_HIP_IS(double, __hiloint2double, (int high, int low),
             __longlong_as_double(uint64_t(high) << 32 | unsigned(low)))
ASSAY_HIP_IS(int, __float2int_rn, (float x), int(rintf(x)))
ASSAY_HIP_IS(int, __float2int_rz, (float x), int(x))
ASSAY_HIP_IS(int, __float2int_rd, (float x), int(floorf(x)))
ASSAY_HIP_IS(int, __float2int_ru, (float x), int(ceilf(x)))
ASSAY_HIP_IS(unsigned, __float2uint_rn, (float x), unsigned(rintf(x)))
ASSAY_HIP_IS(float, __int2float_rn, (int x), float(x))
ASSAY_HIP_IS(float, __uint2float_rn, (unsigned x), float(x))
ASSAY_HIP_IS(float, __double2float_rn, (double x), float(x))

ASSAY_HIP_IS(unsigned, __popc, (unsigned x), __builtin_popcount(x))
ASSAY_HIP_IS(unsigned, __popcll, (unsigned long long x), __builtin_popcountll(x))
ASSAY_HIP_IS(unsigned, __ffs, (unsigned x), __builtin_ffs(x))
ASSAY_HIP_IS(unsigned, __ffsll, (unsigned long long x), __builtin_ffsll(x))
ASSAY_HIP_IS(int, __clz, (int x), x == 0 ? 32 : __builtin_clz(x))
ASSAY_HIP_IS(int, __clzll, (long long x), x == 0 ? 64 : __builtin_clzll(x))
ASSAY_HIP_IS(unsigned, __brev, (unsigned x), __builtin_bitreverse32(x))
ASSAY_HIP_IS(unsigned long long, __brevll, (unsigned long long x), __builtin_bitreverse64(x))
ASSAY_HIP_IS(int, __mulhi, (int x, int y), int64_t(x) * y >> 32)
ASSAY_HIP_IS(unsigned, __umulhi, (unsigned x, unsigned y), uint64_t(x) * y >> 32)
ASSAY_HIP_IS(unsigned long long, __umul64hi, (unsigned long long x, unsigned long long y),
             __uint128_t(x) * y >> 64)
ASSAY_HIP_IS(unsigned, __umul24, (unsigned x, unsigned y), (x & 0xffffff) * (y & 0xffffff))
ASSAY_HIP_IS(int, __mul24, (int x, int y),
             int64_t(int(unsigned(x) << 8) >> 8) * (int(unsigned(y) << 8) >> 8))

#include <math.h>
#include <stdlib.h>

#define ASSAY_HIP_EXTREMES(Value, least, greatest)                    \
  static ASSAY_HIP_BOTH Value min(Value x, Value y) { return least; } \
  static ASSAY_HIP_BOTH Value max(Value x, Value y) { return greatest; }

ASSAY_HIP_EXTREMES(int, y<x ? y : x, y> x ? y : x)
ASSAY_HIP_EXTREMES(unsigned, y<x ? y : x, y> x ? y : x)
ASSAY_HIP_EXTREMES(long, y<x ? y : x, y> x ? y : x)
ASSAY_HIP_EXTREMES(unsigned long, y<x ? y : x, y> x ? y : x)
ASSAY_HIP_EXTREMES(long long, y<x ? y : x, y> x ? y : x)
ASSAY_HIP_EXTREMES(unsigned long long, y<x ? y : x, y> x ? y : x)
ASSAY_HIP_EXTREMES(float, fminf(x, y), fmaxf(x, y))
ASSAY_HIP_EXTREMES(double, fmin(x, y), fmax(x, y))

namespace assay_hip {

/// The type in which two different numbers are compared.
template <class X, class Y>
using Mixed = std::enable_if_t<std::is_arithmetic<X>::value && std::is_arithmetic<Y>::value &&
                                   !std::is_same<X, Y>::value,
                               decltype(X() + Y())>;

}  // namespace assay_hip

template <class X, class Y>
ASSAY_HIP_BOTH assay_hip::Mixed<X, Y> min(X x, Y y) {
  return min(assay_hip::Mixed<X, Y>(x), assay_hip::Mixed<X, Y>(y));
}

template <class X, class Y>
ASSAY_HIP_BOTH assay_hip::Mixed<X, Y> max(X x, Y y) {
  return max(assay_hip::Mixed<X, Y>(x), assay_hip::Mixed<X, Y>(y));
}
