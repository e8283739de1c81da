// Modulo 2^61 - 1, where the high bits of a product fold onto its low ones.
#include "reduce.cuh"

constexpr uint64_t prime = (uint64_t{1} << 61) - 1;

__global__ void multiply_add(const uint64_t* a, const uint64_t* b, const uint64_t* c, uint64_t* y,
                             int64_t N) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= N) return;
  const uint64_t low = a[i] * b[i], high = __umul64hi(a[i], b[i]);
  const uint64_t sum = (low & prime) + (low >> 61 | high << 3) + c[i];
  const uint64_t folded = (sum & prime) + (sum >> 61);
  y[i] = folded >= prime ? folded - prime : folded;
}

extern "C" void launch(const uint64_t* a, const uint64_t* b, const uint64_t* c, uint64_t* y,
                       int64_t N) {
  multiply_add<<<blocks_for(N, 256), 256>>>(a, b, c, y, N);
}
