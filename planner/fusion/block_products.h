// Finds the products that the processor's dot products of bytes can take, as quantised ones are.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "graph/graph.h"

namespace assay {

/// For a batch of i32 products of a fixed depth, the two nodes that hold its operands: signed bytes
/// on the left, and integers of at most 8 bits on the right. A region reads them through
/// index maps and widenings alone, none of which `is_stored`.
std::optional<std::array<NodeId, 2>> narrow_factors_of(
    const Graph& graph, const Node& product, const std::function<bool(NodeId)>& is_stored);

}  // namespace assay
