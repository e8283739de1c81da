// What generated kernels share: vector types, and the operations that C++ has no operator for.
// Each has a plain form that any processor runs, and a quicker one where the instructions exist.
#if defined(__clang__)
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#pragma GCC diagnostic ignored "-Wpsabi"
#endif

namespace assay_kernels {

using f32 = float;
using f64 = double;
using i8 = __INT8_TYPE__;
using i16 = __INT16_TYPE__;
using i32 = __INT32_TYPE__;
using i64 = __INT64_TYPE__;
using u8 = __UINT8_TYPE__;
using u16 = __UINT16_TYPE__;
using u32 = __UINT32_TYPE__;
using u64 = __UINT64_TYPE__;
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

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * N)));
  typedef T loose __attribute__((vector_size(sizeof(T) * N), aligned(sizeof(T)), may_alias));
};
template <class T, int N>
using Vector = typename VectorOf<T, N>::type;

#define ASSAY_INLINE static inline __attribute__((always_inline, unused))
#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define ASSAY_AVX512 1
#endif

ASSAY_INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }
ASSAY_INLINE i64 most(i64 a, i64 b) { return a < b ? b : a; }
ASSAY_INLINE i64 floor_mod(i64 a, i64 b) { return a % b < 0 ? a % b + b : a % b; }
ASSAY_INLINE i64 floor_div(i64 a, i64 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

template <int N, class T>
ASSAY_INLINE Vector<T, N> splat(T x) {
  return x - Vector<T, N>{};  // Not +, which would lose the sign of -0.
}

template <int N, class T>
ASSAY_INLINE Vector<T, N> load(const T* from) {
  return *(const typename VectorOf<T, N>::loose*)from;
}

template <int N, class T>
ASSAY_INLINE void store(T* to, Vector<T, N> x) {
  *(typename VectorOf<T, N>::loose*)to = x;
}

template <int N, class T>
static __attribute__((noinline, unused)) void copy_lanes(T* to, i64 to_stride, const T* from,
                                                         i64 from_stride, i64 count) {
  for (i64 lane = 0; lane < least(count, N); ++lane)
    to[lane * to_stride] = from[lane * from_stride];
}

template <int N, class T>
ASSAY_INLINE void store_past_cache([[maybe_unused]] bool wanted, T* to, Vector<T, N> x) {
#if defined(__AVX__)
  if constexpr (sizeof x >= 32) {
    if (wanted && (u64)to % sizeof x == 0) {
      asm("vmovntps %1, %0" : "=m"(*(Vector<T, N>*)to) : "v"(x));
      return;
    }
  }
#endif
  store<N>(to, x);
}

ASSAY_INLINE void finish_stores() {
#if defined(__AVX__)
  asm volatile("sfence" ::: "memory");
#endif
}

template <int N>
ASSAY_INLINE u64 first_lanes(i64 count) {
  if constexpr (N == 64) return count >= N ? ~u64(0) : (u64(1) << most(count, 0)) - 1;
  return (u64(1) << most(least(count, N), 0)) - 1;
}

template <int N, class T>
ASSAY_INLINE Vector<T, N> load_some(const T* from, i64 stride, i64 count) {
  using V [[maybe_unused]] = Vector<T, N>;
  if (__builtin_expect(stride == 1, 1)) {
#if ASSAY_AVX512
    if constexpr (sizeof(V) == 64 && sizeof(T) == 4) {
      return (V)__builtin_ia32_loadups512_mask((const f32*)from, Vector<f32, 16>{},
                                               first_lanes<N>(count));
    } else if constexpr (sizeof(V) == 64 && sizeof(T) == 8) {
      return (V)__builtin_ia32_loadupd512_mask((const f64*)from, Vector<f64, 8>{},
                                               first_lanes<N>(count));
    } else if constexpr (sizeof(V) >= 16 && sizeof(T) <= 2) {
      V bytes;
      asm("vmovdqu8 %1, %0%{%2%}%{z%}"
          : "=v"(bytes)
          : "m"(*(const typename VectorOf<T, N>::loose*)from),
            "Yk"(first_lanes<sizeof(V)>(least(count, N) * i64(sizeof(T)))));
      return bytes;
    }
#endif
    if (__builtin_expect(count >= N, 1)) return load<N>(from);
#if defined(__AVX2__)
    if constexpr (N == 8 && sizeof(T) == 4) {
      const i32 live = i32(most(count, 0));
      return (V)__builtin_ia32_maskloadps256((const Vector<f32, 8>*)from,
                                             Vector<i32, 8>{0, 1, 2, 3, 4, 5, 6, 7} < live);
    }
#endif
  }
#if ASSAY_AVX512
  // Every other element, as in a window that moves by two. Those between are not touched.
  if constexpr (N == 16 && sizeof(T) == 4) {
    if (__builtin_constant_p(stride) && stride == 2) {
      const u64 live = first_lanes<2 * N>(2 * least(count, N)) & 0x55555555;
      const Vector<f32, N> none{};
      return (V)__builtin_shufflevector(
          __builtin_ia32_loadups512_mask((const f32*)from, none, live),
          __builtin_ia32_loadups512_mask((const f32*)from + N, none, live >> N), 0, 2, 4, 6, 8, 10,
          12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    }
  }
#endif
  T lanes[N] = {};
  copy_lanes<N>(lanes, 1, from, stride, count);
  return load<N>(lanes);
}

template <int N, class T>
ASSAY_INLINE void store_some(T* to, i64 stride, i64 count, Vector<T, N> x) {
  if (__builtin_expect(stride == 1, 1)) {
    if (__builtin_expect(count >= N, 1)) return store<N>(to, x);
#if ASSAY_AVX512
    if constexpr (sizeof x == 64 && sizeof(T) == 4) {
      return __builtin_ia32_storeups512_mask((f32*)to, (Vector<f32, 16>)x, first_lanes<N>(count));
    } else if constexpr (sizeof x == 64 && sizeof(T) == 8) {
      return __builtin_ia32_storeupd512_mask((f64*)to, (Vector<f64, 8>)x, first_lanes<N>(count));
    } else if constexpr (sizeof x >= 16 && sizeof(T) <= 2) {
      asm("vmovdqu8 %1, %0%{%2%}"
          : "+m"(*(typename VectorOf<T, N>::loose*)to)
          : "v"(x), "Yk"(first_lanes<sizeof x>(count * i64(sizeof(T)))));
      return;
    }
#endif
  }
  T lanes[N];
  store<N>(lanes, x);
  copy_lanes<N>(to, stride, lanes, 1, count);
}

template <class T>
struct Plain {
  using type = T;
};
template <class T>
struct Plain<T&> : Plain<T> {};

// GCC 12 changes the width of small integers one lane at a time.
template <class To, class From>
ASSAY_INLINE To converted(From x) {
#if defined(__AVX2__) && !defined(__clang__)
  To y;
  using Old = decltype(x[0] + 0);
  using New = decltype(y[0] + 0);
  constexpr bool integers = Old(0.5) == 0 && New(0.5) == 0;
  using Lane = typename Plain<decltype(x[0])>::type;
  [[maybe_unused]] constexpr bool has_sign = Lane(-1) < 0;
  if constexpr (integers && sizeof y >= 32 && sizeof y[0] == 4 && sizeof x[0] < 4) {
    if constexpr (sizeof x[0] == 1 && has_sign) asm("vpmovsxbd %1, %0" : "=v"(y) : "vm"(x));
    if constexpr (sizeof x[0] == 1 && !has_sign) asm("vpmovzxbd %1, %0" : "=v"(y) : "vm"(x));
    if constexpr (sizeof x[0] == 2 && has_sign) asm("vpmovsxwd %1, %0" : "=v"(y) : "vm"(x));
    if constexpr (sizeof x[0] == 2 && !has_sign) asm("vpmovzxwd %1, %0" : "=v"(y) : "vm"(x));
    return y;
  } else if constexpr (integers && sizeof x == 64 && sizeof x[0] == 4 && sizeof y[0] < 4) {
    if constexpr (sizeof y[0] == 1) asm("vpmovdb %1, %0" : "=v"(y) : "v"(x));
    if constexpr (sizeof y[0] == 2) asm("vpmovdw %1, %0" : "=v"(y) : "v"(x));
    return y;
  } else if constexpr (integers && sizeof x == 32 && sizeof x[0] == 4 && sizeof y[0] < 4) {
    // With the upper bits cleared, nothing saturates.
    const auto words = (Vector<i32, 8>)x & (sizeof y[0] == 1 ? 0xff : 0xffff);
    const auto shorts =
        __builtin_ia32_packusdw128(__builtin_shufflevector(words, words, 0, 1, 2, 3),
                                   __builtin_shufflevector(words, words, 4, 5, 6, 7));
    if constexpr (sizeof y[0] == 2) return (To)shorts;
    if constexpr (sizeof y[0] == 1)
      return (To)((Vector<i64, 2>)__builtin_ia32_packuswb128(shorts, shorts))[0];
  }
#endif
  return __builtin_convertvector(x, To);
}

template <class V>
ASSAY_INLINE V fused(V a, V b, V c) {
  [[maybe_unused]] constexpr bool single = sizeof a[0] == 4;
#if ASSAY_AVX512
  if constexpr (sizeof a == 64 && single) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
  if constexpr (sizeof a == 64 && !single) return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#endif
#if defined(__FMA__) && __has_builtin(__builtin_ia32_vfmaddps256)
  if constexpr (sizeof a == 32 && single) return __builtin_ia32_vfmaddps256(a, b, c);
  if constexpr (sizeof a == 32 && !single) return __builtin_ia32_vfmaddpd256(a, b, c);
  if constexpr (sizeof a == 16 && single) return __builtin_ia32_vfmaddps(a, b, c);
#endif
  for (unsigned lane = 0; lane < sizeof a / sizeof a[0]; ++lane) {
    c[lane] = single ? __builtin_fmaf(a[lane], b[lane], c[lane])
                     : __builtin_fma(a[lane], b[lane], c[lane]);
  }
  return c;
}

template <class V>
ASSAY_INLINE V square_root(V a) {
  [[maybe_unused]] constexpr bool single = sizeof a[0] == 4;
#if ASSAY_AVX512 && !defined(__clang__)
  if constexpr (sizeof a == 64 && single) return __builtin_ia32_sqrtps512_mask(a, a, -1, 4);
  if constexpr (sizeof a == 64 && !single) return __builtin_ia32_sqrtpd512_mask(a, a, -1, 4);
#endif
#if defined(__AVX__) && __has_builtin(__builtin_ia32_sqrtps256)
  if constexpr (sizeof a == 32 && single) return __builtin_ia32_sqrtps256(a);
  if constexpr (sizeof a == 32 && !single) return __builtin_ia32_sqrtpd256(a);
#endif
#if defined(__SSE2__) && __has_builtin(__builtin_ia32_sqrtps)
  if constexpr (sizeof a == 16 && single) return __builtin_ia32_sqrtps(a);
  if constexpr (sizeof a == 16 && !single) return __builtin_ia32_sqrtpd(a);
#endif
  for (unsigned lane = 0; lane < sizeof a / sizeof a[0]; ++lane) {
    a[lane] = sizeof a[0] == 4 ? __builtin_sqrtf(a[lane]) : __builtin_sqrt(a[lane]);
  }
  return a;
}

// a > b ? a : b, or a < b ? a : b.
template <bool greater, class V>
ASSAY_INLINE V extreme(V a, V b) {
#if ASSAY_AVX512 && !defined(__clang__)
  if constexpr (__is_same(V, Vector<f32, 16>)) {
    return greater ? __builtin_ia32_maxps512_mask(a, b, a, -1, 4)
                   : __builtin_ia32_minps512_mask(a, b, a, -1, 4);
  }
#endif
#if defined(__AVX__) && __has_builtin(__builtin_ia32_maxps256)
  if constexpr (__is_same(V, Vector<f32, 8>)) {
    return greater ? __builtin_ia32_maxps256(a, b) : __builtin_ia32_minps256(a, b);
  }
#endif
  return greater ? (a > b ? a : b) : (a < b ? a : b);
}

template <class V>
ASSAY_INLINE bool any_lane(V mask) {
#if ASSAY_AVX512
  if constexpr (sizeof mask == 64)
    return __builtin_ia32_cmpd512_mask((Vector<i32, 16>)mask, Vector<i32, 16>{}, 4, -1) != 0;
#endif
#if defined(__AVX__)
  if constexpr (sizeof mask == 32) {
    typedef long long Words __attribute__((vector_size(32)));
    return !__builtin_ia32_ptestz256((Words)mask, (Words)mask);
  }
#endif
  auto any = mask[0];
  for (unsigned lane = 1; lane < sizeof mask / sizeof mask[0]; ++lane) any |= mask[lane];
  return any != 0;
}

// The products of the low halves of 64-bit lanes.
template <class V>
ASSAY_INLINE V multiply_halves(V a, V b) {
  using Halves [[maybe_unused]] = Vector<i32, sizeof a / 4>;
#if ASSAY_AVX512 && !defined(__clang__)
  if constexpr (sizeof a == 64) {
    typedef long long Words __attribute__((vector_size(64)));
    return (V)__builtin_ia32_pmuludq512_mask((Halves)a, (Halves)b, Words{}, -1);
  }
#endif
#if defined(__AVX2__) && !defined(__clang__)
  if constexpr (sizeof a == 32) return (V)__builtin_ia32_pmuludq256((Halves)a, (Halves)b);
#endif
#if defined(__SSE2__) && !defined(__clang__)
  if constexpr (sizeof a == 16) return (V)__builtin_ia32_pmuludq128((Halves)a, (Halves)b);
#endif
  return (a & 0xffffffff) * (b & 0xffffffff);
}

template <class V>
ASSAY_INLINE V multiply_high(V a, V b) {
  using Words = Vector<u64, sizeof a / 8>;
  const Words x = (Words)a, y = (Words)b;
  const Words low = multiply_halves(x, y), high = multiply_halves(x >> 32, y >> 32);
  if constexpr (sizeof a[0] == 4) {
    return (V)(low >> 32 | (high & 0xffffffff00000000));
  } else {
    const Words middle = multiply_halves(x >> 32, y) + (low >> 32);
    const Words other = multiply_halves(x, y >> 32) + (middle & 0xffffffff);
    return high + (middle >> 32) + (other >> 32);
  }
}

template <class V>
ASSAY_INLINE V pair_of_shorts(V low, V high) {
  using Bits = Vector<u32, sizeof low / 4>;
  return (V)(((Bits)low & 0xffff) | (Bits)high << 16);
}

template <class V>
ASSAY_INLINE V add_pair_products(V a, V b, V c) {
  using Bits = Vector<u32, sizeof a / 4>;
  using Shorts [[maybe_unused]] = Vector<i16, sizeof a / 2>;
#if ASSAY_AVX512 && defined(__AVX512VNNI__) && !defined(__clang__)
  if constexpr (sizeof a == 64) return __builtin_ia32_vpdpwssd_v16si(c, a, b);
#endif
#if defined(__AVXVNNI__) && !defined(__clang__)
  if constexpr (sizeof a == 32) return __builtin_ia32_vpdpwssd_v8si(c, a, b);
#endif
#if ASSAY_AVX512 && defined(__clang__)
  if constexpr (sizeof a == 64) return c + __builtin_ia32_pmaddwd512((Shorts)a, (Shorts)b);
#elif ASSAY_AVX512
  if constexpr (sizeof a == 64)
    return c + __builtin_ia32_pmaddwd512_mask((Shorts)a, (Shorts)b, V{}, -1);
#endif
#if defined(__AVX2__)
  if constexpr (sizeof a == 32) {
    // In one piece, or the compiler would put the additions off and run out of registers.
    V products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(c), "=v"(products) : "v"(a), "v"(b));
    return c;
  }
#endif
#if defined(__SSE2__)
  if constexpr (sizeof a == 16) return c + __builtin_ia32_pmaddwd128((Shorts)a, (Shorts)b);
#endif
  return c + ((V)((Bits)a << 16) >> 16) * ((V)((Bits)b << 16) >> 16) + (a >> 16) * (b >> 16);
}

template <class V>
ASSAY_INLINE V add_byte_products(V plain, V with_sign, V c) {
#if ASSAY_AVX512 && defined(__AVX512VNNI__)
  if constexpr (sizeof c >= 16) {
    asm("vpdpbusd %2, %1, %0" : "+v"(c) : "v"(plain), "v"(with_sign));
    return c;
  }
#elif defined(__AVXVNNI__)
  if constexpr (sizeof c >= 16) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(c) : "x"(plain), "x"(with_sign));
    return c;
  }
#endif
  using Words = Vector<i32, sizeof c / 4>;
  using Shorts = Vector<i16, sizeof c / 2>;
  using Bits = Vector<u16, sizeof c / 2>;
  const Words even = add_pair_products((Words)((Bits)plain & 0xff),
                                       (Words)((Shorts)((Bits)with_sign << 8) >> 8), Words{});
  return c + (V)add_pair_products((Words)((Bits)plain >> 8), (Words)((Shorts)with_sign >> 8), even);
}

template <class V>
ASSAY_INLINE V add_byte_pairs(V small, V with_sign, V c) {
  using Shorts = Vector<i16, sizeof c / 2>;
  using Bits = Vector<u16, sizeof c / 2>;
#if defined(__AVX2__)
  if constexpr (sizeof c >= 16) {
    V products;
    asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
        : "+v"(c), "=v"(products)
        : "v"(small), "v"(with_sign));
    return c;
  }
#endif
  const Bits a = (Bits)small, b = (Bits)with_sign;
  return (V)((Bits)c + (a & 0xff) * (Bits)((Shorts)(b << 8) >> 8) +
             (a >> 8) * (Bits)((Shorts)b >> 8));
}

template <class Pairs, class V>
ASSAY_INLINE V add_bf16_products(Pairs a, Pairs b, V c) {
#if ASSAY_AVX512 && defined(__AVX512BF16__)
  asm("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
#else
  return c + (V)(a & 0xffff0000) * (V)(b & 0xffff0000) + (V)(a << 16) * (V)(b << 16);
#endif
}

// c plus the high or the low 52 bits of the product of two 52-bit numbers.
template <bool high, class V>
ASSAY_INLINE V add_half_product(V a, V b, V c) {
#if ASSAY_AVX512 && defined(__AVX512IFMA__)
  if constexpr (sizeof a == 64) {
    typedef long long Words __attribute__((vector_size(64)));
    const Words x = (Words)a, y = (Words)b, sum = (Words)c;
#if defined(__clang__)
    return (V)(high ? __builtin_ia32_vpmadd52huq512(sum, x, y)
                    : __builtin_ia32_vpmadd52luq512(sum, x, y));
#else
    return (V)(high ? __builtin_ia32_vpmadd52huq512_mask(sum, x, y, -1)
                    : __builtin_ia32_vpmadd52luq512_mask(sum, x, y, -1));
#endif
  }
#endif
  using Bits = Vector<u64, sizeof a / 8>;
  const Bits x = (Bits)a << 12, y = (Bits)b;
  return c + (V)(high ? multiply_high(x, y) : x * y >> 12);
}

// a * 2^n, rounded once.
template <class V>
ASSAY_INLINE V scale(V a, V n) {
  constexpr int N = sizeof a / sizeof a[0];
  constexpr bool single = sizeof a[0] == 4;
#if ASSAY_AVX512
  if constexpr (N == 16 && single) return __builtin_ia32_scalefps512_mask(a, n, a, -1, 4);
  if constexpr (N == 8 && !single) return __builtin_ia32_scalefpd512_mask(a, n, a, -1, 4);
#endif
  // Two powers of two, since 2^n itself may be out of range. The sum of their biased exponents is
  // left in the low bits of a float, and shifted to where half of it is an exponent.
  if constexpr (single) {
    const auto both = (Vector<u32, N>)(n + (0x1.8p23f + 2 * 127)) << 22;
    const auto first = both & 0xff800000u;
    return a * (V)first * (V)(both + both - first);
  } else {
    const auto both = (Vector<u64, N>)(n + (0x1.8p52 + 2 * 1023)) << 51;
    const auto first = both & 0xfff0000000000000u;
    return a * (V)first * (V)(both + both - first);
  }
}

template <int N>
ASSAY_INLINE Vector<f32, N> from_f16(Vector<f16, N> x) {
  using Floats = Vector<f32, N>;
  using Bits = Vector<u32, N>;
#if ASSAY_AVX512
  if constexpr (N == 16)
    return __builtin_ia32_vcvtph2ps512_mask((Vector<i16, N>)x, Floats{}, -1, 4);
#endif
#if defined(__F16C__)
  if constexpr (N == 8) return __builtin_ia32_vcvtph2ps256((Vector<i16, N>)x);
#endif
  const Bits bits = __builtin_convertvector(x, Bits);
  const Bits size = (bits & 0x7fff) << 13;
  const Bits normal = size + (size >= 0x0f800000 ? splat<N>(224u << 23) : splat<N>(112u << 23));
  const Bits subnormal = (Bits)((Floats)(size + (113u << 23)) - 0x1p-14f);
  return (Floats)((size < 0x00800000 ? subnormal : normal) | (bits & 0x8000) << 16);
}

template <int N>
ASSAY_INLINE Vector<f16, N> to_f16(Vector<f32, N> x) {
  using Halves = Vector<f16, N>;
  using Bits = Vector<u32, N>;
#if ASSAY_AVX512
  if constexpr (N == 16)
    return (Halves)__builtin_ia32_vcvtps2ph512_mask(x, 0, Vector<i16, N>{}, -1);
#endif
#if defined(__F16C__)
  if constexpr (N == 8) return (Halves)__builtin_ia32_vcvtps2ph256(x, 0);
#endif
  const Bits size = (Bits)x & 0x7fffffff;
  const Bits normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // In a sum with 0.5, the last place is f16's least subnormal.
  const Bits subnormal = (Bits)((Vector<f32, N>)size + 0.5f) - 0x3f000000;
  const Bits beyond = size > 0x7f800000 ? splat<N>(0x7e00u) : splat<N>(0x7c00u);
  const Bits rounded = size >= 0x47800000 ? beyond : size < 0x38800000 ? subnormal : normal;
  return __builtin_convertvector(rounded | ((Bits)x >> 16 & 0x8000), Halves);
}

template <int N>
ASSAY_INLINE Vector<f32, N> from_bf16(Vector<bf16, N> x) {
  return (Vector<f32, N>)(converted<Vector<u32, N>>(x) << 16);
}

template <int N>
ASSAY_INLINE Vector<bf16, N> to_bf16(Vector<f32, N> x) {
  const auto bits = (Vector<u32, N>)x;
  const auto rounded = x != x ? bits | 0x00400000 : bits + 0x7fff + (bits >> 16 & 1);
  return converted<Vector<bf16, N>>(rounded >> 16);
}

}  // namespace assay_kernels
