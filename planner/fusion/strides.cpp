#include "planner/fusion/strides.h"

namespace assay {
namespace {

struct AxisRun {
  Size extent;
  Size stride;
};

std::optional<Shape> reshaped_strides(const View& view, const Shape& shape) {
  std::vector<AxisRun> runs;  // Innermost first.
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] == 1) continue;
    if (!runs.empty() && view.strides[axis] == runs.back().stride * runs.back().extent) {
      runs.back().extent = runs.back().extent * view.shape[axis];
    } else {
      runs.push_back({view.shape[axis], view.strides[axis]});
    }
  }
  Shape strides(shape.size(), 0);
  size_t run = 0;
  Size taken = 1;
  for (size_t axis = shape.size(); axis-- > 0 && !runs.empty();) {
    if (shape[axis] == 1) continue;
    strides[axis] = runs[run].stride * taken;
    taken = taken * shape[axis];
    // The outermost run takes all that is left: the element counts are known to agree.
    if (run + 1 < runs.size() && taken == runs[run].extent) {
      ++run;
      taken = 1;
    }
  }
  if (run + 1 < runs.size()) return std::nullopt;
  return strides;
}

}  // namespace

std::optional<View> mapped_view(View view, const Node& node) {
  const Shape before = view.strides;
  if (node.op == Op::reshape) {
    const auto strides = reshaped_strides(view, node.shape);
    if (!strides) return std::nullopt;
    view.strides = *strides;
  } else if (node.op == Op::slice) {
    view.offset = view.offset + node.slice().start * before[node.axis()];
    view.strides[node.axis()] =
        node.shape[node.axis()] == 1 ? 0 : before[node.axis()] * node.slice().step;
  } else {
    for (size_t i = 0; i < before.size(); ++i) {
      const size_t was = node.op == Op::transpose ? static_cast<size_t>(node.permutation()[i]) : i;
      view.strides[i] = view.shape[was] == 1 ? 0 : before[was];
    }
  }
  view.shape = node.shape;
  return view;
}

Mapping through(const Node& node, const Shape& operand, const Mapping& given) {
  Mapping mapping = given;
  if (node.op == Op::transpose) {
    for (size_t i = 0; i < mapping.size(); ++i)
      mapping[static_cast<size_t>(node.permutation()[i])] = given[i];
  }
  if (node.op == Op::reshape) {
    std::erase(mapping, -1);
    for (size_t i = 0; i < operand.size(); ++i) {
      if (operand[i] == 1) mapping.insert(mapping.begin() + static_cast<ptrdiff_t>(i), -1);
    }
  }
  for (size_t i = 0; i < operand.size(); ++i) {
    if (operand[i] == 1) mapping[i] = -1;
  }
  return mapping;
}

View in_frame(const View& view, const Mapping& mapping, size_t rank) {
  View placed{view.source, view.type, Shape(rank, 1), Shape(rank, 0), view.offset};
  for (size_t i = 0; i < mapping.size(); ++i) {
    if (mapping[i] < 0) continue;
    placed.shape[static_cast<size_t>(mapping[i])] = view.shape[i];
    placed.strides[static_cast<size_t>(mapping[i])] = view.strides[i];
    if (view.digits.contains(i)) placed.digits[static_cast<size_t>(mapping[i])] = view.digits.at(i);
  }
  return placed;
}

bool is_conversion(const Node& node) {
  return node.op == Op::cast ||
         (node.op == Op::elementwise && node.primitive() == Primitive::promote);
}

bool only_moves_ones(Shape from, Shape to) {
  std::erase(from, 1);
  std::erase(to, 1);
  return from == to;
}

}  // namespace assay
