// One warp takes a row.
#include <cmath>
#include <cstdint>

__global__ void softmax(const float* x, float* y, int64_t N) {
  x += blockIdx.x * N;
  y += blockIdx.x * N;
  float top = -INFINITY;
  for (int64_t i = threadIdx.x; i < N; i += 32) top = fmaxf(top, x[i]);
  for (int away = 16; away > 0; away /= 2) top = fmaxf(top, __shfl_xor_sync(~0U, top, away));
  float total = 0;
  for (int64_t i = threadIdx.x; i < N; i += 32) total += expf(x[i] - top);
  for (int away = 16; away > 0; away /= 2) total += __shfl_xor_sync(~0U, total, away);
  for (int64_t i = threadIdx.x; i < N; i += 32) y[i] = expf(x[i] - top) / total;
}

extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) {
  softmax<<<M, 32>>>(x, y, N);
}
