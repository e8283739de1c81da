// Reads a table of numbers, as programs and spreadsheets save one.
// What could be read in two ways is an error that names the line and the cell.
#pragma once

#include <string>
#include <vector>

#include "domains/type.h"

namespace assay {

struct Table {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Row by row. Integers are exact, and f32 and f64 values are already the nearest.
  std::vector<long double> values;
};

/// For elements of a real type. `name` stands for the text in messages.
Table parse_csv(std::string_view text, const std::string& name, Type type);

}  // namespace assay
