// Measures a compiled function's error against MPFR, on the CPU with FMA and without.
// Sweeps visit their inputs in a fixed order, so a short one is the start of a long one.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "domains/tensor/type.h"

namespace assay::test {

inline constexpr std::array accuracy_targets = {"avx2", "portable"};

struct Worst {
  double ulp = 0;  ///< Infinite where only one of the result and the truth is NaN.
  std::vector<double> operands;
};

using WorstByTarget = std::array<Worst, accuracy_targets.size()>;

/// `name` is an operator, "to TYPE" for a cast to it and back, or "widen".
struct Measured {
  std::string name;
  Type type = Type::f32;

  [[nodiscard]] int operand_count() const;
  /// Whether there are few enough inputs to try them all.
  [[nodiscard]] bool is_enumerable() const { return type != Type::f64 && operand_count() == 1; }
};

/// Tries `count` inputs, or all if there are fewer, and then the `further` ones.
WorstByTarget sweep_accuracy(const Measured& function, int64_t count,
                             const std::vector<std::vector<double>>& further = {});

}  // namespace assay::test
