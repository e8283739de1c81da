// Checks an executable against the oracle. Each case runs the whole plan, judging each step on
// the values that it really received, and then each step alone, on inputs designed for it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/inputs/inputs.h"
#include "runtime/session.h"

namespace assay {

struct CheckOptions {
  FixedDims dims;
  GivenInputs inputs;
  uint64_t seed = 0;
  std::optional<int64_t> cases;
  int threads = 1;
  bool full_comparison = false;  ///< Even of products that Freivalds' test could judge.
  /// Also design inputs outside the declared ranges. Our own kernels take any value, so this can
  /// give a check sensitivity that the ranges deny it.
  bool beyond_ranges = false;
  /// A case that would take over a second is compared in part, and another part in the next case.
  bool samples = false;
  /// Off, bounds that reject no mutant of a step are a non-claim, and not `inconclusive`. That is
  /// for running a graph, which must not depend on how sharp its contract can be.
  bool needs_sensitivity = true;
  bool measures_end_to_end = true;
  /// Off, no obstruction is a finding, not even one that all inputs would meet.
  bool reports_obstructions = true;
  /// Runs in place of each step's kernel, to check some other implementation of the step.
  std::function<void(size_t step, const Leaves&, const Tensor& result)> substitute;
};

struct StepOutcome {
  int64_t cases = 0;
  int64_t elements = 0;
  int64_t uncompared = 0;  ///< Elements that sampling passed over.
  int64_t unbounded = 0;
  int64_t without_tolerance = 0;
  double bound_used = 0;
  oracle::WorstShares worst;
  std::optional<double> seconds;  ///< The shortest run at `Outcome::dims`.
  oracle::Sensitivity sensitivity;
  Agreement agreement;  ///< Of a step that counts the differences on overlaps, in whole runs.
  RandomisedCheck randomised;
  std::optional<SkipCertificate> skips;  ///< Of the first case.

  /// What the bounds failed to reject, if anything.
  [[nodiscard]] std::vector<std::string> surviving_mutants() const;
};

struct Outcome {
  Verdict verdict = Verdict::pass;
  std::vector<Finding> findings;
  std::vector<StepOutcome> steps;
  int64_t cases = 0;
  int64_t undefined_cases = 0;  ///< Skipped, since an operator had no result.
  bool skipped_undefined_sizes = false;
  bool guessed = false;
  DimValues dims;  ///< Of the first case.
  DimValues least;
  DimValues greatest;
  std::optional<EndToEnd> end_to_end;
  std::vector<Tensor> outputs;  ///< Of the first case, if every input was given.
  double seconds = 0;
  std::string shortfall;  ///< Why cases that have sensitivity are still too few to pass.

  void count_case(const DimValues& at);
  [[nodiscard]] bool is_sensitive() const;
  void settle_verdict();
};

/// Whether the step counts the elements in which sections differ.
bool compares_sections(const Graph& graph, const Step& step);

/// What follows a wrong element's name: " is 1, but should be 2 (exactly)".
std::string mismatch_text(const oracle::Mismatch& wrong, Type type);

/// If every input is given, generated cases are added only while the check lacks sensitivity.
Outcome check(const Executable& executable, const CheckOptions& options);

NamedDims named_dims(const Graph& graph, const DimValues& dims);

}  // namespace assay
