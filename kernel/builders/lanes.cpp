#include "kernel/builders/lanes.h"

namespace assay::kernel {

Value exchanged(Value a, int distance) {
  return shuffle(a, a, [&](int lane) { return lane ^ distance; });
}

Value lane_sum(Value a) {
  for (int distance = a.builder->lanes() / 2; distance > 0; distance /= 2)
    a = a + exchanged(a, distance);
  return a;
}

Value lane_prefix_sums(Value a, Modulus modulus) {
  const int lanes = a.builder->lanes();
  const Value zero = a.like(0);
  for (int distance = 1; distance < lanes; distance *= 2) {
    a = modulus.add(a, shuffle(zero, a, [&](int lane) { return lanes + lane - distance; }));
  }
  return a;
}

std::vector<Value> transposed(std::vector<Value> rows) {
  const auto lanes = static_cast<int>(rows.size());
  // Each round swaps one bit of the row's number with that bit of the lane's.
  for (int bit = 1; bit < lanes; bit *= 2) {
    for (size_t row = 0; row < rows.size(); ++row) {
      if ((row & bit) != 0) continue;
      const Value a = rows[row];
      const Value b = rows[row + bit];
      rows[row] =
          shuffle(a, b, [&](int lane) { return (lane & bit) != 0 ? lanes + lane - bit : lane; });
      rows[row + bit] =
          shuffle(a, b, [&](int lane) { return (lane & bit) != 0 ? lanes + lane : lane + bit; });
    }
  }
  return rows;
}

}  // namespace assay::kernel
