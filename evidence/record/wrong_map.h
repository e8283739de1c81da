// Bins the wrong elements of a result, for a heat map.
// The map has at most 48 rows and 64 columns, whatever the result's size.
#pragma once

#include "evidence/record/record.h"

namespace assay {

/// `positions` are in row-major order. None gives no map.
std::optional<WrongMap> map_wrong(const std::string& value, const NamedDims& dims,
                                  const std::vector<int64_t>& shape,
                                  const std::vector<int64_t>& positions);

/// The rows and the columns of the result that a map shows.
std::pair<int64_t, int64_t> extent_of(const WrongMap& map);

}  // namespace assay
