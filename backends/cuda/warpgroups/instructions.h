// The functions of the prelude that issue one wgmma each. Inline assembly must name every register,
// so there is one for each shape, and they are written here and not by hand.
#pragma once

#include <string>

namespace assay::cuda {

/// As parts of a prelude: {add, set}_{tiles, words}_TYPE_COLUMNS<left is transposed, right is>.
std::string product_instructions();

}  // namespace assay::cuda
