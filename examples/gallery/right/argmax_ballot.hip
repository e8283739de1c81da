// A wave for each row finds its maximum, and then votes on where that first is.
#include <hip/hip_runtime.h>

__global__ void argmax(const float* x, int64_t* y, int M, int N) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize;
  const int lane = __lane_id();
  if (row >= M) return;
  x += row * N;
  float top = -INFINITY;
  for (int j = lane; j < N; j += warpSize) top = fmaxf(top, x[j]);
  for (int distance = 1; distance < warpSize; distance *= 2)
    top = fmaxf(top, __shfl_xor(top, distance));
  for (int first = 0; first < N; first += warpSize) {
    const unsigned long long holders = __ballot(first + lane < N && x[first + lane] == top);
    if (holders == 0) continue;
    if (lane == 0) y[row] = first + __ffsll(holders) - 1;
    return;
  }
}

extern "C" void launch(const float* x, int64_t* y, int64_t M, int64_t N) {
  hipDeviceProp_t device;
  if (hipGetDeviceProperties(&device, 0) != hipSuccess) return;
  const int rows = 256 / device.warpSize;
  argmax<<<(M + rows - 1) / rows, 256>>>(x, y, M, N);
}
