// Hopper's rules. A producer fills pipelines by tensor copies, and groups of four waves multiply
// their tiles with wgmma. Each schedule is a rule, so that `--tune` times them all.
#pragma once

#include "backends/cuda/target.h"
#include "planner/rule.h"

namespace assay::cuda {

/// They keep a reference to the target.
std::vector<Rule> warpgroup_matmul_rules(const Target& target);
std::vector<Rule> warpgroup_attention_rules(const Target& target);

}  // namespace assay::cuda
