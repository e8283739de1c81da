// A wave for each 16 x 16 tile. Each lane brings four neighbours along K, and takes four rows.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

typedef _Float16 half4 __attribute__((ext_vector_type(4)));
using floats = __attribute__((__vector_size__(4 * sizeof(float)))) float;

__global__ void multiply(const half* a, const half* b, float* y, int K, int N) {
  const int line = threadIdx.x % 16, group = threadIdx.x / 16;
  const int top = blockIdx.y * 16, side = blockIdx.x * 16;
  floats sums = {0};
  for (int k = 4 * group; k < K; k += 16) {
    const half4 left = *reinterpret_cast<const half4*>(a + (top + line) * K + k);
    half4 right;
    for (int i = 0; i < 4; ++i) right[i] = __half2float(b[(k + i) * N + side + line]);
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, sums, 0, 0, 0);
  }
  for (int i = 0; i < 4; ++i) y[(top + 4 * group + i) * N + side + line] = sums[i];
}

extern "C" void launch(const half* a, const half* b, float* y, int64_t M, int64_t K, int64_t N) {
  multiply<<<dim3(N / 16, M / 16), 64>>>(a, b, y, K, N);
}
