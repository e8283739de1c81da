// Which element of one value each element of another comes from. With that, a check reads a factor
// or a mask back from a kernel's results, and finds the bytes of an input that hold a scale.
#pragma once

#include <optional>

#include "oracle/error_model.h"
#include "oracle/subgraph.h"

namespace assay::oracle {

/// For each element of the root, the position in `source` that it is a copy of, or -1 if it is a
/// copy of none. Nothing if the root computes with `source`, and does not only move or mask it.
std::optional<Extents> copied_positions(Subgraph subgraph, NodeId source,
                                        const ErrorModel& error_model);

/// For each element of the root, the one position in `source` that it depends on. Nothing unless
/// all between them is elementwise, or an index map.
std::optional<Extents> elementwise_positions(Subgraph subgraph, NodeId source);

}  // namespace assay::oracle
