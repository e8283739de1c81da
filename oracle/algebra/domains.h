// The part of a subgraph that lies in the exact domains, computed a whole tensor at a time.
// Its results become leaves, so the interval evaluator sees only plain types.
#pragma once

#include "oracle/subgraph.h"

namespace assay::oracle {

/// Whether the subgraph computes any node that involves an exact domain.
bool involves_domains(const Subgraph& subgraph);

/// Whether the exact path has no arithmetic of its own for the node: it has for word residues.
bool is_beyond_words(const Graph& graph, NodeId id);

/// Which of the nodes that involve a domain to compute, with all that they are computed from.
enum class Portion : uint8_t {
  all,
  beyond_words,
  /// Those, and the operands of products: one element of a product reads much of both.
  factors,
};

/// The same subgraph, with a leaf for each such node that the rest of it reads.
Subgraph with_domains_computed(const Subgraph& subgraph, int threads,
                               Portion portion = Portion::all);

}  // namespace assay::oracle
