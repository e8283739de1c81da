// How a result's shadow follows from its operands', and which lines its error is blamed on.
#pragma once

#include "emulator/shadow/shadows.h"

namespace assay::emulator {

/// A sum of terms and of products, as a matrix instruction or an atomic makes it.
class ShadowSum {
 public:
  void add(const Shadowed& term) { add(term, {1, 1}); }
  void add(const Shadowed& left, const Shadowed& right);

  /// `real` is what the instruction made of it, as a float of that kind.
  [[nodiscard]] Shadowed rounded(const Warp& warp, const DecodedInstruction& step, double real,
                                 Kind kind) const;

 private:
  Shadowed total_;  ///< Its `real` is the exact sum of the real terms.
  double greatest_error_ = 0;
};

}  // namespace assay::emulator
