// The cases for assay's own kernels: every distribution at one large size, then a sweep that puts
// each dim on both sides of every power of two and of every tile in the kernels.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "planner/plan.h"
#include "validation/cases/case.h"

namespace assay {

struct SweepCase : Case {
  bool costly = false;  ///< Too large to run a second time, step by step.
  int64_t seconds = 1;  ///< Roughly what comparing every element would take, and at least 1.
};

struct Sweep {
  std::vector<SweepCase> cases;
  std::vector<SweepCase> spares;  ///< For a check that still lacks sensitivity after those.
  bool skips_undefined_sizes = false;
  std::vector<size_t> varying;  ///< The dims that the whole sweep moves.
};

struct SweepOptions {
  FixedDims fixed;
  uint64_t seed = 0;
  std::optional<int64_t> count;  ///< Exactly that many cases.
  bool emulated = false;
  /// The cases will be compared in part. Since that does not shorten a long row, fixed dims give
  /// way to smaller ones where they can, and where they cannot there are fewer cases.
  bool limits_cost = false;
};

/// Throws if the graph has a meaning at no size that was tried.
Sweep sweep_cases(const Graph& graph, const Plan& plan, const SweepOptions& options);

/// The largest sizes that a check on the emulator would run every distribution at.
DimValues affordable_dims(const Graph& graph, const Plan& plan, const FixedDims& fixed);

}  // namespace assay
