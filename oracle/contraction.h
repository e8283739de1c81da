// The filter's matrix product: a few dense products of middles and magnitudes give every
// element's enclosure and debt. Rows and columns with an infinity or NaN go term by term.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "oracle/block.h"
#include "oracle/panels.h"

namespace assay::oracle {

/// What a kernel may do to one operand of a product before it multiplies.
struct OperandRounding {
  bool tf32 = false;
  std::optional<Precision> narrowed;
};

/// The rows of a left operand, or the columns of a right one.
template <class Real>
struct Lines {
  struct Facts {
    Real quantum = infinity<Real>;  ///< Divides every middle.
    Real terms = 0;                 ///< How many can round a sum.
    bool exact = true;              ///< No element's true value is in doubt.
    bool certain = true;            ///< Nor is any element's computed value.
    bool positive = false;
    bool negative = false;
  };

  std::vector<Facts> facts;
  Panels<Real> middle;
  Panels<Real> size;  ///< |middle|
  /// `size` plus the distance to the interval's ends; empty while those are all zero.
  Panels<Real> exact_size;
  Panels<Real> admitted_size;
  /// Lines that are not finite throughout. They are zeros in the panels.
  std::map<int64_t, std::vector<Estimate<Real>>> special;

  /// Element (line, k) is at `start + line * line_stride + k * depth_stride`.
  struct Source {
    const Block<Real>& block;
    int64_t start, line_stride, depth_stride, lines, depth;
  };
  Lines(const Source& source, const OperandRounding& rounding, const Allowance& allowance);

  [[nodiscard]] Estimate<Real> at(int64_t line, int64_t k) const;

 private:
  bool read_in_place(const Source& source);
  void read_line(const Source& source, int64_t line, const OperandRounding& rounding,
                 const Allowance& allowance);
};

struct ProductKind {
  Type type = Type::f32;
  bool tensor_cores = false;
  /// If causal, the first row's index: row i takes the terms k <= i.
  std::optional<int64_t> causal_row;
};

/// Writes the product, row by row, to `result`.
template <class Real>
void contract(const Lines<Real>& left, const Lines<Real>& right, const ProductKind& kind,
              const Allowance& allowance, Estimate<Real>* result);

}  // namespace assay::oracle
