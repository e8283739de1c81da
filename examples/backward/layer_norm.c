// assay check examples/backward/layer_norm.assay --kernel examples/backward/layer_norm.c
#include <math.h>
#include <stdint.h>

void launch(const float* x, const float* weight, const float* dy, float* dx, float* dweight,
            int64_t M, int64_t N) {
  for (int64_t j = 0; j < N; ++j) dweight[j] = 0;
  for (int64_t i = 0; i < M; ++i, x += N, dy += N, dx += N) {
    float mean = 0, variance = 0;
    for (int64_t j = 0; j < N; ++j) mean += x[j];
    mean /= N;
    for (int64_t j = 0; j < N; ++j) variance += (x[j] - mean) * (x[j] - mean);
    const float scale = 1 / sqrtf(variance / N + 1e-5f);

    float shift = 0, stretch = 0;
    for (int64_t j = 0; j < N; ++j) {
      const float normal = (x[j] - mean) * scale;
      shift += dy[j] * weight[j];
      stretch += dy[j] * weight[j] * normal;
      dweight[j] += dy[j] * normal;
    }
    for (int64_t j = 0; j < N; ++j)
      dx[j] = scale * (dy[j] * weight[j] - shift / N - (x[j] - mean) * scale * (stretch / N));
  }
}
