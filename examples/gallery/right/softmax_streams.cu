// One stream finds each row's maximum, and another waits for that. Their scratch is stream-ordered.
#include "reduce.cuh"

__global__ void find_tops(const float* x, float* tops, int N) {
  float top = -INFINITY;
  for (int j = threadIdx.x; j < N; j += 32) top = fmaxf(top, x[blockIdx.x * N + j]);
  top = across_warp(top, Greater());
  if (threadIdx.x == 0) tops[blockIdx.x] = top;
}

__global__ void normalize(const float* x, const float* tops, float* y, int N) {
  x += blockIdx.x * N;
  y += blockIdx.x * N;
  float total = 0;
  for (int j = threadIdx.x; j < N; j += 32) total += y[j] = expf(x[j] - tops[blockIdx.x]);
  total = across_warp(total, Plus());
  for (int j = threadIdx.x; j < N; j += 32) y[j] /= total;
}

extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) {
  cudaStream_t first, second;
  cudaEvent_t found;
  float* tops;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreateWithFlags(&found, cudaEventDisableTiming);
  cudaMallocAsync(&tops, M * sizeof(float), first);
  find_tops<<<M, 32, 0, first>>>(x, tops, N);
  cudaEventRecord(found, first);
  cudaStreamWaitEvent(second, found);
  normalize<<<M, 32, 0, second>>>(x, tops, y, N);
  cudaFreeAsync(tops, second);
  cudaEventDestroy(found);
  cudaStreamDestroy(first);
  cudaStreamDestroy(second);
}
