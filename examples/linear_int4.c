// assay check examples/linear_int4.assay --kernel examples/linear_int4.c
#include <stdint.h>

void launch(const float* x, const uint8_t* packed, const _Float16* scales, float* y, int64_t M,
            int64_t N, int64_t K) {
  for (int64_t m = 0; m < M; ++m) {
    for (int64_t n = 0; n < N; ++n) {
      float total = 0;
      for (int64_t block = 0; block < K / 32; ++block) {
        const float* values = x + m * K + block * 32;
        const uint8_t* bytes = packed + n * K / 2 + block * 16;
        float sum = 0;
        for (int i = 0; i < 16; ++i)
          sum += values[2 * i] * ((bytes[i] & 15) - 8) + values[2 * i + 1] * ((bytes[i] >> 4) - 8);
        total += sum * (float)scales[n * K / 32 + block];
      }
      y[m * N + n] = total;
    }
  }
}
