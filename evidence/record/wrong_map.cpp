#include "evidence/record/wrong_map.h"

#include <algorithm>

namespace assay {

std::pair<int64_t, int64_t> extent_of(const WrongMap& map) {
  int64_t rows = 1;
  for (size_t axis = 0; axis + 1 < map.shape.size(); ++axis) {
    if (__builtin_mul_overflow(rows, map.shape[axis], &rows)) rows = INT64_MAX;
  }
  return {std::max<int64_t>(rows, 1),
          map.shape.empty() ? 1 : std::max<int64_t>(map.shape.back(), 1)};
}

std::optional<WrongMap> map_wrong(const std::string& value, const NamedDims& dims,
                                  const std::vector<int64_t>& shape,
                                  const std::vector<int64_t>& positions) {
  constexpr int64_t most_rows = 48;
  constexpr int64_t most_columns = 64;
  if (positions.empty()) return std::nullopt;
  WrongMap map{value, dims, shape};
  const auto [rows, columns] = extent_of(map);
  // Powers of two, so that the edges of tiles fall on the edges of cells.
  while ((rows - 1) / map.cell_rows >= most_rows) map.cell_rows *= 2;
  while ((columns - 1) / map.cell_columns >= most_columns) map.cell_columns *= 2;
  map.counts.assign((rows - 1) / map.cell_rows + 1,
                    std::vector<int64_t>((columns - 1) / map.cell_columns + 1));
  for (const int64_t position : positions)
    ++map.counts.at(position / columns / map.cell_rows).at(position % columns / map.cell_columns);
  return map;
}

}  // namespace assay
