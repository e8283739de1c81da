// A deep model repeats its layers. Two steps are twins if one kernel computes the same piece of
// graph for both, on values in the same layouts, so that a case of either alone is one of both.
#pragma once

#include "runtime/executable.h"

namespace assay {

/// For each step, the first of its twins, which may be itself.
std::vector<size_t> first_equivalent_steps(const Executable& executable);

}  // namespace assay
