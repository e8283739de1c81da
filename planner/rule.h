// A lowering rule, and a backend as the planner sees it: declarations, costs, and a way to IR.
// The planner decides from the declarations alone whether a rule applies.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "contracts/capability.h"
#include "contracts/contract.h"
#include "graph/dims.h"
#include "kernel/ir.h"
#include "planner/region.h"

namespace assay {

/// The kernel's first buffers are the region's views, in order, and then its result.
struct Lowered {
  kernel::Kernel kernel;
  Shape arguments;  ///< For each parameter, in terms of the graph's dims.
};

/// A rule is right for all sizes. The typical ones only steer its cost and its schedule.
struct Rule {
  RuleDeclaration declaration;
  /// Estimated seconds on one core. Only the order of costs matters.
  std::function<double(const Region&, const DimValues& typical)> cost;
  std::function<Lowered(const Region&, const DimValues& typical)> lower;
};

struct Backend {
  Capabilities capabilities;
  std::vector<Rule> rules;
};

bool covers(const RuleDeclaration& rule, const Region& region);

/// Why the backend cannot take the region, if it cannot. The place and the fallback are left blank.
std::optional<Unsupported> refusal(const Backend& backend, const Region& region,
                                   const Contract& contract);

}  // namespace assay
