// Measures how far a whole plan's outputs are from the same graph in f64. Bounds explode through
// a deep model, so steps are judged one by one, and this figure decides nothing.
#pragma once

#include "runtime/session.h"

namespace assay {

/// `values` holds the plan's inputs as they were given, and its outputs as they were computed.
std::optional<EndToEnd> measure_end_to_end(const Executable& executable, const DimValues& dims,
                                           const std::vector<Tensor>& values, int threads);

}  // namespace assay
