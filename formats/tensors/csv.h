// Reads a table of numbers, as programs and spreadsheets save one.
// What could be read in two ways is an error that names the line and the cell.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "domains/tensor/type.h"

namespace assay {

struct Table {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Row by row. Integers are exact, and f32 and f64 values are already the nearest.
  std::vector<long double> values;
  /// Why the first row, or the columns, may not be what was meant. Each is an error, unless the
  /// graph fixes that extent and so settles it.
  std::string doubt_of_rows, doubt_of_columns;
};

/// A cell's value, or the word that stores it. It throws an Error for a cell that has none.
using CellReader = std::function<long double(const std::string& cell)>;

/// For elements of a real type.
CellReader plain_cells(Type type);

/// With a point for a decimal comma, the ASCII minus, and no plus in front.
std::string with_plain_marks(std::string cell);

/// `name` stands for the text in messages.
Table parse_csv(std::string_view text, const std::string& name, const CellReader& read_cell);
inline Table parse_csv(std::string_view text, const std::string& name, Type type) {
  return parse_csv(text, name, plain_cells(type));
}

/// A line for each run of `columns` cells, none of which needs quotes.
std::string csv_text(const std::vector<std::string>& cells, int64_t columns);

}  // namespace assay
