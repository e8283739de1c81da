// Small dense matrices in long double, and a factorisation's operands as such.
// The oracle's own factorisations and its residuals share them.
#pragma once

#include <vector>

#include "oracle/error_model.h"
#include "oracle/subgraph.h"

namespace assay::oracle {

class Matrix {
 public:
  int64_t rows = 0;
  int64_t columns = 0;

  /// Of zeros.
  Matrix(int64_t height, int64_t width)
      : rows(height), columns(width), elements_(static_cast<size_t>(height * width)) {}
  /// The matrix numbered `batch` in a tensor's last two axes.
  Matrix(const Tensor& tensor, int64_t batch);
  static Matrix identity(int64_t height, int64_t width);

  long double& operator()(int64_t row, int64_t column) { return elements_[row * columns + column]; }
  long double operator()(int64_t row, int64_t column) const {
    return elements_[row * columns + column];
  }
  [[nodiscard]] const std::vector<long double>& elements() const { return elements_; }

  /// Calls `visit(row, column)` in row-major order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) visit(row, column);
    }
  }

  [[nodiscard]] Matrix transposed() const;
  /// `count` rows from `first` on.
  [[nodiscard]] Matrix band(int64_t first, int64_t count) const;
  /// With zeros above the diagonal, or with the lower triangle mirrored there.
  [[nodiscard]] Matrix lower(bool mirrored) const;
  [[nodiscard]] long double greatest_magnitude() const;
  [[nodiscard]] bool is_finite() const;

 private:
  std::vector<long double> elements_;
};

/// The operands of the factorisation at a subgraph's root.
class Problems {
 public:
  Problems(const Subgraph& subgraph, const ErrorModel& error_model);

  [[nodiscard]] const Node& node() const { return (*subgraph_.graph)[subgraph_.root]; }
  [[nodiscard]] int64_t count() const;
  /// What the factorisation reads of an operand. It must be finite.
  [[nodiscard]] Matrix operand(size_t which, int64_t batch) const;
  /// Throws a DomainError that points at the operator.
  [[noreturn]] void fail(int64_t batch, const std::string& cause) const;

 private:
  const Subgraph& subgraph_;
  std::vector<Tensor> operands_;
};

}  // namespace assay::oracle
