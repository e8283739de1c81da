// The points of a graph at which a kernel may round to a type narrower than the working one,
// besides its casts and its outputs. The error bounds charge these, and the planner may use no
// others.
#pragma once

#include "graph/graph.h"

namespace assay {

/// Whether `allow narrow` lets the node's value be stored in the narrowest input type.
bool may_be_stored_narrow(const Node& node);

/// Its values are 16-bit by definition, as an input's or a cast's are, or are picked from such.
/// So are those that a scan's body is given in such a type, for the sake of its chunks' products.
bool is_given_half(const Graph& graph, const Node& node);

/// The same, or of an 8-bit float type. Tensor cores multiply either as it is.
bool is_given_narrow(const Graph& graph, const Node& node);

/// On tensor cores, a subnormal operand of this type weighs as much as this. Any other is TF32.
double least_normal_operand(Type type);

/// The weights of a softmax, which a kernel may normalise only after it has multiplied them.
bool are_softmax_weights(const Node& node);

/// A rounding of a computed operand, on its way into a matrix product.
struct OperandRoundingPoint {
  Type type = Type::f16;
  bool needs_permission = false;  ///< `allow narrow`. Without, the other operand has that type.
  bool twice = false;  ///< A softmax's weights may be rounded before they are normalised, too.
};

/// Of the left operand for `side` 0, and of the right for 1, in a graph that works in f32.
/// `narrowest` is its narrowest input type.
std::optional<OperandRoundingPoint> operand_rounding_point(const Graph& graph, const Node& product,
                                                           size_t side, Type narrowest);

}  // namespace assay
