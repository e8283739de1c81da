// The interval evaluator's matrix product: a few dense products of middles and magnitudes give
// every element's enclosure and deferred error. Rows and columns with an infinity or NaN go term by
// term.
#pragma once

#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "oracle/fast/block.h"
#include "oracle/fast/panels.h"

namespace assay::oracle {

/// What a kernel may do to one operand of a product before it multiplies.
struct OperandRounding {
  bool tf32 = false;
  std::optional<Precision> narrowed;
  double scaling = 0;  ///< The relative error of folding a scale into it.
  /// Tensor cores do not normalise a subnormal, so it costs a sum as much as this number would.
  double least_normal = 0;
};

/// Sums of magnitudes only scale a bound, and every rounding is upward, so floats serve for them.
template <class Real>
using Magnitude = std::conditional_t<std::is_same_v<Real, double>, float, Real>;

/// The rows of a left operand, or the columns of a right one.
template <class Real>
struct FactorLines {
  struct Facts {
    Real quantum = infinity<Real>;  ///< Divides every middle.
    Real terms = 0;                 ///< How many can round a sum.
    bool certain = true;            ///< No element's computed value is in doubt.
    bool positive = false;
    bool negative = false;
  };

  std::vector<Facts> facts;
  Panels<Real> middle;
  Panels<Magnitude<Real>> size;  ///< |middle|, rounded up.
  /// From the middle to the ends of the intervals; empty where the lines are given exactly.
  Panels<Real> exact_radius;
  Panels<Real> admitted_radius;
  /// Lines that are not finite throughout. They are zeros in the panels. Those that are given
  /// exactly are kept as their values, in a fraction of the memory.
  std::map<int64_t, std::variant<std::vector<Estimate<Real>>, std::vector<Real>>> special;

  /// Element (line, k) is at `start + line * line_stride + k * depth_stride`.
  struct Source {
    const EstimateBlock<Real>& block;
    int64_t start, line_stride, depth_stride, lines, depth;
  };
  FactorLines(const Source& source, const OperandRounding& rounding, const ErrorModel& error_model);

  [[nodiscard]] Estimate<Real> at(int64_t line, int64_t k) const;

 private:
  static bool is_given_exactly(const Source& source, const OperandRounding& rounding);
  bool read_in_place(const Source& source);
  void read_line(const Source& source, int64_t line, const OperandRounding& rounding,
                 const ErrorModel& error_model);
};

struct ProductKind {
  Type type = Type::f32;
  Adder adder = Adder::ordinary;
  bool normalises_last =
      false;  ///< Until then, each weight of the left operand may be as large as 1.
  /// If causal, the first row's index: row i takes the terms k <= i.
  std::optional<int64_t> causal_row;
};

/// What a row of a result, all of it admitted, adds to a comparison's figures.
struct AdmittedRow {
  double share = 0;  ///< The greatest of an error in its bound, and never less.
  double bound = 0;
  double greatest_error = 0;
  double greatest_value = 0;
};

/// A quick test of an f32 product, against a part of each element's bound. It admits only what
/// `contract` does. It gives nothing unless it admits every element, and so never rejects one.
std::optional<std::vector<AdmittedRow>> admit_quickly(const FactorLines<double>& left,
                                                      const FactorLines<double>& right,
                                                      const float* got, int64_t row_stride,
                                                      const ErrorModel& error_model);

/// Writes the product, row by row, to `result`.
template <class Real>
void contract(const FactorLines<Real>& left, const FactorLines<Real>& right,
              const ProductKind& kind, const ErrorModel& error_model, Estimate<Real>* result);

}  // namespace assay::oracle
