// The CPU backend as the planner sees it: what it declares, and its list of rules.
// It generates its own kernels and calls no BLAS.
#pragma once

#include "backends/cpu/target.h"
#include "planner/rule.h"

namespace assay::cpu {

Backend make_backend(const Target& target);

}  // namespace assay::cpu
