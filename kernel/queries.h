// Derives a kernel's obligations from its final IR. Each query asks for a counterexample over all
// sizes, so "unsat" is a proof. What needs no solver comes out as `always` or `never`.
#pragma once

#include "contracts/obligation.h"
#include "kernel/formulas.h"

namespace assay::kernel {

struct Query {
  Claim claim;
  std::string fault;  ///< What a solution would be an example of.
  Formula formula;
};

using Queries = std::vector<Query>;

/// in_bounds and aligned.
Queries access_queries(const Survey& survey);
/// no_index_overflow.
Queries overflow_queries(const Survey& survey);
/// written_once and terms_taken_once.
Queries coverage_queries(const Survey& survey);
/// uniform_barriers, and race_free, which presumes that and written_once.
Queries ordering_queries(const Survey& survey);

}  // namespace assay::kernel
