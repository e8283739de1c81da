// Determinants, ranks and solutions over the exact fields, by Gaussian elimination.
// In qp each entry keeps its own precision throughout, and the pivots are the largest entries.
#pragma once

#include "domains/tensor/tensor.h"
#include "graph/graph.h"
#include "oracle/algebra/ring.h"

namespace assay::oracle {

/// `operands` and `result` are dense. Throws an Error without a place where there is no result.
void eliminate(Algebra wanted, const Ring& field, const std::vector<Tensor>& operands,
               const Tensor& result);

}  // namespace assay::oracle
