// The bounds that span a row: `prod`, and "Means and variances" and "Softmax" in
// docs/reference/contracts.md, in the letters that it uses.
#pragma once

#include "oracle/reference/bounds/arithmetic.h"

namespace assay::oracle::reference {

Admissible product_of_row(const Admissibles& row, const ErrorModel& model);

/// One enclosure, or one for each element. None if the row is not finite enough for the operator's
/// own bound, so that its definition's stands.
std::vector<Enclosure> bound_of(Composite composite, const Admissibles& row,
                                const ErrorModel& model);

}  // namespace assay::oracle::reference
