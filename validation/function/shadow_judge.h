// Judges the function that a kernel computes apart from its rounding, by its shadow values.
// docs/internals/shadow-values.md gives the rules.
#pragma once

#include <functional>

#include "formats/language/graph_file.h"
#include "validation/executors/protocol.h"
#include "validation/judge.h"

namespace assay {

/// Of one output, in row-major order.
struct OutputShadows {
  std::vector<double> values;  ///< NaN where a shadow was lost.
  std::vector<uint64_t> losses;
};

struct ShadowRun {
  std::vector<OutputShadows> outputs;
  std::vector<harness::Loss> losses;
  std::vector<harness::Literal> constants;
};

/// Runs the call again, with the shadow of one constant too large by a share.
using Nudge = std::function<const ShadowRun&(double constant, double share)>;

class ShadowJudge {
 public:
  /// Shadows are f64, so they say nothing of a graph that is.
  static bool applies_to(const Graph& graph);

  ShadowJudge(const Specification& specification, int threads);

  /// A wrong function, if the shadows show one.
  std::optional<Failure> operator()(const Observation& observed, const ShadowRun& run,
                                    const Nudge& nudge, StepOutcome& tally) const;
  /// Of an element that is out of its bound, although the function has passed: whether the error is
  /// between it and its shadow, and which lines made it.
  void find_cause(Failure& failure, const ShadowRun& run) const;

 private:
  [[nodiscard]] oracle::Margins margins_of(const Observation& observed,
                                           double library_roundings) const;

  Graph ideal_;  ///< Without its conversions between floats.
  oracle::ErrorModel model_;
  std::optional<Type> narrow_;  ///< The graph's narrowest input type, if it has 16 bits.
  bool admits_narrow_constants_;
  int threads_;
};

}  // namespace assay
