// Seeded random numbers (SplitMix64) that replay on every machine.
// <random>'s distributions would not: they differ between standard libraries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace assay {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }

  /// An independent stream, the same for the same label.
  [[nodiscard]] Random fork(uint64_t label) const {
    return Random(Random(state_ ^ Random(label).bits()).bits());
  }

  /// In [0, limit), for a positive limit.
  int64_t below(int64_t limit) {
    return static_cast<int64_t>((static_cast<__uint128_t>(bits()) * limit) >> 64);
  }

  /// In [0, 1).
  double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  bool one_in(int64_t chances) { return below(chances) == 0; }

  template <class Item>
  Item pick(const std::vector<Item>& items) {
    return items[static_cast<size_t>(below(static_cast<int64_t>(items.size())))];
  }

 private:
  uint64_t state_;
};

}  // namespace assay
