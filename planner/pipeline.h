// From a graph to proved source. Planning compiles nothing and runs nothing.
#pragma once

#include <functional>
#include <set>
#include <span>

#include "planner/plan.h"
#include "support/cache.h"

namespace assay {

/// What a user may add to the planner's choices.
struct Preferences {
  std::vector<Offer> offers;  ///< Each is taken wherever it may serve.
  FixedDims fixed;            ///< Needed with them.
  /// Rules to take wherever they apply. It is an error if one applies nowhere.
  std::vector<std::string> forced;
  /// By step, the rule that was measured to be the fastest.
  std::map<size_t, std::string> measured;
  /// The inputs that keep their values from call to call, each of which can_be_frozen.
  std::set<size_t> frozen;
};

struct PlanOptions {
  Contract contract;
  /// A step goes to the first, or if it may fall back, to the first that takes it, and last to the
  /// oracle. Without any, each output is one step of the oracle, and so correctly rounded.
  std::span<const Backend> backends;
  bool may_fall_back = false;
  DimValues typical;  ///< They steer the schedules. The kernels still serve every size.
  Preferences preferences;
  Cache cache;
  /// The passes after which the plan goes to standard error, or "all". "parse" gives the graph.
  std::vector<std::string> print_after;
};

Plan make_plan(const Graph& graph, const PlanOptions& options);

}  // namespace assay
