// The HIP backend as the planner sees it: the rules that all GPUs share, on a target's matrix
// cores. It generates its own kernels and calls no rocBLAS.
#pragma once

#include "backends/gpu/products/product_unit.h"
#include "backends/hip/target.h"

namespace assay::hip {

/// It keeps a reference to the target.
Backend make_backend(const Target& target);

}  // namespace assay::hip
