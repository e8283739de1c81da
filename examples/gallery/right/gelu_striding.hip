// A grid of at most 2^30 threads strides over up to six billion elements.
#include <hip/hip_runtime.h>

__global__ void activate(const float* x, float* y, int64_t N) {
  for (int64_t i = blockIdx.x * int64_t(256) + threadIdx.x; i < N; i += gridDim.x * int64_t(256))
    y[i] = x[i] / (1 + expf(-1.5957691216f * (x[i] + 0.044715f * x[i] * x[i] * x[i])));
}

extern "C" void launch(const float* x, float* y, int64_t N) {
  activate<<<std::min<int64_t>((N + 255) / 256, 1 << 22), 256>>>(x, y, N);
}
