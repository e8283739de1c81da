// Blocks leave their sums in managed memory. The host adds those, and sends the total from a pinned
// buffer that it keeps.
#include "reduce.cuh"

constexpr int blocks = 12;

__global__ void add_up(const float* x, float* sums, int N) {
  float sum = 0;
  for (int i = blockIdx.x * 32 + threadIdx.x; i < N; i += 32 * blocks) sum += x[i];
  sum = across_warp(sum, Plus());
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

extern "C" void launch(const float* x, float* y, int64_t N) {
  static float *sums, *staged;
  if (!sums) cudaMallocManaged(&sums, blocks * sizeof(float));
  if (!staged) cudaMallocHost(&staged, sizeof(float));
  *staged = 0;
  add_up<<<blocks, 32>>>(x, sums, N);
  cudaStreamSynchronize(0);
  for (int block = 0; block < blocks; ++block) *staged += sums[block];
  cudaMemcpyAsync(y, staged, sizeof(float), cudaMemcpyHostToDevice);
}
