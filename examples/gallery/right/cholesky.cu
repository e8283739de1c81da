// A block for each matrix and a thread for each row, one column at a time.
#include <cstdint>

__global__ void factor(const float* a, float* l, int N) {
  const int i = threadIdx.x;
  a += blockIdx.x * N * N;
  l += blockIdx.x * N * N;
  for (int j = 0; j < N; ++j) {
    float rest = a[j * N + i];
    for (int k = 0; k < j; ++k) rest -= l[i * N + k] * l[j * N + k];
    if (i <= j) l[i * N + j] = i == j ? sqrtf(rest) : 0;
    __syncthreads();
    if (i > j) l[i * N + j] = rest / l[j * N + j];
    __syncthreads();
  }
}

extern "C" void launch(const float* a, float* l, int64_t B, int64_t N) {
  factor<<<B, N>>>(a, l, N);
}
