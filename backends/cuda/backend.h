// The CUDA backend as the planner sees it: the rules that all GPUs share, on a target's tensor
// cores. It generates its own kernels and calls no cuBLAS.
#pragma once

#include "backends/cuda/target.h"
#include "backends/gpu/products/product_unit.h"

namespace assay::cuda {

/// Both keep a reference to the target.
Backend make_backend(const Target& target);
std::shared_ptr<const gpu::ProductUnit> tensor_cores(const Target& target);

}  // namespace assay::cuda
