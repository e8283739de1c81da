// Reasoning about dims: what their ranges imply, and giving them values.
// Values come from the user, from the shapes of given tensors, or from a sweep.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace assay {

/// One value for each dim of a graph.
using DimValues = std::vector<int64_t>;

/// The values that are settled so far.
using FixedDims = std::vector<std::optional<int64_t>>;

/// Both are true only when that is certain for all values of the dims.
bool is_never_negative(const Graph& graph, const Size& size);
bool is_always_negative(const Graph& graph, const Size& size);

/// The values low, low + step, ... that a dim may take, given the dims before it.
struct DimRange {
  int64_t low = 0;
  int64_t high = 0;  ///< The last value, or less than `low` if there is none.
  int64_t step = 1;
  std::vector<int64_t> values;  ///< If there are any, only these.

  [[nodiscard]] bool holds(int64_t value) const { return low <= high && nearest(value) == value; }
  /// The greatest value that is at most `wanted`, or else the least.
  [[nodiscard]] int64_t nearest(int64_t wanted) const;
};

/// As "1..300", "8..512 step 8" or "[64, 80]".
std::string range_text(const DimRange& range);

DimRange range_of(const Dim& dim, const DimValues& earlier);

/// Fixes the named dims, and those that follow from the shapes of some inputs (by position).
FixedDims fix_dims(const Graph& graph, const std::map<std::string, int64_t>& named,
                   const std::map<size_t, Extents>& input_shapes);

/// Gives each free dim the value nearest to `wanted` that its range allows.
DimValues nearest_dims(const Graph& graph, const FixedDims& fixed, const DimValues& wanted);

/// Throws an Error, with its place, unless the graph has a meaning at these sizes.
void check_dims(const Graph& graph, const DimValues& values);

/// As "M=3, N=5".
std::string dims_text(const Graph& graph, const DimValues& values);

}  // namespace assay
