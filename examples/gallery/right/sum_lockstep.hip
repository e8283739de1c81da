// A tree in LDS. Its last 64 threads are one wave, which needs no barrier.
#include <hip/hip_runtime.h>

__global__ void sum_rows(const float* x, float* y, int N) {
  __shared__ volatile float partial[128];
  const int t = threadIdx.x;
  float sum = 0;
  for (int j = t; j < N; j += 128) sum += x[blockIdx.x * N + j];
  partial[t] = sum;
  __syncthreads();
  for (int step = 64; step > 0; step /= 2) {
    if (t < step) partial[t] = partial[t] + partial[t + step];
    __builtin_amdgcn_wave_barrier();
  }
  if (t == 0) y[blockIdx.x] = partial[0];
}

extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) {
  sum_rows<<<M, 128>>>(x, y, N);
}
