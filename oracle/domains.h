// The part of a piece that lies in the exact domains, computed a whole tensor at a time.
// Its results become leaves, so the filter sees only plain types.
#pragma once

#include "oracle/piece.h"

namespace assay::oracle {

/// Whether the piece computes any node that involves an exact domain.
bool involves_domains(const Piece& piece);

/// Whether the exact path has no arithmetic of its own for the node: it has for word residues.
bool is_beyond_words(const Graph& graph, NodeId id);

/// Which of the nodes that involve a domain to compute, with all that they are computed from.
enum class Portion : uint8_t {
  all,
  beyond_words,
  /// Those, and the operands of products: one element of a product reads much of both.
  factors,
};

/// The same piece, with a leaf for each such node that the rest of it reads.
Piece with_domains_computed(const Piece& piece, int threads, Portion portion = Portion::all);

}  // namespace assay::oracle
