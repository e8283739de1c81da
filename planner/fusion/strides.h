// Turns an index map into strides, so that a step can read through it without a copy.
// Sizes are symbolic, so "the same" means the same polynomial.
#pragma once

#include <optional>

#include "planner/region.h"

namespace assay {

/// What the index map `node` makes of a view of its operand. None for a reshape that would have
/// to merge axes which are not adjacent in memory.
std::optional<View> mapped_view(View view, const Node& node);

/// For each axis of a node, the iteration space's axis that walks it; -1 where its extent is 1.
using Mapping = std::vector<int>;

/// The mapping of a node's operand, which has this shape. A reshape must only move ones.
Mapping through(const Node& node, const Shape& operand, const Mapping& given);

/// The view with an iteration space's axes.
View in_frame(const View& view, const Mapping& mapping, size_t rank);

/// Whether the node only changes a type, so that a step can read through it as well.
bool is_conversion(const Node& node);

/// Whether the shapes differ only in axes of extent 1.
bool only_moves_ones(Shape from, Shape to);

}  // namespace assay
