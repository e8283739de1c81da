// The naive reference for the error bounds: every element of every node in turn, straight from
// docs/reference/contracts.md. Verdicts come from oracle/fast, and a property test holds it to
// this.
#pragma once

#include "oracle/reference/bounds/arithmetic.h"
#include "oracle/subgraph.h"

namespace assay::oracle::reference {

/// The root's elements in row-major order, before they are cast to the subgraph's type.
/// The subgraph's inputs must leave every operator a result.
Admissibles admissible_results(const Subgraph& subgraph, const ErrorModel& model);

}  // namespace assay::oracle::reference
