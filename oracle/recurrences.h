// Scans with a body. Intervals would widen at every step, so a scan is run on points, and its
// errors are carried through the body itself. docs/reference/scans.md derives the bound.
#pragma once

#include "oracle/error_model.h"
#include "oracle/subgraph.h"

namespace assay::oracle {

/// The same subgraph, with its scans among its leaves. Their values are good to about 53 bits a
/// step. If `is_bounded`, they have radii too, which takes some four times as long.
Subgraph with_recurrences_computed(Subgraph subgraph, const ErrorModel& error_model,
                                   bool is_bounded);

/// About how many elements that evaluates, with bounds.
double recurrence_work(const Graph& graph, const Node& recurrence, const DimValues& dims);

}  // namespace assay::oracle
