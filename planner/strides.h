// Turns an index map into strides, so that a step can read through it without a copy.
// Sizes are symbolic, so "the same" means the same polynomial.
#pragma once

#include <optional>

#include "planner/region.h"

namespace assay {

/// What the index map `node` makes of a view of its operand. None for a reshape that would have
/// to merge axes which are not adjacent in memory.
std::optional<View> mapped_view(View view, const Node& node);

/// Whether the shapes differ only in axes of extent 1.
bool only_moves_ones(Shape from, Shape to);

}  // namespace assay
