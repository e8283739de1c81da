// Derivatives, as transforms from graphs to graphs. Each node of the core has a rule, and an
// operator may bring a better one for its result. Rules emit ordinary nodes, so transforms nest.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "graph/operators/definitions.h"

namespace assay {

using LinearMap = std::function<Symbolic(Symbolic)>;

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
inline Partial symmetric(Symbolic operand, const LinearMap& map) { return {operand.id, map, map}; }

/// Keeps an operator's result apart from the same formula written by hand.
inline Symbolic tagged(Symbolic value, const std::string& text, Tag::Kind kind = Tag::Kind::plain) {
  return value.with(value.builder->tagged(value.id, {text, kind}));
}

/// Gives `value` a rule in place of the core's, and returns it.
Symbolic with_rule(Symbolic value, std::vector<Partial> partials);

/// `ours` at a tie or a kink, and `otherwise` elsewhere. At the tie, a user's kernel may give
/// anything between the two.
Symbolic at_tie(Symbolic tie, Symbolic ours, Symbolic otherwise);

/// A tangent or a cotangent for each of some real nodes. A node without one has zero.
using Changes = std::map<NodeId, Symbolic>;

void accumulate(Changes& changes, NodeId id, Symbolic change);

/// Within a scan's body, what the body reads from outside depends on nothing.
enum class Reach : uint8_t { graph, body };

/// Both return the changes of all the nodes on the way.
Changes push_forward(GraphBuilder& builder, Changes tangents, const std::set<NodeId>& results,
                     Reach reach = Reach::graph);
Changes pull_back(GraphBuilder& builder, Changes cotangents, const std::set<NodeId>& sources,
                  Reach reach = Reach::graph);

/// The core's rule. Nodes that are constant, integer or piecewise constant have no partials.
std::vector<Partial> core_partials(Symbolic y);
std::vector<Partial> factor_partials(Symbolic packed);
std::vector<Partial> recurrence_partials(Symbolic y);
/// Eigenvalues and singular values have derivatives even where their vectors have none.
Symbolic with_spectrum_rule(Symbolic values, Symbolic packed);

}  // namespace assay
