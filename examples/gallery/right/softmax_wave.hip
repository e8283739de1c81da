// A block for each row, which it keeps in LDS if that fits. It suits waves of either size.
#include <hip/hip_runtime.h>

constexpr int threads = 128;
constexpr int longest_kept = 16000;

template <class Combine>
__device__ float across_block(float value, Combine combine) {
  __shared__ float partial[threads / warpSize];
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor(value, distance));
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
  __syncthreads();
  value = partial[0];
  for (int wave = 1; wave < threads / warpSize; ++wave) value = combine(value, partial[wave]);
  return value;
}

__global__ void softmax(const float* x, float* y, int N) {
  extern __shared__ float kept[];
  x += blockIdx.x * N;
  y += blockIdx.x * N;
  float* const terms = N > longest_kept ? y : kept;
  float top = -INFINITY, total = 0;
  for (int j = threadIdx.x; j < N; j += threads) top = fmaxf(top, x[j]);
  top = across_block(top, [](float a, float b) { return fmaxf(a, b); });
  for (int j = threadIdx.x; j < N; j += threads) total += terms[j] = expf(x[j] - top);
  total = across_block(total, [](float a, float b) { return a + b; });
  for (int j = threadIdx.x; j < N; j += threads) y[j] = terms[j] / total;
}

extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) {
  hipLaunchKernelGGL(softmax, M, threads, N > longest_kept ? 0 : N * sizeof(float), 0, x, y, N);
}
