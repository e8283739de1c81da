// What a user's kernel may do at each node, beyond what assay's own kernels do.
// docs/reference/contracts.md derives the errors that these are allowed.
#pragma once

#include "graph/graph.h"

namespace assay {

struct NodeFreedom {
  /// Backward stability: the node may be computed from operands that are a few roundings off.
  bool perturbs_operands = false;
  /// But not from those of few bits, on which every arrangement of it is exact.
  bool spares_short_operands = false;
  /// A literal, or a value inside an operator. `allow narrow` lets it be rounded.
  bool is_inner = false;
  /// A product that is scaled afterwards. Under `allow narrow` the scale may go into an operand.
  bool is_scaled = false;
  /// An operator's 16-bit result, which `allow eager` lets a kernel round to its own type.
  bool is_stored_eagerly = false;
  /// A 16-bit gradient of a loss, which `allow eager` lets a kernel store before it is scaled.
  bool is_stored_unscaled = false;
  /// A cast to a 16-bit float, which `allow eager` lets a kernel leave out.
  bool is_optional_cast = false;
};

/// Of an operand that is spared. The product of two such is exact in f32.
inline constexpr int short_operand_bits = 12;

/// By node.
std::vector<NodeFreedom> freedoms_of(const Graph& graph);

}  // namespace assay
