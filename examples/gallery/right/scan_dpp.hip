// A wave of 64 for each row. DPP scans its rows of 16 lanes, and then carries from row to row.
#include <hip/hip_runtime.h>

template <int control, int rows = 0xf>
__device__ float moved(float value) {
  return __int_as_float(
      __builtin_amdgcn_update_dpp(0, __float_as_int(value), control, rows, 0xf, false));
}

__global__ void scan(const float* x, float* y, int N) {
  float carry = 0;
  for (int j = threadIdx.x; j - int(threadIdx.x) < N; j += 64) {
    float value = j < N ? x[blockIdx.x * N + j] : 0;
    value += moved<0x111>(value);
    value += moved<0x112>(value);
    value += moved<0x114>(value);
    value += moved<0x118>(value);
    value += moved<0x142, 0xa>(value);
    value += moved<0x143, 0xc>(value);
    if (j < N) y[blockIdx.x * N + j] = carry + value;
    carry += __int_as_float(__builtin_amdgcn_readlane(__float_as_int(value), 63));
  }
}

extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) { scan<<<M, 64>>>(x, y, N); }
