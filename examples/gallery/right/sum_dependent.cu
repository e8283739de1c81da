// The second kernel may start while the first runs, and waits only before it reads.
#include <cstdint>

__global__ void sum_lanes(const float* x, float* partials, int N) {
  cudaTriggerProgrammaticLaunchCompletion();
  float sum = 0;
  for (int j = threadIdx.x; j < N; j += 32) sum += x[int64_t{blockIdx.x} * N + j];
  partials[blockIdx.x * 32 + threadIdx.x] = sum;
}

__global__ void sum_partials(const float* partials, float* y) {
  cudaGridDependencySynchronize();
  float sum = partials[blockIdx.x * 32 + threadIdx.x];
  for (int lane = 16; lane > 0; lane /= 2) sum += __shfl_xor_sync(~0u, sum, lane);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) {
  if (M == 0) return;
  float* partials;
  cudaMalloc(&partials, M * 32 * sizeof(float));
  sum_lanes<<<M, 32>>>(x, partials, N);
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t second{dim3(M), dim3(32), 0, nullptr, &overlap, 1};
  cudaLaunchKernelEx(&second, sum_partials, partials, y);
  cudaFree(partials);
}
