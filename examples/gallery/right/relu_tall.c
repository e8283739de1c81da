// Counts in ints, which hold them, and offsets in 64 bits, which up to six billion elements need.
#include <stdint.h>

void launch(const float* x, float* y, int64_t M, int64_t N) {
#pragma omp parallel for
  for (int row = 0; row < M; ++row) {
    const int64_t start = row * N;
#pragma omp simd
    for (int64_t j = 0; j < N; ++j) y[start + j] = x[start + j] > 0 ? x[start + j] : 0;
  }
}
