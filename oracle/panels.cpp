#include "oracle/panels.h"

#include <array>
#include <cstring>

namespace assay::oracle {
namespace {

/// `Vector` is Real itself, or a vector of them. A tile is `rows` lines by two Vectors.
template <class Vector, int64_t rows, class Real>
[[gnu::always_inline]] inline void multiply_tiles(const Panels<Real>& left,
                                                  const Panels<Real>& right, Real* result) {
  constexpr int64_t lanes = sizeof(Vector) / sizeof(Real);
  constexpr int64_t width = Panels<Real>::width;
  const int64_t columns = right.padded_lines();
  for (int64_t column = 0; column < columns; column += 2 * lanes) {
    for (int64_t row = 0; row < left.padded_lines(); row += rows) {
      Vector sums[rows][2] = {};  // NOLINT(modernize-avoid-c-arrays): keeps the vector attribute.
      const Real* a = &left.at(row, 0);
      const Real* b = &right.at(column, 0);
      for (int64_t k = 0; k < left.depth(); ++k, a += width, b += width) {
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
        std::memcpy(result + (row + i) * columns + column, &first, sizeof first);
        std::memcpy(result + (row + i) * columns + column + lanes, &second, sizeof second);
      }
    }
  }
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] void multiply_avx512(const Panels<double>& left,
                                                const Panels<double>& right, double* result) {
  using Vector = double __attribute__((vector_size(64)));
  multiply_tiles<Vector, 8>(left, right, result);
}

[[gnu::target("avx2,fma")]] void multiply_avx2(const Panels<double>& left,
                                               const Panels<double>& right, double* result) {
  using Vector = double __attribute__((vector_size(32)));
  multiply_tiles<Vector, 4>(left, right, result);
}
#endif

}  // namespace

void multiply(const Panels<double>& left, const Panels<double>& right,
              std::vector<double>& result) {
  result.resize(static_cast<size_t>(left.padded_lines() * right.padded_lines()));
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return multiply_avx512(left, right, result.data());
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return multiply_avx2(left, right, result.data());
  }
#endif
  using Vector = double __attribute__((vector_size(16)));
  multiply_tiles<Vector, 4>(left, right, result.data());
}

void multiply(const Panels<long double>& left, const Panels<long double>& right,
              std::vector<long double>& result) {
  result.resize(static_cast<size_t>(left.padded_lines() * right.padded_lines()));
  multiply_tiles<long double, 2>(left, right, result.data());
}

}  // namespace assay::oracle
