// A plain dense matrix product, for the filter. It is the filter's only vectorised code, and its
// error bound holds for any order of summation, fused or not.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "domains/tensor.h"

namespace assay::oracle {

/// Rows of a left operand, or columns of a right one, interleaved in groups of `width`.
template <class Real>
class Panels {
 public:
  static constexpr int64_t width = 16;

  Panels() = default;
  /// All zeros.
  Panels(int64_t lines, int64_t depth)
      : lines_((lines + width - 1) / width * width),
        depth_(depth),
        memory_(allocate_bytes(lines_ * depth * int64_t{sizeof(Real)})) {
    std::fill_n(data(), lines_ * depth, Real{0});
  }

  [[nodiscard]] bool empty() const { return memory_ == nullptr; }
  [[nodiscard]] int64_t padded_lines() const { return lines_; }
  [[nodiscard]] int64_t depth() const { return depth_; }
  [[nodiscard]] Real& at(int64_t line, int64_t k) const {
    return data()[(line / width * depth_ + k) * width + line % width];
  }

 private:
  [[nodiscard]] Real* data() const { return reinterpret_cast<Real*>(memory_.get()); }

  int64_t lines_ = 0;
  int64_t depth_ = 0;
  std::shared_ptr<std::byte> memory_;
};

/// Sets result[row * right.padded_lines() + column] to the dot product of the two lines.
void multiply(const Panels<double>& left, const Panels<double>& right, std::vector<double>& result);
void multiply(const Panels<long double>& left, const Panels<long double>& right,
              std::vector<long double>& result);

}  // namespace assay::oracle
