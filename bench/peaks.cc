// The machine's ceilings: loops that only multiply and add, or only move memory.
#include <immintrin.h>

#include <cstdint>
#include <cstring>

namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif
using Floats = float __attribute__((vector_size(vector_bytes)));
using Doubles = double __attribute__((vector_size(vector_bytes)));
constexpr int lanes = vector_bytes / 4;
constexpr int chains = 12;

/// Each step makes `each` products.
template <class Vector, class Step>
void repeat(int64_t products, int each, Step step) {
  Vector sums[chains] = {};
  Vector factor{};
  asm("" : "+x"(factor));
  for (int64_t left = products / each / chains; left > 0; --left) {
#pragma GCC unroll 12
    for (Vector& sum : sums) {
      sum = step(sum, factor);
      asm volatile("" : "+x"(sum));
    }
  }
}

Floats loaded(const float* from) {
  Floats value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

void store_past_the_cache(float* to, Floats value) {
#if defined(__AVX512F__)
  _mm512_stream_ps(to, value);
#elif defined(__AVX__)
  _mm256_stream_ps(to, value);
#else
  _mm_stream_ps(to, value);
#endif
}

}  // namespace

/// On the widest instruction for factors of this size. Without a dot product, that is f32's.
extern "C" void multiply(int bytes, int64_t products, int threads) {
  const auto fused = [](auto sum, auto factor) { return factor * factor + sum; };
  const int64_t share = products / threads;
#pragma omp parallel num_threads(threads)
  {
    if (bytes == 8) {
      repeat<Doubles>(share, lanes / 2, fused);
#if defined(__AVX512BF16__)
    } else if (bytes == 2) {
      repeat<__m512>(share, 2 * lanes, [](__m512 sum, __m512 factor) {
        return _mm512_dpbf16_ps(sum, (__m512bh)factor, (__m512bh)factor);
      });
#endif
#if defined(__AVX512VNNI__)
    } else if (bytes == 1) {
      repeat<__m512i>(share, 4 * lanes, [](__m512i sum, __m512i factor) {
        asm("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(factor));
        return sum;
      });
#endif
    } else {
      repeat<Floats>(share, lanes, fused);
    }
  }
}

/// Reads one or two arrays, and writes their sum unless `to` is null. `to` has a vector to spare.
extern "C" void move(const float* one, const float* other, float* to, int64_t count, bool bypass,
                     int threads) {
  if (to != nullptr) to += -reinterpret_cast<uintptr_t>(to) % vector_bytes / sizeof(float);
#pragma omp parallel for num_threads(threads)
  for (int64_t at = 0; at <= count - lanes; at += lanes) {
    Floats value = loaded(one + at);
    if (other != nullptr) value += loaded(other + at);
    asm volatile("" : "+x"(value));
    if (to != nullptr && bypass) store_past_the_cache(to + at, value);
    if (to != nullptr && !bypass) std::memcpy(to + at, &value, sizeof value);
  }
}
