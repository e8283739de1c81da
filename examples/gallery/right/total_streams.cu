// Two streams add a half each, with atomics. Both wait for the default stream, as plain streams do.
#include "reduce.cuh"

__global__ void add_up(const float* x, float* y, int N) {
  float sum = 0;
  for (int i = blockIdx.x * 32 + threadIdx.x; i < N; i += 32 * gridDim.x) sum += x[i];
  sum = across_warp(sum, Plus());
  if (threadIdx.x == 0) atomicAdd(y, sum);
}

extern "C" void launch(const float* x, float* y, int64_t N) {
  cudaMemset(y, 0, sizeof(float));
  for (int half = 0; half < 2; ++half) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    add_up<<<8, 32, 0, stream>>>(x + half * (N / 2), y, (N + half) / 2);
    cudaStreamDestroy(stream);
  }
}
