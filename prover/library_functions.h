// Compilers inline tanhf, logf and the like, whose polynomials only approximate them. Such code is
// known by the shape and the constants of its term, and stands for the function.
#pragma once

#include <unordered_map>

#include "symbolic/terms.h"

namespace assay::prover {

struct InlinedFunction {
  std::string_view name;  ///< With a minus in front, if the compiler has folded one in.
  symbolic::Term argument = symbolic::no_term;
  int exponent = 0;
};

/// By the term of the result, among those that are `needed`.
std::unordered_map<symbolic::Term, InlinedFunction> library_calls(
    std::span<const symbolic::TermNode> nodes, const std::vector<bool>& needed);

}  // namespace assay::prover
