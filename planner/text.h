// A plan as text for a person to read, at any stage of the pipeline. Nothing parses it.
#pragma once

#include "planner/plan.h"

namespace assay {

/// Each step is shown in its lowest form so far: as terms, as IR, or as source.
std::string to_text(const Graph& graph, const Plan& plan);

}  // namespace assay
