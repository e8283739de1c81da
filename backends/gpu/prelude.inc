// What generated GPU kernels share, whoever made the GPU: types, index arithmetic, and vectors that
// move in one access wherever they are whole and aligned.
using f32 = float;
using f64 = double;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f16 = u16;
using bf16 = u16;
using f8e4m3 = u8;
using f8e5m2 = u8;
using f8e8m0 = u8;
using f6e2m3 = u8;
using f6e3m2 = u8;
using f4e2m1 = u8;
using i4 = u8;
using u4 = u8;

#define ASSAY_INLINE static __host__ __device__ __forceinline__
#define ASSAY_DEVICE static __device__ __forceinline__
// HIP's own memcpy is a loop over bytes, which keeps its operands out of registers.
#ifdef __clang__
#define ASSAY_COPY __builtin_memcpy
#else
#define ASSAY_COPY memcpy
#endif

// part: least(
template <class A, class B>
ASSAY_INLINE auto least(A a, B b) {
  return a < b ? a : b;
}

// part: most(
template <class A, class B>
ASSAY_INLINE auto most(A a, B b) {
  return a < b ? b : a;
}

// part: floor_div(
template <class A, class B>
ASSAY_INLINE auto floor_div(A a, B b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// part: floor_mod(
template <class A, class B>
ASSAY_INLINE auto floor_mod(A a, B b) {
  return a % b < 0 ? a % b + b : a % b;
}

// part: bits_as<
template <class To, class From>
ASSAY_DEVICE To bits_as(From from) {
  To to;
  ASSAY_COPY(&to, &from, sizeof to);
  return to;
}

// part: Word<
template <int Bytes>
struct WordOf;
template <>
struct WordOf<1> {
  using type = u8;
};
template <>
struct WordOf<2> {
  using type = u16;
};
template <>
struct WordOf<4> {
  using type = u32;
};
// AMD's compiler takes narrow elements out of an integer in registers, but out of a vector in
// memory.
#ifdef __clang__
using Word8 = u64;
using Word16 = unsigned __int128;
#else
using Word8 = uint2;
using Word16 = uint4;
#endif
template <>
struct WordOf<8> {
  using type = Word8;
};
template <>
struct WordOf<16> {
  using type = Word16;
};
template <class T, int N>
using Word = typename WordOf<sizeof(T) * N>::type;

// Whether N elements can move as one word. `Aligned` says that the verifier has shown it.
template <int N, bool Aligned, class T>
ASSAY_DEVICE bool is_word(const T* first, i64 stride) {
  return Aligned || (stride == 1 && u64(first) % (sizeof(T) * N) == 0);
}

// part: move<
template <int N, class T>
ASSAY_DEVICE void move(T* to, const T* from) {
  *(Word<T, N>*)to = *(const Word<T, N>*)from;
}

// part: read_some<
template <int N, bool Aligned, class T>
ASSAY_DEVICE void read_some(T* to, const T* from, i64 stride, i64 count) {
  Word<T, N> word;
  if (count >= N && is_word<N, Aligned>(from, stride)) {
    word = *(const Word<T, N>*)from;
  } else {
    T elements[N];
#pragma unroll
    for (int i = 0; i < N; ++i) elements[i] = i < count ? from[i * stride] : T(0);
    ASSAY_COPY(&word, elements, sizeof word);
  }
  *(Word<T, N>*)to = word;
}

// part: write_some<
// Each dialect defines this. A compiler may merge a plain store with those of the other branch, and
// so split it.
template <class W>
ASSAY_DEVICE void store_word(W* to, W word);

template <int N, bool Aligned, class T>
ASSAY_DEVICE void write_some(T* to, i64 stride, i64 count, const T* from) {
  if (count >= N && is_word<N, Aligned>(to, stride)) {
    store_word((Word<T, N>*)to, *(const Word<T, N>*)from);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) to[i * stride] = from[i];
    }
  }
}

// part: times(
// Unlike `*`, these are never fused with an addition.
ASSAY_DEVICE f32 times(f32 a, f32 b) { return __fmul_rn(a, b); }
ASSAY_DEVICE f64 times(f64 a, f64 b) { return __dmul_rn(a, b); }

// part: over(
ASSAY_DEVICE f32 over(f32 a, f32 b) { return __fdiv_rn(a, b); }
ASSAY_DEVICE f64 over(f64 a, f64 b) { return __ddiv_rn(a, b); }

// part: fused(
ASSAY_DEVICE f32 fused(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }
ASSAY_DEVICE f64 fused(f64 a, f64 b, f64 c) { return __fma_rn(a, b, c); }

// part: scale(
// a * 2^n, rounded once. Two powers of two, since 2^n itself may be out of range. Adding `shifter`
// leaves the biased exponent in the low bits.
template <class Real>
ASSAY_DEVICE Real scale(Real a, Real n) {
  constexpr bool single = sizeof a == 4;
  const Real shifter = single ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
  const Real half = fused(n, Real(0.5), shifter);
  const Real rest = n - (half - shifter) + shifter;
  const auto power = [](Real biased) {
    if constexpr (single) {
      return bits_as<f32>(bits_as<u32>(biased) << 23);
    } else {
      return bits_as<f64>(bits_as<u64>(biased) << 52);
    }
  };
  return times(times(a, power(half)), power(rest));
}

// part: add_atomically(
template <class T>
ASSAY_DEVICE void add_atomically(T* to, T value) {
  atomicAdd(to, value);
}
ASSAY_DEVICE void add_atomically(i64* to, i64 value) { atomicAdd((u64*)to, u64(value)); }

// part: from_bf16(
ASSAY_DEVICE f32 from_bf16(bf16 x) { return bits_as<f32>(u32(x) << 16); }
