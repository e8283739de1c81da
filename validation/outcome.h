// What a check found, and what its cases covered.
#pragma once

#include <set>

#include "contracts/unsupported.h"
#include "evidence/record/record.h"
#include "oracle/oracle.h"
#include "validation/cases/case.h"

namespace assay {

/// Of one step of a plan, or of one output of a user's kernel.
struct StepOutcome {
  int64_t cases = 0;
  int64_t elements = 0;
  int64_t uncompared = 0;  ///< Elements that sampling passed over.
  int64_t unbounded = 0;
  int64_t without_tolerance = 0;
  int64_t shadowed = 0;
  bool has_strayed_shadows = false;  ///< In some case, the results did not follow them.
  double bound_used = 0;
  oracle::WorstShares worst;
  std::optional<double> seconds;  ///< The shortest run at `Outcome::dims`.
  oracle::Sensitivity sensitivity;
  oracle::Sensitivity residual_sensitivity;  ///< Of a user's factors, which this output shows.
  std::optional<bool> has_tested_a_rate;     ///< If it shows a dropout's mask.
  Agreement agreement;  ///< Of a step that counts the differences on overlaps, in whole runs.
  RandomisedCheck randomised;
  bool guessed = false;                  ///< The oracle took some value for a tie.
  std::optional<EndToEnd> first_error;   ///< In the first case.
  std::optional<SkipCertificate> skips;  ///< Of the first case.

  /// Why the cases cannot support a pass, although they are sensitive; empty if they can.
  std::string doubt;

  /// What the bounds failed to reject, if anything.
  [[nodiscard]] std::vector<std::string> surviving_mutants() const;
};

struct Outcome {
  Verdict verdict = Verdict::pass;
  std::vector<Finding> findings;
  std::vector<StepOutcome> steps;
  int64_t cases = 0;
  uint64_t instructions = 0;    ///< That the emulator ran.
  int64_t undefined_cases = 0;  ///< Skipped, since an operator had no result.
  bool skipped_undefined_sizes = false;
  DimValues dims;  ///< Of the first case.
  DimValues least;
  DimValues greatest;
  std::optional<EndToEnd> end_to_end;
  std::vector<Tensor> outputs;  ///< Of the first case, if every input was given.
  double seconds = 0;
  std::optional<Unsupported> unsupported;
  std::vector<PartialCase> partial;
  std::optional<std::map<std::string, std::set<int64_t>>> idle_lines;  ///< By file.
  std::set<std::string> notes;                                         ///< What went unchecked.
  std::map<Variant, int64_t> cases_by_variant;
  DimValues largest;  ///< Of the case with the most work.

  double magnitude = 0;  ///< Up to which inputs without a range went, if beyond the usual.
  std::vector<std::string> exhaustive;

  void count_case(const Graph& graph, const Case& call);
  [[nodiscard]] bool is_sensitive() const;
};

/// Elements and multiply-adds, a rough measure of a kernel's work.
double operations(const Graph& graph, const DimValues& dims);

NamedDims named_dims(const Graph& graph, const DimValues& dims);

}  // namespace assay
