// What ONNX and StableHLO both have, and the graph language spells otherwise: padding that may
// remove elements, and windows over any number of spatial axes of a tensor [N, C, ...].
#pragma once

#include "formats/models/translation.h"

namespace assay::models {

/// How a window moves along one spatial axis.
struct Slide {
  Size kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size before;  ///< Padding. If it is negative, it removes elements.
  Size after;

  [[nodiscard]] Size span() const { return (kernel - 1) * dilation + 1; }
};

using Slides = std::vector<Slide>;

/// Negative amounts remove elements.
ModelValue padded(Translation& add, ModelValue x, int64_t axis, const Size& before,
                  const Size& after, const std::string& filler = "0");

/// [N, C, the elements of a window, ...], with the windows along the spatial axes.
ModelValue windows(Translation& add, ModelValue x, const Slides& slides,
                   const std::string& filler = "0");

/// The weight is [out, C / groups, ...].
ModelValue convolved(Translation& add, ModelValue x, const ModelValue& weight, const Slides& slides,
                     const Size& groups);

/// `pooling` is max_pool or avg_pool, which counts the padding. None if the graph language's
/// operator cannot do it.
std::optional<ModelValue> pooled(Translation& add, const std::string& pooling, ModelValue x,
                                 const Slides& slides, const std::string& filler);

/// It rounds only if the type changes. A float is rounded to its own type before it is truncated.
ModelValue converted(Translation& add, const ModelValue& value, Type type);

/// With the sign of a.
ModelValue truncated_remainder(Translation& add, const ModelValue& a, const ModelValue& b);

/// The least value of a type, or the greatest, as a literal.
std::string extreme(Type type, bool greatest);

}  // namespace assay::models
