// The filter works in boxes, and a box of a reshaped gather needs nearly all of the gather. So one
// that only copies given elements to places that no input decides is carried out once, beforehand.
#pragma once

#include "oracle/allowance.h"
#include "oracle/piece.h"

namespace assay::oracle {

/// The same piece, with those gathers and their reshapes among its leaves.
Piece with_fixed_gathers_done(Piece piece, const Allowance& allowance);

}  // namespace assay::oracle
