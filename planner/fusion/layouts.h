// Chooses how activations lie in memory, across steps. A convolution puts its channels last, so
// that they fill the lanes, and what is computed from its result keeps that order.
#pragma once

#include <map>
#include <vector>

#include "planner/region.h"

namespace assay {

/// A value's axes, from the outermost in memory to the innermost. Empty stands for row-major.
using AxisOrder = std::vector<int>;

Shape strides_in(const AxisOrder& order, const Shape& shape);

/// A convolution or a pooling that one step computes whole, padding and all.
struct WholeWindows {
  const WindowOperator* given = nullptr;
  Pattern pattern = Pattern::convolution;
  NodeId input = -1;  ///< Without the padding that `window` describes.
  Window window;
};

struct ChosenLayouts {
  std::map<NodeId, WholeWindows> windows;  ///< By their results.
  std::vector<AxisOrder> orders;           ///< By node.
};

/// `uses` counts each node's users.
ChosenLayouts choose_layouts(const Graph& graph, const std::vector<int>& uses);

}  // namespace assay
