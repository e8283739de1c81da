// A deep model repeats its layers. Two steps are equivalent if one kernel computes the same
// subgraph of graph for both, on values in the same layouts, so that a case of either alone is one
// of both.
#pragma once

#include "runtime/executable.h"

namespace assay {

/// For each step, the first of those that are equivalent to it, which may be itself.
std::vector<size_t> first_equivalent_steps(const Executable& executable);

}  // namespace assay
