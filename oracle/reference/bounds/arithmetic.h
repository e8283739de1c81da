// The rows of "What `bounded` admits" and "Permissions" in docs/reference/contracts.md, a function
// each. A sum keeps the list of its terms until it is used, since any order and grouping is
// admitted.
#pragma once

#include <vector>

#include "oracle/error_model.h"
#include "oracle/reference/bounds/enclosure.h"

namespace assay::oracle::reference {

/// A term that is not zero.
struct Summand {
  BigFloat size;
  BigFloat quantum;
  bool positive = false;  ///< It may be.
  bool negative = false;
  int roundings = 0;  ///< In its own product.
};

struct PendingSum {
  std::vector<Summand> terms;
  BigFloat count;      ///< The n of the contract.
  BigFloat underflow;  ///< What the terms' products may have lost.
  bool is_reduction = false;
  Adder adder = Adder::ordinary;
};

/// One element.
struct Admissible {
  Enclosure exact;
  Enclosure values;  ///< That a kernel may hold, but for the roundings of `pending`.
  std::optional<PendingSum> pending;
  /// False where this reference is silent: see `image`, and after an integer that is in doubt.
  bool is_stated = true;

  static Admissible of(const BigFloat& value) {
    return {Enclosure::of(value), Enclosure::of(value)};
  }
};

using Admissibles = std::vector<Admissible>;

/// γ(n)
BigFloat gamma(const BigFloat& roundings, const Precision& precision);

/// After a step with this relative error, which may also underflow or overflow.
Enclosure after_error(const Enclosure& a, const BigFloat& relative, const Precision& precision);
/// After one rounding, which leaves a number of the format as it is.
Enclosure after_rounding(const Enclosure& a, const Precision& precision);

/// All that a kernel may hold.
Enclosure admitted(const Admissible& a, const ErrorModel& model);

Admissible sum(const Admissible& a, const Admissible& b, bool in_reduction,
               const ErrorModel& model);
Admissible product(const Admissible& a, const Admissible& b, const ErrorModel& model);
/// Any primitive of floats but `where`.
Admissible apply(Primitive primitive, const Admissible& a, const Admissible& b,
                 const ErrorModel& model);

/// Backward stability: an operand that is known exactly may be taken a few roundings off.
Admissible perturbed(Primitive primitive, const Admissible& operand, const Admissible& other,
                     const NodeFreedom& freedom, const ErrorModel& model);

BigFloat exp_error(const BigFloat& argument, const ErrorModel& model);
BigFloat log_error(const ErrorModel& model);

/// A row of a matrix product's left operand, or a column of its right.
struct OperandLine {
  Admissibles elements;   ///< As they are multiplied, so with nothing pending.
  BigFloat least_normal;  ///< On tensor cores, a subnormal weighs as this.
};

Admissible dot_product(const OperandLine& row, const OperandLine& column, Adder adder,
                       const ErrorModel& model);

}  // namespace assay::oracle::reference
