// Derivatives, as transforms from graphs to graphs. Each node of the core has a rule, and an
// operator may bring a better one for its result. Rules emit ordinary nodes, so transforms nest.
#pragma once

#include <functional>
#include <map>

#include "graph/definitions.h"

namespace assay {

using LinearMap = std::function<Formula(Formula)>;

/// How a node changes with one of the nodes that it is computed from.
struct Partial {
  NodeId operand = -1;
  LinearMap forward;   ///< From the operand's tangent to the node's.
  LinearMap backward;  ///< Its transpose. If there is none, it is derived from `forward`.
};

struct Derivative {
  std::vector<Partial> partials;
};

/// For a map that is its own transpose, as every elementwise one is.
inline Partial symmetric(Formula operand, const LinearMap& map) { return {operand.id, map, map}; }

/// Keeps an operator's result apart from the same formula written by hand.
inline Formula tagged(Formula value, const std::string& name) {
  return value.with(value.builder->tagged(value.id, name));
}

/// Gives `value` a rule in place of the core's, and returns it.
Formula with_rule(Formula value, std::vector<Partial> partials);

/// `ours` at a tie or a kink, and `otherwise` elsewhere. At the tie, a user's kernel may give
/// anything between the two.
Formula at_tie(Formula tie, Formula ours, Formula otherwise);

/// The core's rule. Nodes that are constant, integer or piecewise constant have no partials.
std::vector<Partial> core_partials(Formula y);
std::vector<Partial> factor_partials(Formula packed);
/// Eigenvalues and singular values have derivatives even where their vectors have none.
Formula with_spectrum_rule(Formula values, Formula packed);

}  // namespace assay
