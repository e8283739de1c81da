// Walks the rows, and moves on to the next expert that has any.
#include <stdint.h>

void launch(const float* x, const float* w, const int32_t* offsets, float* y, int64_t T, int64_t E,
            int64_t K, int64_t N) {
  for (int64_t t = 0, e = 0; t < T; ++t) {
    while (t >= offsets[e + 1]) ++e;
    for (int64_t n = 0; n < N; ++n) {
      float sum = 0;
      for (int64_t k = 0; k < K; ++k) sum += x[t * K + k] * w[(e * K + k) * N + n];
      y[t * N + n] = sum;
    }
  }
}
