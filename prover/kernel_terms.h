// Brings a kernel's terms in beside the graph's, with its library functions and its rounded
// constants as what they stand for.
#pragma once

#include "prover/constants.h"
#include "prover/prover.h"

namespace assay::prover {

/// For each output, as `graph_terms` gives them. Each match of a constant goes in `matched`.
std::vector<std::vector<symbolic::Term>> kernel_terms(symbolic::TermTable& terms,
                                                      const ProofProblem& problem,
                                                      ConstantMatcher& matcher,
                                                      std::set<std::string>& matched);

}  // namespace assay::prover
