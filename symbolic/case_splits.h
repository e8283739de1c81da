// An online softmax may choose its operands first and then combine them, and a stable softplus
// takes 1 + exp(-|x|). Those have a normal form only as one choice between two results.
#pragma once

#include "symbolic/terms.h"

namespace assay::symbolic {

/// A sum or a product whose operands choose by one comparison, on their way through an exponential,
/// as a selection by that comparison. Any other term stays as it is.
Term with_selection_outside(TermTable& terms, Term term);

}  // namespace assay::symbolic
