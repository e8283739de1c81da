// A warp for each channel. It scans 32 steps at once, and carries the states between those chunks.
#include <cstdint>

__global__ void scan(const float* u, const float* delta, const float* A, const float* B,
                     const float* C, float* y, int N, int L) {
  const int d = blockIdx.x, lane = threadIdx.x;
  float carried[16] = {};
  for (int first = 0; first < L; first += 32) {
    const int t = min(first + lane, L - 1);
    const float step_size = delta[d * L + t];
    float sum = 0;
    for (int n = 0; n < N; ++n) {
      float a = expf(step_size * A[d * N + n]), b = step_size * u[d * L + t] * B[n * L + t];
      for (int gap = 1; gap < 32; gap *= 2) {
        const float a_before = __shfl_up_sync(~0U, a, gap), b_before = __shfl_up_sync(~0U, b, gap);
        if (lane >= gap) b += a * b_before, a *= a_before;
      }
      const float h = a * carried[n] + b;
      carried[n] = __shfl_sync(~0U, h, 31);
      sum += h * C[n * L + t];
    }
    if (first + lane < L) y[d * L + t] = sum;
  }
}

extern "C" void launch(const float* u, const float* delta, const float* A, const float* B,
                       const float* C, float* y, int64_t D, int64_t N, int64_t L) {
  scan<<<D, 32>>>(u, delta, A, B, C, y, N, L);
}
