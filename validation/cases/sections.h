// Generated inputs for graphs that compare sections. Independent values would never agree, so the
// elements that two sides of an overlap are computed from are given equal values.
#pragma once

#include "runtime/inputs/inputs.h"
#include "validation/cases/distributions.h"

namespace assay {

/// Changes those of the `inputs` that are not `given`. By its distribution, a case then has
/// sections that agree, that differ in one element, or that stay unrelated. `typical` ones agree.
void relate_sections(const Graph& graph, const DimValues& dims, Distribution distribution,
                     uint64_t seed, const GivenInputs& given, const std::vector<Tensor>& inputs);

/// Whether these nodes are computed from given inputs alone.
bool are_given(const Graph& graph, const std::vector<NodeId>& nodes, const GivenInputs& given);

}  // namespace assay
