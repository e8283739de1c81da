// The transform modulo x^256 + 1, by butterflies that leave its results in bit-reversed order.
#include <stdint.h>

enum { prime = 8380417, root = 1753, length = 256 };

static int reversed(int bits) {
  int result = 0;
  for (int bit = 0; bit < 8; ++bit) result |= (bits >> bit & 1) << (7 - bit);
  return result;
}

void launch(const uint32_t* x, uint32_t* y, int64_t B) {
  uint64_t powers[length] = {1};
  for (int i = 1; i < length; ++i) powers[i] = powers[i - 1] * root % prime;
  for (int64_t i = 0; i < B * length; ++i) y[i] = x[i];
  for (uint32_t* row = y; row < y + B * length; row += length) {
    for (int half = length / 2, block = 1; half > 0; half /= 2) {
      for (int first = 0; first < length; first += 2 * half, ++block) {
        const uint64_t twiddle = powers[reversed(block)];
        for (int j = first; j < first + half; ++j) {
          const uint32_t turned = (uint32_t)(twiddle * row[j + half] % prime);
          row[j + half] = (row[j] + prime - turned) % prime;
          row[j] = (row[j] + turned) % prime;
        }
      }
    }
  }
}
