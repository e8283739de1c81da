// part: Packed<
#ifdef __CUDACC_RTC__
template <class Item, int N>
using Packed = assay_hip::Vector<Item, N>;
#else
template <class Item, int N>
using Packed = Item __attribute__((vector_size(N * sizeof(Item))));
#endif

// part: square_root(
// HIP's __fsqrt_rn is the GPU's approximation.
ASSAY_DEVICE f32 square_root(f32 a) { return sqrtf(a); }
ASSAY_DEVICE f64 square_root(f64 a) { return sqrt(a); }

// part: ASSAY_SHARED(
#define ASSAY_SHARED(ALIGNMENT, BYTES) \
  __shared__ __align__(ALIGNMENT)      \
  u8 shared[BYTES]

// part: from_f16(
ASSAY_DEVICE f32 from_f16(f16 x) { return assay_kernels::bits_as<_Float16>(x); }

// part: to_f16(
ASSAY_DEVICE f16 to_f16(f32 x) { return assay_kernels::bits_as<f16>(_Float16(x)); }

// part: to_bf16(
ASSAY_DEVICE bf16 to_bf16(f32 x) {
  const u32 bits = bits_as<u32>(x);
  return (x != x ? bits | 0x00400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// part: multiply_high(
ASSAY_DEVICE u32 multiply_high(u32 a, u32 b) { return u64(a) * b >> 32; }
ASSAY_DEVICE u64 multiply_high(u64 a, u64 b) {
  const u64 middle = (a >> 32) * u32(b) + multiply_high(u32(a), u32(b));
  return (a >> 32) * (b >> 32) + (middle >> 32) + ((u32(a) * (b >> 32) + u32(middle)) >> 32);
}

// part: power_of_two(
ASSAY_DEVICE f32 power_of_two(f32 x) { return exp2f(x); }

// part: write_some<
template <class W>
ASSAY_DEVICE void store_word(W* to, W word) {
  *to = word;
}

// part: wave_barrier(
// A wave's lanes keep in step, so only the compiler has to be told.
ASSAY_DEVICE void wave_barrier() {
#ifndef __CUDACC_RTC__
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
#endif
  __builtin_amdgcn_wave_barrier();
#ifndef __CUDACC_RTC__
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}

// part: from_partner(
template <class T>
ASSAY_DEVICE T from_partner(T value, int distance) {
  return __shfl_xor(value, distance);
}

// part: from_thread(
template <class T>
ASSAY_DEVICE T from_thread(T value, int place) {
  return __shfl(value, place);
}

// part: ASSAY_MFMA(
// 16 rows by 16 columns, over 64 bytes of depth. Each instruction takes one Part from each lane.
#define ASSAY_MFMA(NAME, Sum, ...)                                        \
  using Part = __VA_ARGS__;                                               \
  Packed<Sum, 4> sums = {c0, c1, c2, c3};                                 \
  _Pragma("unroll") for (int at = 0; at < 16 / int(sizeof(Part)); ++at) { \
    Part left, right;                                                     \
    ASSAY_COPY(&left, (const char*)a + at * sizeof(Part), sizeof(Part));  \
    ASSAY_COPY(&right, (const char*)b + at * sizeof(Part), sizeof(Part)); \
    sums = __builtin_amdgcn_mfma_##NAME(left, right, sums, 0, 0, 0);      \
  }                                                                       \
  c0 = sums[0], c1 = sums[1], c2 = sums[2], c3 = sums[3]

// part: multiply_f64(
ASSAY_DEVICE void multiply_f64(const f64* a, const f64* b, f64& c0, f64& c1, f64& c2, f64& c3) {
  ASSAY_MFMA(f64_16x16x4f64, f64, f64);
}

// part: multiply_f32(
ASSAY_DEVICE void multiply_f32(const f32* a, const f32* b, f32& c0, f32& c1, f32& c2, f32& c3) {
  ASSAY_MFMA(f32_16x16x4f32, f32, f32);
}

// part: multiply_f16(
ASSAY_DEVICE void multiply_f16(const f16* a, const f16* b, f32& c0, f32& c1, f32& c2, f32& c3) {
  ASSAY_MFMA(f32_16x16x16f16, f32, Packed<_Float16, 4>);
}

// part: multiply_bf16(
ASSAY_DEVICE void multiply_bf16(const bf16* a, const bf16* b, f32& c0, f32& c1, f32& c2, f32& c3) {
  ASSAY_MFMA(f32_16x16x16bf16_1k, f32, Packed<i16, 4>);
}

// part: multiply_i8(
ASSAY_DEVICE void multiply_i8(const i8* a, const i8* b, i32& c0, i32& c1, i32& c2, i32& c3) {
#ifdef __gfx90a__
  ASSAY_MFMA(i32_16x16x16i8, i32, i32);
#else
  ASSAY_MFMA(i32_16x16x32_i8, i32, i64);
#endif
}

// part: multiply_f8e4m3(
ASSAY_DEVICE void multiply_f8e4m3(const u8* a, const u8* b, f32& c0, f32& c1, f32& c2, f32& c3) {
  ASSAY_MFMA(f32_16x16x32_fp8_fp8, f32, i64);
}

// part: multiply_f8e5m2(
ASSAY_DEVICE void multiply_f8e5m2(const u8* a, const u8* b, f32& c0, f32& c1, f32& c2, f32& c3) {
  ASSAY_MFMA(f32_16x16x32_bf8_bf8, f32, i64);
}
