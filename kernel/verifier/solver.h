// Puts questions to Z3, which runs as a process so that it can be killed. ASSAY_Z3 names it.
// Answers are cached. Without the solver they are `not_run`, and after a time-out `unknown`.
#pragma once

#include <string>
#include <vector>

#include "contracts/obligation.h"
#include "kernel/verifier/smt.h"
#include "support/cache.h"

namespace assay::kernel {

/// Each formula describes a counterexample to something.
struct Questions {
  std::string logic;
  std::vector<SmtConstant> constants;
  std::vector<Formula> premises;
  std::vector<std::string> reported;  ///< The constants whose values a counterexample gives.
  std::vector<Formula> formulas;
  int64_t most_steps = 0;  ///< Of Z3's own count, which is the same on every machine. 0 for any.
  double seconds = 60;
};

struct Answer {
  Status status = Status::not_run;  ///< `proved` if there is no counterexample.
  std::vector<std::string> values;

  /// Why there is no answer; empty if there is one.
  [[nodiscard]] std::string excuse() const;
};

std::vector<Answer> solve(const Questions& questions, const Cache& cache);

/// Changes with the solver; empty if there is none.
std::string solver_identity();

}  // namespace assay::kernel
