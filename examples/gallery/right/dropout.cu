// Both passes draw an element's random number from the seed and its position, so no mask is stored.
#include <cstdint>

__device__ bool is_kept(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + position * 0xd1342543de82ef95;
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
  return (bits >> 40) * 0x1p-24f >= 0.25f;
}

__global__ void drop(const float* from, float* to, const int64_t* seed, int N) {
  for (int j = threadIdx.x; j < N; j += 64) {
    const int at = blockIdx.x * N + j;
    to[at] = is_kept(*seed, at) ? from[at] / 0.75f : 0;
  }
}

__global__ void drop_backward(const float* dy, float* dx, const int64_t* seed, int count) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  if (i < count) dx[i] = dy[i] * is_kept(*seed, i) / 0.75f;
}

extern "C" void launch(const float* x, const float* dy, const int64_t* seed, float* y, float* dx,
                       int64_t M, int64_t N) {
  drop<<<M, 64>>>(x, y, seed, N);
  drop_backward<<<(M * N + 63) / 64, 64>>>(dy, dx, seed, M * N);
}
