// What each tensor is used for, so that generated inputs can aim at it: which axis is summed over,
// and which values would make an operator fail.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "graph/dims.h"

namespace assay {

struct InputRole {
  std::optional<size_t> axis;  ///< Along which it is reduced.
  bool right_operand = false;
  bool factor = false;               ///< Of a matrix product, on either side.
  std::set<long double> thresholds;  ///< Numbers that it, or a value made of it, is compared with.
  std::optional<int64_t> index_limit;
  bool averaged = false;    ///< By a softmax's weights, as attention's values are.
  bool scored = false;      ///< It goes into an exponent. A product's right operand does not count.
  bool divisor = false;     ///< Of integers, so not zero; in an exact domain, a unit.
  bool radicand = false;    ///< Of integers, so not negative.
  bool multiplied = false;  ///< Along its axis, so its magnitudes must stay near 1.
  bool carried = false;     ///< Along its axis, by a scan, whose state lasts where a gate is open.
  bool packed = false;      ///< Its bits hold several values, so high ones matter as low ones do.
  bool pivots = false;      ///< It is a matrix whose diagonal is divided by, so that must dominate.
};

/// The role of each of `leaves` in computing `roots`.
std::map<NodeId, InputRole> roles_of(const Graph& graph, const std::set<NodeId>& roots,
                                     const std::set<NodeId>& leaves, const DimValues& dims);

}  // namespace assay
