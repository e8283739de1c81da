// A gather whose index is a sum of multiples of counters, as convolutions and poolings have, only
// renames elements. A view with digits reads them in place.
#pragma once

#include "planner/region.h"

namespace assay {

/// Its index is such a sum at fixed sizes, and is never out of range.
bool is_regular_gather(const Graph& graph, NodeId id);

/// The view after a regular gather or an index map, if digits can express it.
std::optional<View> window_view(View view, const Graph& graph, NodeId id);

}  // namespace assay
