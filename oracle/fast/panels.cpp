#include "oracle/fast/panels.h"

#include <array>
#include <cstring>

namespace assay::oracle {
namespace {

/// `Vector` is Real itself, or a vector of them. A tile is `rows` lines by two Vectors.
template <class Vector, int64_t rows, class Real>
[[gnu::always_inline]] inline void multiply_tile(const Real* a, const Real* b, int64_t depth,
                                                 Real* result, int64_t columns) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a scalar is a vector of one lane.
  constexpr int64_t lanes = sizeof(Vector) / sizeof(Real);
  constexpr int64_t width = Panels<Real>::width;
  Vector sums[rows][2] = {};  // NOLINT(modernize-avoid-c-arrays): keeps the vector attribute.
  for (int64_t k = 0; k < depth; ++k, a += width, b += width) {
    // A tile's first pass brings the right operand in from a far cache.
    constexpr int64_t steps_ahead = 12;
    __builtin_prefetch(b + steps_ahead * width);
    if constexpr (sizeof(Vector) == 64) __builtin_prefetch(b + steps_ahead * width + lanes);
    __builtin_prefetch(a + steps_ahead * width);
    Vector first;
    Vector second;
    std::memcpy(&first, b, sizeof first);
    std::memcpy(&second, b + lanes, sizeof second);
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; ++i) {
      sums[i][0] += a[i] * first;
      sums[i][1] += a[i] * second;
    }
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < rows; ++i) {
    const Vector first = sums[i][0];
    const Vector second = sums[i][1];
    std::memcpy(result + i * columns, &first, sizeof first);
    std::memcpy(result + i * columns + lanes, &second, sizeof second);
  }
}

/// In tiles of these heights, in turn. Their sum divides a group of lines.
template <class Vector, int64_t... heights, class Real>
[[gnu::always_inline]] inline void multiply_tiles(const Panels<Real>& left,
                                                  const Panels<Real>& right, Real* result) {
  static_assert(Panels<Real>::width % (heights + ...) == 0);
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a scalar is a vector of one lane.
  constexpr int64_t lanes = sizeof(Vector) / sizeof(Real);
  const int64_t columns = right.padded_lines();
  for (int64_t column = 0; column < columns; column += 2 * lanes) {
    for (int64_t row = 0; row < left.padded_lines();) {
      ((multiply_tile<Vector, heights>(&left.at(row, 0), &right.at(column, 0), left.depth(),
                                       result + row * columns + column, columns),
        row += heights),
       ...);
    }
  }
}

template <class Real, int bytes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef Real Type __attribute__((vector_size(bytes)));
};

#if defined(__x86_64__)
template <class Real>
[[gnu::target("avx512f")]] void multiply_avx512(const Panels<Real>& left, const Panels<Real>& right,
                                                Real* result) {
  multiply_tiles<typename VectorOf<Real, 64>::Type, 8>(left, right, result);
}

template <class Real>
[[gnu::target("avx2,fma")]] void multiply_avx2(const Panels<Real>& left, const Panels<Real>& right,
                                               Real* result) {
  multiply_tiles<typename VectorOf<Real, 32>::Type, 5, 6, 5>(left, right, result);
}
#endif

template <class Real>
void multiply_into(const Panels<Real>& left, const Panels<Real>& right, Real* result) {
  if constexpr (std::is_same_v<Real, long double>) {
    multiply_tiles<Real, 2>(left, right, result);
  } else {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f")) return multiply_avx512(left, right, result);
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      return multiply_avx2(left, right, result);
#endif
    multiply_tiles<typename VectorOf<Real, 16>::Type, 4>(left, right, result);
  }
}

}  // namespace

std::shared_ptr<std::byte> panel_memory(int64_t bytes) {
  // Faulting in a panel page by page takes as long as filling it, so the middling ones are cut
  // from slabs that are large enough for huge pages.
  constexpr int64_t slab_bytes = int64_t{2} << 20;
  thread_local std::weak_ptr<std::byte> current;  // It goes with its last panel.
  thread_local int64_t left = 0;
  if (bytes < slab_bytes / 16 || bytes > slab_bytes / 2) return allocate_bytes(bytes);
  std::shared_ptr<std::byte> slab = current.lock();
  if (!slab || bytes > left) current = slab = allocate_bytes(left = slab_bytes);
  left -= (bytes + 63) / 64 * 64;
  return {slab, slab.get() + left};
}

template <class Real>
Products<Real> multiply(const Panels<Real>& left, const Panels<Real>& right) {
  Products<Real> result(static_cast<size_t>(left.padded_lines() * right.padded_lines()));
  multiply_into(left, right, result.data());
  return result;
}

template Products<float> multiply(const Panels<float>&, const Panels<float>&);
template Products<double> multiply(const Panels<double>&, const Panels<double>&);
template Products<long double> multiply(const Panels<long double>&, const Panels<long double>&);

}  // namespace assay::oracle
