// The interval evaluator works in boxes, and a box of a reshaped gather needs nearly all of the
// gather. So one that only copies given elements to places that no input decides is carried out
// once, beforehand.
#pragma once

#include "oracle/error_model.h"
#include "oracle/subgraph.h"

namespace assay::oracle {

/// The same subgraph, with those gathers and their reshapes among its leaves.
Subgraph with_fixed_gathers_done(Subgraph subgraph, const ErrorModel& error_model);

}  // namespace assay::oracle
