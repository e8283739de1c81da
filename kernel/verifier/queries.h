// Derives a kernel's obligations from its final IR. Each query asks for a counterexample over all
// sizes, so "unsat" is a proof. What needs no solver comes out as a constant.
#pragma once

#include "contracts/obligation.h"
#include "kernel/verifier/formulas.h"

namespace assay::kernel {

struct Query {
  Claim claim;
  std::string fault;  ///< What a solution would be an example of.
  Formula formula;
};

using Queries = std::vector<Query>;

/// in_bounds and aligned.
Queries access_queries(const AccessAnalysis& analysis);
/// no_index_overflow.
Queries overflow_queries(const AccessAnalysis& analysis);
/// written_once and terms_taken_once.
Queries coverage_queries(const AccessAnalysis& analysis);
/// uniform_barriers, and race_free, which presumes that and written_once.
Queries ordering_queries(const AccessAnalysis& analysis);
/// What pipelines and their products add to in_bounds and race_free.
Queries pipeline_queries(const AccessAnalysis& analysis);

}  // namespace assay::kernel
