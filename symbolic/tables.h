// The values of integer terms, for every value of the little that they depend on.
#pragma once

#include <optional>

#include "symbolic/terms.h"

namespace assay::symbolic {

Whole floor_quotient(Whole a, Whole b);

/// Nothing if the node is no operation on integers, or its result is undefined or too large.
std::optional<Whole> whole_result(const TermNode& node, const std::array<Whole, 3>& operands);

/// In rising order within the range, and then the others. Nothing if there are more than `most`.
std::optional<std::vector<Whole>> possible_values(const TermTable& terms, Term term, size_t most);

struct TruthTable {
  /// Inputs, and integers that come from reals. Those count as free, so a row may be impossible.
  std::vector<Term> leaves;
  /// For each choice of the leaves: their values, and then those of the roots.
  std::vector<std::vector<Whole>> rows;
};

/// It adds the terms that it visits to `work`.
std::optional<TruthTable> tabulate(const TermTable& terms, const std::vector<Term>& roots,
                                   size_t most_rows, size_t& work);

}  // namespace assay::symbolic
