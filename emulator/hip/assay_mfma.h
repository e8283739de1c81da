// The matrix builtins of gfx90a, gfx942 and gfx950, on the emulator's own instruction for them.
// It follows assay_wave.h, and like that compiles under NVRTC, which has no vector types.
#pragma once

namespace assay_hip {

#ifdef __CUDACC_RTC__
/// For _Float16, which NVRTC's device code lacks too. Arithmetic on it is done in f32.
struct Half {
  unsigned short bits;

  Half() = default;
  ASSAY_HIP_DEVICE Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  ASSAY_HIP_DEVICE operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};
#define _Float16 assay_hip::Half

template <class Item, int count>
struct alignas(count * sizeof(Item) < 16 ? count * sizeof(Item) : 16) Vector {
  Item items[count];

  ASSAY_HIP_DEVICE Item& operator[](int index) { return items[index]; }
  ASSAY_HIP_DEVICE const Item& operator[](int index) const { return items[index]; }
};
#else
template <class Item, int count>
using Vector = Item __attribute__((vector_size(count * sizeof(Item))));
#endif

// Each makes `blocks` products of side x depth by depth x side, four of a lane's sums at a time.
#define ASSAY_HIP_MFMA(name, type, Sum, held, Factors)                                            \
  template <int side, int depth, int blocks, class Sums = Vector<Sum, side * side * blocks / 64>> \
  ASSAY_HIP_DEVICE Sums name(typename Given<Factors>::Type a, typename Given<Factors>::Type b,    \
                             typename Given<Sums>::Type sums, int cbsz, int abid, int blgp) {     \
    _Pragma("unroll") for (int first = 0; first < side * side * blocks / 64; first += 4) {        \
      Sum four[] = {sums[first], sums[first + 1], sums[first + 2], sums[first + 3]};              \
      asm volatile("mfma." type " {%0, %1, %2, %3}, %4, %5, {%0, %1, %2, %3}, %6, %7, %8, %9;"    \
                   : "+" held(four[0]), "+" held(four[1]), "+" held(four[2]), "+" held(four[3])   \
                   : "l"(bits_as<unsigned long long>(a)), "l"(bits_as<unsigned long long>(b)),    \
                     "r"(first / 4 | cbsz << 4 | abid << 8 | blgp << 12), "n"(side), "n"(depth),  \
                     "n"(blocks));                                                                \
      _Pragma("unroll") for (int item = 0; item < 4; ++item) sums[first + item] = four[item];     \
    }                                                                                             \
    return sums;                                                                                  \
  }

/// Keeps a parameter's type from being deduced, so that arguments convert as for a builtin.
template <class Wanted>
struct Given {
  using Type = Wanted;
};

using FourHalves = Vector<_Float16, 4>;
using FourShorts = Vector<short, 4>;
using TwoShorts = Vector<short, 2>;

ASSAY_HIP_MFMA(mfma_f64, "f64", double, "d", double)
ASSAY_HIP_MFMA(mfma_f32, "f32", float, "f", float)
ASSAY_HIP_MFMA(mfma_f16, "f16", float, "f", FourHalves)
ASSAY_HIP_MFMA(mfma_bf16, "bf16", float, "f", FourShorts)
ASSAY_HIP_MFMA(mfma_two_bf16, "bf16", float, "f", TwoShorts)
ASSAY_HIP_MFMA(mfma_i8, "s8", int, "r", int)
ASSAY_HIP_MFMA(mfma_eight_i8, "s8", int, "r", long long)
ASSAY_HIP_MFMA(mfma_fp8_fp8, "e4m3.e4m3", float, "f", long long)
ASSAY_HIP_MFMA(mfma_fp8_bf8, "e4m3.e5m2", float, "f", long long)
ASSAY_HIP_MFMA(mfma_bf8_fp8, "e5m2.e4m3", float, "f", long long)
ASSAY_HIP_MFMA(mfma_bf8_bf8, "e5m2.e5m2", float, "f", long long)

}  // namespace assay_hip

#if __AMDGCN_WAVEFRONT_SIZE == 64
#define __builtin_amdgcn_mfma_f64_16x16x4f64 assay_hip::mfma_f64<16, 4, 1>
#define __builtin_amdgcn_mfma_f32_32x32x2f32 assay_hip::mfma_f32<32, 2, 1>
#define __builtin_amdgcn_mfma_f32_16x16x4f32 assay_hip::mfma_f32<16, 4, 1>
#define __builtin_amdgcn_mfma_f32_32x32x1f32 assay_hip::mfma_f32<32, 1, 2>
#define __builtin_amdgcn_mfma_f32_16x16x1f32 assay_hip::mfma_f32<16, 1, 4>
#define __builtin_amdgcn_mfma_f32_4x4x1f32 assay_hip::mfma_f32<4, 1, 16>
#define __builtin_amdgcn_mfma_f32_32x32x8f16 assay_hip::mfma_f16<32, 8, 1>
#define __builtin_amdgcn_mfma_f32_16x16x16f16 assay_hip::mfma_f16<16, 16, 1>
#define __builtin_amdgcn_mfma_f32_32x32x4f16 assay_hip::mfma_f16<32, 4, 2>
#define __builtin_amdgcn_mfma_f32_16x16x4f16 assay_hip::mfma_f16<16, 4, 4>
#define __builtin_amdgcn_mfma_f32_4x4x4f16 assay_hip::mfma_f16<4, 4, 16>
#define __builtin_amdgcn_mfma_f32_32x32x8bf16_1k assay_hip::mfma_bf16<32, 8, 1>
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k assay_hip::mfma_bf16<16, 16, 1>
#define __builtin_amdgcn_mfma_f32_32x32x4bf16_1k assay_hip::mfma_bf16<32, 4, 2>
#define __builtin_amdgcn_mfma_f32_16x16x4bf16_1k assay_hip::mfma_bf16<16, 4, 4>
#define __builtin_amdgcn_mfma_f32_4x4x4bf16_1k assay_hip::mfma_bf16<4, 4, 16>
#define __builtin_amdgcn_mfma_i32_32x32x4i8 assay_hip::mfma_i8<32, 4, 2>
#define __builtin_amdgcn_mfma_i32_16x16x4i8 assay_hip::mfma_i8<16, 4, 4>
#define __builtin_amdgcn_mfma_i32_4x4x4i8 assay_hip::mfma_i8<4, 4, 16>
#endif

#ifdef __gfx90a__
#define __builtin_amdgcn_mfma_i32_32x32x8i8 assay_hip::mfma_i8<32, 8, 1>
#define __builtin_amdgcn_mfma_i32_16x16x16i8 assay_hip::mfma_i8<16, 16, 1>
#define __builtin_amdgcn_mfma_f32_32x32x4bf16 assay_hip::mfma_two_bf16<32, 4, 1>
#define __builtin_amdgcn_mfma_f32_16x16x8bf16 assay_hip::mfma_two_bf16<16, 8, 1>
#define __builtin_amdgcn_mfma_f32_32x32x2bf16 assay_hip::mfma_two_bf16<32, 2, 2>
#define __builtin_amdgcn_mfma_f32_16x16x2bf16 assay_hip::mfma_two_bf16<16, 2, 4>
#define __builtin_amdgcn_mfma_f32_4x4x2bf16 assay_hip::mfma_two_bf16<4, 2, 16>
#endif

#if defined(__gfx942__) || defined(__gfx950__)
#define __builtin_amdgcn_mfma_f32_32x32x16_fp8_fp8 assay_hip::mfma_fp8_fp8<32, 16, 1>
#define __builtin_amdgcn_mfma_f32_32x32x16_fp8_bf8 assay_hip::mfma_fp8_bf8<32, 16, 1>
#define __builtin_amdgcn_mfma_f32_32x32x16_bf8_fp8 assay_hip::mfma_bf8_fp8<32, 16, 1>
#define __builtin_amdgcn_mfma_f32_32x32x16_bf8_bf8 assay_hip::mfma_bf8_bf8<32, 16, 1>
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8 assay_hip::mfma_fp8_fp8<16, 32, 1>
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8 assay_hip::mfma_fp8_bf8<16, 32, 1>
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_fp8 assay_hip::mfma_bf8_fp8<16, 32, 1>
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8 assay_hip::mfma_bf8_bf8<16, 32, 1>
#define __builtin_amdgcn_mfma_i32_32x32x16_i8 assay_hip::mfma_eight_i8<32, 16, 1>
#define __builtin_amdgcn_mfma_i32_16x16x32_i8 assay_hip::mfma_eight_i8<16, 32, 1>
#endif
