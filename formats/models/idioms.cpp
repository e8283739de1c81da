#include "formats/models/idioms.h"

#include <algorithm>

namespace assay::models {

ModelValue converted(Translation& add, const ModelValue& value, Type type) {
  if (value.type == type) return value;
  return add("cast({}, to={})", is_float(part_type(type)) ? value : add.rounded(value), type);
}

ModelValue truncated_remainder(Translation& add, const ModelValue& a, const ModelValue& b) {
  if (!is_float(a.type)) return add("{0} - {1} * ({0} / {1})", a, b);
  return add("where({0} < 0, -{1}, {1})", a, add("remainder(abs({}), abs({}))", a, b));
}

ModelValue padded(Translation& add, ModelValue x, int64_t axis, const Size& before,
                  const Size& after, const std::string& filler) {
  const auto removed = [](const Size& amount) -> Size {
    return amount.constant().value_or(0) < 0 ? 0 - amount : 0;
  };
  const Size low = before + removed(before);
  const Size high = after + removed(after);
  if (low != 0 || high != 0)
    x = add("pad({}, lo={}, hi={}, value={}, axis={})", x, low, high, filler, axis);
  if (low == before && high == after) return x;
  return add("slice({}, start={}, stop={}, axis={})", x, removed(before),
             x.extent(axis) - removed(after), axis);
}

std::string extreme(Type type, bool greatest) {
  if (is_float(type)) return greatest ? "inf" : "-inf";
  return greatest ? fmt::format("{}", static_cast<uint64_t>(greatest_value(type)))
                  : fmt::format("{}", static_cast<int64_t>(least_value(type)));
}

ModelValue windows(Translation& add, ModelValue x, const Slides& slides,
                   const std::string& filler) {
  const auto spatial = std::ssize(slides);
  if (x.rank() != spatial + 2) fail("its window has {} axes, and its input {}", spatial, x.rank());
  Shape counts;
  Size window = 1;
  for (const Slide& slide : slides) {
    const int64_t axis = 2 + std::ssize(counts);
    x = padded(add, x, axis, slide.before, slide.after, filler);
    counts.push_back(floor_div(x.shape[axis] - slide.span(), slide.stride) + 1);
    window = window * slide.kernel;
  }
  // One gather takes them all, from the spatial axes as one.
  ModelValue index = add.scalar(Size(0), Type::i64);
  for (int64_t i = 0; i < spatial; ++i) {
    index = add("{} * {} + reshape(arange({}) * {}, shape={}) + reshape(arange({}) * {}, shape={})",
                index, x.shape[i + 2], slides[i].kernel, slides[i].dilation,
                Shape{slides[i].kernel} + Shape(2 * spatial - i - 1, 1), counts[i],
                slides[i].stride, Shape{counts[i]} + Shape(spatial - i - 1, 1));
  }
  return add("take(flatten({}, start=2), reshape({}, shape={}), axis=2)", x, index,
             Shape{window} + counts);
}

std::optional<ModelValue> pooled(Translation& add, const std::string& pooling, ModelValue x,
                                 const Slides& slides, const std::string& filler) {
  const auto is_dilated = [](const Slide& slide) { return slide.dilation != 1; };
  if (slides.size() > 2 || !is_float(x.type) || std::ranges::any_of(slides, is_dilated))
    return std::nullopt;
  Shape kernel;
  Extents strides;
  for (const Slide& slide : slides) {
    x = padded(add, x, 2 + std::ssize(kernel), slide.before, slide.after, filler);
    kernel.push_back(slide.kernel);
    strides.push_back(slide.stride);
  }
  return add("{}{}d({}, kernel_size={}, stride={})", pooling, slides.size(), x, kernel, strides);
}

ModelValue convolved(Translation& add, ModelValue x, const ModelValue& weight, const Slides& slides,
                     const Size& groups) {
  if (slides.size() == 1 || slides.size() == 2) {
    Extents strides;
    Extents dilations;
    for (const Slide& slide : slides) {
      x = padded(add, x, 2 + std::ssize(strides), slide.before, slide.after);
      strides.push_back(slide.stride);
      dilations.push_back(slide.dilation);
    }
    return add("conv{}d({}, {}, stride={}, dilation={}, groups={})", slides.size(), x, weight,
               strides, dilations, groups);
  }
  const ModelValue all = windows(add, x, slides);
  const Shape counts = all.extents(3);
  const Size depth = element_count(weight.extents(1));
  return add("reshape(matmul(reshape({}, shape={}), reshape({}, shape={})), shape={})", weight,
             Shape{groups, floor_div(weight.extent(0), groups), depth}, all,
             Shape{x.extent(0), groups, depth, element_count(counts)},
             Shape{x.extent(0), weight.extent(0)} + counts);
}

}  // namespace assay::models
