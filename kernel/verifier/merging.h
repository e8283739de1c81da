// Joins boxes that lie side by side into one, so that a tile of sums is one question and not many.
// The merged boxes hold the same points as the given ones, each as many times.
#pragma once

#include "kernel/verifier/access_analysis.h"

namespace assay::kernel {

std::vector<Footprint> merged(const std::vector<Footprint>& boxes, int symbol_count);

}  // namespace assay::kernel
