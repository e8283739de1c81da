// Gaussian elimination with partial pivoting.
#include <math.h>
#include <stdint.h>

void launch(const float* a, const float* b, float* x, int64_t N) {
  float m[48][49];
  for (int i = 0; i < N; ++i) {
    for (int j = 0; j <= N; ++j) m[i][j] = j < N ? a[i * N + j] : b[i];
  }
  for (int k = 0; k < N; ++k) {
    int best = k;
    for (int i = k + 1; i < N; ++i) best = fabsf(m[i][k]) > fabsf(m[best][k]) ? i : best;
    for (int j = k; j <= N; ++j) {
      const float held = m[k][j];
      m[k][j] = m[best][j];
      m[best][j] = held;
    }
    for (int i = k + 1; i < N; ++i) {
      const float share = m[i][k] / m[k][k];
      for (int j = k + 1; j <= N; ++j) m[i][j] -= share * m[k][j];
    }
  }
  for (int i = N - 1; i >= 0; --i) {
    for (int j = i + 1; j < N; ++j) m[i][N] -= m[i][j] * x[j];
    x[i] = m[i][N] / m[i][i];
  }
}
