// A graph's elements as terms. It reads like the oracle's reference, without the roundings.
#pragma once

#include "prover/prover.h"

namespace assay::prover {

/// Thrown where the graph has no term.
struct NoTerm {
  std::string reason;
};

/// For each output, in row-major order.
std::vector<std::vector<symbolic::Term>> graph_terms(symbolic::TermTable& terms,
                                                     const ProofProblem& problem);

}  // namespace assay::prover
