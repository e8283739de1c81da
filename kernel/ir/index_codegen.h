// How indices and addresses are computed: each operation, and the width that C gives it.
// The verifier shows that none overflows, and printers only write them out.
#pragma once

#include <string>

#include "kernel/ir/ranges.h"

namespace assay::kernel {

/// In the order in which C promotes them. The last is unsigned, with 64 bits.
enum class Width : uint8_t { narrow, wide, wrapping };

struct IndexExpression {
  enum class Kind : uint8_t {
    number,
    symbol,
    converted,
    negated,
    sum,
    difference,
    product,
    quotient,   ///< By `number`, rounded down.
    remainder,  ///< Of that.
    minimum,
    maximum,
    exclusive_or,
  };

  Kind kind = Kind::number;
  Width declared = Width::narrow;  ///< For the first three kinds.
  int64_t number = 0;
  std::vector<IndexExpression> operands;

  [[nodiscard]] Width width() const;
  /// As C, with a prelude's least, most, floor_div and floor_mod.
  [[nodiscard]] std::string text() const;
};

class IndexCodegen {
 public:
  explicit IndexCodegen(const Kernel& kernel);

  [[nodiscard]] Width width_of(int symbol) const;
  /// The symbol's C declaration, without a value.
  [[nodiscard]] std::string declaration(int symbol) const;

  /// Up to its opening brace.
  [[nodiscard]] std::string loop_header(const Loop& loop) const;

  [[nodiscard]] IndexExpression of(const Index& index) const { return sum(index, Width::wide); }
  /// For a value that is known to fit in 64 bits, though its parts may not.
  [[nodiscard]] IndexExpression wrapped(const Index& index) const;
  /// Made of parameters that are no extents, which are in range wherever the graph has a meaning.
  [[nodiscard]] bool is_data(const Index& index) const;
  /// What an `index` operation converts.
  [[nodiscard]] IndexExpression value(const Index& index) const {
    return is_data(index) ? wrapped(index) : of(index);
  }
  /// In elements, from the buffer's first. It is right for an element that is in bounds.
  [[nodiscard]] IndexExpression offset(const Access& access) const;

 private:
  [[nodiscard]] IndexExpression sum(const Index& index, Width widest) const;
  [[nodiscard]] IndexExpression factor(const Size::Atom& atom) const;
  [[nodiscard]] IndexExpression narrowed(IndexExpression value, const Range& range) const;

  const Kernel& kernel_;
  Ranges ranges_;
};

}  // namespace assay::kernel
