// Whether a kernel's constants explain how far its shadows are from the true values: all of them,
// by being rounded, or one, by being wrong.
#pragma once

#include "validation/function/shadow_judge.h"

namespace assay {

/// An element whose shadow can be judged.
struct Deviation {
  int64_t position = 0;
  double exact = 0;
  double shadow = 0;
  double centre = 0;  ///< Of what is admitted.
  double radius = 0;

  [[nodiscard]] double error() const { return shadow - centre; }
};

struct WrongConstant {
  harness::Literal given;
  double right = 0;
  /// It accounts for the errors far better than the rounding of all the constants can.
  bool beats_rounding = false;
};

class ConstantFit {
 public:
  /// With `narrow`, a constant may be the right one rounded to that type.
  ConstantFit(const std::vector<Deviation>& elements, size_t output,
              const std::vector<harness::Literal>& constants, const Nudge& nudge,
              std::optional<Type> narrow);

  /// How far the element is from its centre, less what the constants' rounding accounts for.
  [[nodiscard]] double unexplained(size_t element) const;
  /// Those of which any one, with another value, would make every element right.
  [[nodiscard]] std::vector<WrongConstant> culprits() const;

 private:
  struct Term {
    harness::Literal constant;
    double tolerance = 0;
    double share = 0;            ///< By which it seems to be too small.
    std::vector<double> slopes;  ///< Of each element, in that share.
  };

  [[nodiscard]] std::vector<double> moves_by(double constant, double share) const;
  /// The sum of their squares, each in units of its element's radius.
  [[nodiscard]] double energy_of(const std::vector<double>& errors) const;
  /// The multiple of `slopes` that best cancels `errors`.
  [[nodiscard]] double best_step(const std::vector<double>& slopes,
                                 const std::vector<double>& errors) const;

  const std::vector<Deviation>& elements_;
  size_t output_;
  const Nudge& nudge_;
  std::vector<Term> terms_;
  std::vector<double> residuals_;
};

/// The most by which rounding to `type` can have moved a constant, as a share of it. It is 0 if the
/// type does not hold it, or if it has so few bits that it is surely meant as it is.
double rounding_share(double constant, Type type);

}  // namespace assay
