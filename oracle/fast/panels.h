// A plain dense matrix product, for the interval evaluator. It is the interval evaluator's only
// vectorised code, and its error bound holds for any order of summation, fused or not.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "domains/tensor/tensor.h"

namespace assay::oracle {

std::shared_ptr<std::byte> panel_memory(int64_t bytes);

/// Rows of a left operand, or columns of a right one, interleaved in groups of `width`.
template <class Real>
class Panels {
 public:
  /// Two of the widest vectors, or else a few lines: long doubles have no vectors to fill.
  static constexpr int64_t width = sizeof(Real) <= 8 ? 128 / sizeof(Real) : 2;

  Panels() = default;
  /// Uninitialised, but for the lines that pad the last group, which are zeros.
  Panels(int64_t lines, int64_t depth)
      : lines_((lines + width - 1) / width * width),
        depth_(depth),
        memory_(panel_memory(lines_ * depth * int64_t{sizeof(Real)})) {
    const int64_t last_group = std::max<int64_t>(lines_ - width, 0) * depth;
    if (lines != lines_) std::fill(data() + last_group, data() + lines_ * depth, Real{0});
  }

  [[nodiscard]] bool empty() const { return memory_ == nullptr; }
  [[nodiscard]] int64_t padded_lines() const { return lines_; }
  [[nodiscard]] int64_t depth() const { return depth_; }
  [[nodiscard]] Real& at(int64_t line, int64_t k) const {
    return data()[(static_cast<uint64_t>(line) / width * depth_ + k) * width +
                  static_cast<uint64_t>(line) % width];
  }

  [[nodiscard]] Real* data() const { return reinterpret_cast<Real*>(memory_.get()); }

 private:
  int64_t lines_ = 0;
  int64_t depth_ = 0;
  std::shared_ptr<std::byte> memory_;
};

template <class Real>
using Products = std::vector<Real>;

/// Element row * right.padded_lines() + column is the dot product of the two lines.
template <class Real>
Products<Real> multiply(const Panels<Real>& left, const Panels<Real>& right);

}  // namespace assay::oracle
