// A product modulo a prime of 30 bits, reduced only as often as 64 bits need.
#include <stdint.h>

enum { prime = 998244353, terms_between_reductions = 18 };

void launch(const uint32_t* a, const uint32_t* b, uint32_t* y, int64_t M, int64_t K, int64_t N) {
  for (int64_t i = 0; i < M; ++i) {
    for (int64_t j = 0; j < N; ++j) {
      uint64_t sum = 0;
      for (int64_t k = 0; k < K; ++k) {
        if (k % terms_between_reductions == 0) sum %= prime;
        sum += (uint64_t)a[i * K + k] * b[k * N + j];
      }
      y[i * N + j] = (uint32_t)(sum % prime);
    }
  }
}
