// Says in words which elements of a tensor are wrong: the last column, one tile, rows from 32 on.
// The pattern is often the shortest way to the faulty line.
#pragma once

#include <string>
#include <vector>

#include "domains/tensor/size.h"

namespace assay {

/// `wrong` holds positions in row-major order, at least one. The text ends with their count.
std::string pattern_of(const Extents& shape, const std::vector<int64_t>& wrong);

}  // namespace assay
