// A warp for each block of 32. Ties go to the even code.
#include <cuda_bf16.h>

#include <cstdint>

__global__ void quantize(const __nv_bfloat16* x, uint8_t* packed, uint8_t* scales) {
  const int i = 32 * blockIdx.x + threadIdx.x;
  const float value = __bfloat162float(x[i]);
  float peak = fabsf(value);
  for (int step = 16; step > 0; step /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, step));
  const int exponent = max((__float_as_int(peak) >> 23) - 2, 0);
  const float size = ldexpf(fabsf(value), 127 - exponent);
  int code = (size > 0.25f) + (size >= 0.75f) + (size > 1.25f) + (size >= 1.75f) + (size > 2.5f) +
             (size >= 3.5f) + (size > 5);
  code |= signbit(value) ? 8 : 0;
  const int next = __shfl_down_sync(~0U, code, 1);
  if (i % 2 == 0) packed[i / 2] = code | next << 4;
  if (threadIdx.x == 0) scales[blockIdx.x] = exponent;
}

extern "C" void launch(const __nv_bfloat16* x, uint8_t* packed, uint8_t* scales, int64_t K) {
  quantize<<<K / 32, 32>>>(x, packed, scales);
}
