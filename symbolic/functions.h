// The functions that kernels and graphs name, each defined once over the operators of terms.
#pragma once

#include "symbolic/terms.h"

namespace assay::symbolic {

/// By its name in C, or "and", "or" or "xor" of integers. `round` takes ties to even. It gives
/// `no_term` for a name that it does not know.
Term applied(TermTable& terms, std::string_view name, Term a, Term b = TermTable::zero);

/// Of integers, as in C. The divisor must be positive, or else it gives `no_term`.
Term truncated_quotient(TermTable& terms, Term a, Term b);

/// Whether a float has its sign bit. Nothing says which sign a zero has.
Term has_a_sign(TermTable& terms, Term a);

Term clamped(TermTable& terms, Term a, const WholeRange& range);

}  // namespace assay::symbolic
