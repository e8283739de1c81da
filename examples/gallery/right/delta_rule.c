// In chunks of 64 steps. Forward substitution gives what each step writes, from the chunk's first
// state.
#include <stdint.h>

enum { D = 16, CHUNK = 64 };

static float dot(const float* a, const float* b) {
  float sum = 0;
  for (int i = 0; i < D; ++i) sum += a[i] * b[i];
  return sum;
}

void launch(const float* q, const float* k, const float* v, const float* beta, float* y, float* S,
            int64_t T) {
  for (int i = 0; i < D * D; ++i) S[i] = 0;
  for (int64_t first = 0; first < T; first += CHUNK) {
    const int n = T - first < CHUNK ? T - first : CHUNK;
    const float* keys = k + first * D;
    float written[CHUNK][D];
    for (int t = 0; t < n; ++t) {
      const int64_t at = (first + t) * D;
      for (int j = 0; j < D; ++j) {
        float seen = 0, read = 0;
        for (int i = 0; i < D; ++i)
          seen += k[at + i] * S[i * D + j], read += q[at + i] * S[i * D + j];
        for (int s = 0; s < t; ++s) seen += dot(k + at, keys + s * D) * written[s][j];
        written[t][j] = beta[first + t] * (v[at + j] - seen);
        for (int s = 0; s <= t; ++s) read += dot(q + at, keys + s * D) * written[s][j];
        y[at + j] = read / 4;
      }
    }
    for (int i = 0; i < D * D; ++i) {
      for (int s = 0; s < n; ++s) S[i] += keys[s * D + i / D] * written[s][i % D];
    }
  }
}
