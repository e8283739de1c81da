// In chunks of 64 steps. Within one, each decay is the exponential of a difference of running sums.
#include <math.h>
#include <stdint.h>

enum { D = 16, CHUNK = 64 };

typedef float Row[D];

static void run(const Row* q, const Row* k, const Row* v, const Row* g, Row* y, Row* S, int64_t T) {
  for (int i = 0; i < D * D; ++i) S[i / D][i % D] = 0;
  for (; T > 0; T -= CHUNK, q += CHUNK, k += CHUNK, v += CHUNK, g += CHUNK, y += CHUNK) {
    const int n = T < CHUNK ? T : CHUNK;
    float sums[CHUNK][D];
    for (int t = 0; t < n; ++t) {
      for (int i = 0; i < D; ++i) sums[t][i] = (t > 0 ? sums[t - 1][i] : 0) + g[t][i];
      float row[D] = {0};
      for (int i = 0; i < D * D; ++i)
        row[i % D] += q[t][i / D] * expf(sums[t][i / D]) * S[i / D][i % D];
      for (int s = 0; s <= t; ++s) {
        float weight = 0;
        for (int i = 0; i < D; ++i) weight += q[t][i] * k[s][i] * expf(sums[t][i] - sums[s][i]);
        for (int j = 0; j < D; ++j) row[j] += weight * v[s][j];
      }
      for (int j = 0; j < D; ++j) y[t][j] = row[j] / 4;
    }
    for (int i = 0; i < D; ++i) {
      for (int j = 0; j < D; ++j) {
        S[i][j] *= expf(sums[n - 1][i]);
        for (int s = 0; s < n; ++s)
          S[i][j] += k[s][i] * expf(sums[n - 1][i] - sums[s][i]) * v[s][j];
      }
    }
    if (T <= CHUNK) break;
  }
}

void launch(const float* q, const float* k, const float* v, const float* g, float* y, float* last,
            int64_t T) {
  run((const Row*)q, (const Row*)k, (const Row*)v, (const Row*)g, (Row*)y, (Row*)last, T);
}
