// An online softmax may choose its operands first, and then combine them. That has a normal form
// only as one choice between two results.
#pragma once

#include "symbolic/terms.h"

namespace assay::prover {

/// A sum or a product whose operands choose by one comparison, on their way through an exponential,
/// as a selection by that comparison. Any other term stays as it is.
symbolic::Term with_selection_outside(symbolic::Terms& terms, symbolic::Term term);

}  // namespace assay::prover
