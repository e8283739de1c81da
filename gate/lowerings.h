// Makes a user's lowerings ready for the planner. Each that matches a part of the graph goes
// through the gate first, or is found in its cache. The others are not even built.
#pragma once

#include "runtime/executable.h"
#include "validation/check.h"

namespace assay::gate {

struct Admitted {
  std::vector<UserLowering> lowerings;
  Record gate;  ///< Unless it passes, nothing may be planned.
};

Admitted admit_lowerings(const std::string& manifest, const Graph& graph,
                         const CheckOptions& options);

}  // namespace assay::gate
