// Each output gathers the taps that land on it.
#include <stdint.h>

void launch(const float* x, const float* w, float* y, int64_t C, int64_t F, int64_t L) {
  for (int64_t f = 0; f < F; ++f) {
    for (int64_t at = 0; at < 2 * L; ++at) {
      float sum = 0;
      for (int64_t tap = (at + 1) % 2; tap < 4; tap += 2) {
        const int64_t from = (at + 1 - tap) / 2;
        if (from < 0 || from >= L) continue;
        for (int64_t c = 0; c < C; ++c) sum += x[c * L + from] * w[(c * F + f) * 4 + tap];
      }
      y[f * 2 * L + at] = sum;
    }
  }
}
