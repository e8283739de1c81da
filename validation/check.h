// The check engine. Every kernel, assay's own or a user's, is checked in one way:
//
//   search -> cases -> executor -> observations -> judge -> shrink -> explain -> save
#pragma once

#include <functional>

#include "validation/executors/executor.h"

namespace assay {

/// How hard to try to prove a GPU's kernel for all input values. See proof/proof.h.
enum class ProofEffort : uint8_t { quick, thorough };

struct CheckOptions {
  FixedDims dims;
  GivenInputs inputs;
  uint64_t seed = 0;
  std::optional<int64_t> cases;
  int threads = 1;
  bool full_comparison = false;  ///< Even of products that Freivalds' test could judge.
  /// Also generate inputs outside the declared ranges. Our own kernels take any value, so this can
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
  bool shrinks = true;
  ProofEffort proof_effort = ProofEffort::quick;
  bool needs_proof = false;
  std::string output_directory;  ///< For a counterexample. If it is empty, none is saved.
  /// Called before each case. It may throw, to end the check.
  std::function<void()> between_cases;
  /// Runs in place of each step's kernel, to check some other implementation of the step.
  std::function<void(size_t step, const Leaves&, const Tensor& result)> substitute;
};

/// What is checked.
struct Subject {
  const Specification& specification;
  const Executor& executor;  ///< It runs nothing itself: each series of cases gets a fresh one.
  const CheckOptions& options;

  [[nodiscard]] const Graph& graph() const { return specification.graph; }
  /// Whether an input has its given value in every case, since the kernel holds that or relies on
  /// it.
  [[nodiscard]] bool is_constant(size_t input) const;
  [[nodiscard]] Case with_constants(Case call) const;
};

/// Calls in one process, of which the last fails.
struct Counterexample {
  std::vector<Case> calls;
  CaseResult result;
};

/// Runs a series of cases on one executor, so what a kernel keeps between calls is tested too.
class Engine {
 public:
  explicit Engine(const Subject& checked);

  /// A case that leaves an operator without a result is counted, and kept out of the history.
  const CaseResult& run(const Case& wanted);
  /// Whether a case has failed, or could not be run.
  [[nodiscard]] bool is_over() const {
    return last.failure || last.unsupported || !outcome.findings.empty();
  }
  /// Ends the executor's processes, and notes which lines never ran.
  void finish() { outcome.idle_lines = executor_->finish(); }

  const Subject& subject;
  Outcome outcome;
  std::vector<Case> history;  ///< The cases that may bear on the last one, and then that.
  CaseResult last;
  std::optional<DomainError> first_undefined;
  std::optional<Counterexample> smallest;  ///< Once its failure has been explained.

 private:
  std::unique_ptr<Executor> executor_;
  Judge judge_;
};

/// Chooses the cases, and runs them on the engine until it is over.
using Search = std::function<void(Engine&)>;

/// Runs the search. A failure is shrunk, explained and saved, as the outcome's one finding.
Outcome check(Engine& engine, const Search& search);

/// Of assay's own kernels. If every input is given, generated cases are added only while the check
/// lacks sensitivity.
Outcome check(const Executable& executable, const CheckOptions& options);

}  // namespace assay
