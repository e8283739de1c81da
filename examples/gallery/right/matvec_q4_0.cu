// A warp for each row of GGUF's Q4_0, and a lane for each block in turn.
#include <cuda_fp16.h>

#include <cstdint>

struct Block {
  half scale;
  uint8_t pairs[16];
};

__global__ void multiply(const float* x, const Block* w, float* y, int blocks) {
  float sum = 0;
  for (int b = threadIdx.x; b < blocks; b += 32) {
    const Block& block = w[blockIdx.x * blocks + b];
    float part = 0;
    for (int j = 0; j < 16; ++j) {
      part += ((block.pairs[j] & 15) - 8) * x[32 * b + j];
      part += ((block.pairs[j] >> 4) - 8) * x[32 * b + j + 16];
    }
    sum += __half2float(block.scale) * part;
  }
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

extern "C" void launch(const float* x, const Block* w, float* y, int64_t N, int64_t K) {
  multiply<<<N, 32>>>(x, w, y, K / 32);
}
