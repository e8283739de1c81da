// What the normal forms leave open goes to Z3. Exponentials, logarithms and other functions are
// variables there, so it may find a difference that is none, and never misses one.
#pragma once

#include <set>

#include "prover/normal_form/normaliser.h"
#include "support/cache.h"

namespace assay::prover {

struct Residual {
  Polynomial difference = PolynomialRing::zero;
  std::vector<Proviso> required;  ///< By the kernel.
  std::vector<Proviso> assumed;   ///< By the graph.
};

struct ResidualAnswer {
  bool holds = false;
  bool is_open = true;                          ///< The question was too large, or too hard.
  std::map<symbolic::Term, long double> model;  ///< Of the inputs, if Z3 found a way to break it.
  std::vector<symbolic::Term> deciding;         ///< Those of them that are in a condition.
};

/// Outputs of the same shape are one question.
class ResidualSolver {
 public:
  ResidualSolver(RealAlgebra& algebra, const Cache& cache) : algebra_(algebra), cache_(cache) {}

  ResidualAnswer solve(const Residual& residual);

 private:
  RealAlgebra& algebra_;
  const Cache& cache_;
  std::set<std::string> proved_;
};

}  // namespace assay::prover
