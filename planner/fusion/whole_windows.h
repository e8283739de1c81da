// Finishes the region of a convolution or a pooling, whose epilogue fusion has grown.
#pragma once

#include "planner/fusion/layouts.h"
#include "planner/fusion/strides.h"

namespace assay {

struct WindowOperands {
  const WholeWindows* whole = nullptr;
  Mapping mapping;  ///< Of the result.
  View input;
  std::optional<View> weight, bias;
};

/// Adds the terms of the sums and their bias, and returns the last.
size_t add_window_terms(Region& region, const WindowOperands& operands);

/// Gives the iteration space the axes that Window names, and adds the input's and the weight's
/// views.
void arrange_windows(Region& region, const WindowOperands& operands);

}  // namespace assay
