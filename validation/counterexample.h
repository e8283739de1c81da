// A counterexample on disk: case.json, the graph, a copy of the kernel, and .npy files.
// docs/reference/counterexamples.md gives the formats, which every later release must read.
#pragma once

#include "validation/shrink.h"

namespace assay {

/// Into a directory of its own, inside the options' output directory. Returns that directory.
std::string save_counterexample(const Subject& subject, const Counterexample& found);

struct SavedCounterexample {
  Specification specification;
  Origin origin;
  std::vector<Case> calls;
  bool uses_the_copy = false;  ///< The kernel is no longer where it was.
  std::string kind;            ///< Of its finding.
};

/// `path` is the directory, or its case.json.
SavedCounterexample load_counterexample(const std::string& path);

/// The operands of a case of one step can be vetted only beside the plan. Throws if they do not
/// suit it.
void fit_to_plan(Case& call, const Executor& executor);

}  // namespace assay
