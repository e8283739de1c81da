// Operators that move elements: by shape, by slices and by index.
#include <algorithm>
#include <numeric>

#include "graph/definitions.h"
#include "graph/dims.h"

namespace assay {
namespace {

int axis_of(const Call& call, NodeId value) {
  return call.builder().checked_axis(value, call.integer("axis", 0));
}

NodeId transpose(const Call& call) {
  const Formula x = operand(call);
  if (!call.has("perm")) return transposed(x).id;
  std::vector<int> permutation;
  for (const int64_t axis : call.integers("perm")) {
    permutation.push_back(x.builder->checked_axis(x.id, axis));
  }
  return x.builder->transpose(x.id, permutation);
}

NodeId reshape(const Call& call) {
  const Formula x = operand(call);
  Shape shape = call.sizes("shape");
  if (std::count(shape.begin(), shape.end(), -1) > 1) fail("only one extent may be -1");
  if (const auto rest = std::find(shape.begin(), shape.end(), -1); rest != shape.end()) {
    *rest = 1;
    *rest = floor_div(element_count(x->shape), element_count(shape));
  }
  return x.reshaped(shape).id;
}

/// As in Python: a negative end counts from the back, and both are clamped to the axis.
Size slice_end(GraphBuilder& builder, const Size& end, const Size& extent) {
  if (is_always_negative(builder.graph, end)) return builder.greatest(end + extent, 0);
  builder.require(end, fmt::format("{} changes sign within the ranges of its dims, and is negative",
                                   builder.graph.text(end)));
  return builder.least(end, extent);
}

NodeId slice(const Call& call) {
  GraphBuilder& builder = call.builder();
  NodeId x = call.tensor("x");
  const Shape starts = call.sizes("start");
  const Shape stops = call.sizes("stop");
  const std::vector<int64_t> steps = call.integers("step");
  std::vector<int64_t> axes = call.integers("axis");
  const size_t count = std::max({starts.size(), stops.size(), steps.size(), axes.size()});
  for (const size_t length : {starts.size(), stops.size(), steps.size(), axes.size()}) {
    if (length != 0 && length != count) fail("start, stop, step and axis differ in length");
  }
  for (size_t i = 0; i < count; ++i) {
    const int axis = builder.checked_axis(x, axes.empty() ? static_cast<int64_t>(i) : axes[i]);
    const Size extent = builder.extent(x, axis);
    const int64_t step = steps.empty() ? 1 : steps[i];
    if (step < 1) fail("the step must be at least 1");
    const Size start = starts.empty() ? 0 : slice_end(builder, starts[i], extent);
    const Size stop = stops.empty() ? extent : slice_end(builder, stops[i], extent);
    x = builder.slice(x, axis, start, ceil_div(builder.greatest(stop - start, 0), step), step);
  }
  return x;
}

NodeId concat(const Call& call) {
  const std::vector<NodeId> parts = call.tensors("tensors");
  return call.builder().concat(parts, axis_of(call, parts[0]));
}

NodeId index_select(const Call& call) {
  const NodeId x = call.tensor("x");
  return call.builder().gather(x, call.tensor("index"), axis_of(call, x));
}

NodeId index_add(const Call& call) {
  const NodeId x = call.tensor("x");
  return call.builder().scatter_add(x, call.tensor("index"), call.tensor("source"),
                                    axis_of(call, x));
}

}  // namespace

Formula transposed(Formula x) {
  if (x.rank() < 2) fail("needs at least two axes, but got {}", x.builder->graph.text(x->shape));
  std::vector<int> permutation(static_cast<size_t>(x.rank()));
  std::iota(permutation.begin(), permutation.end(), 0);
  std::iter_swap(permutation.end() - 1, permutation.end() - 2);
  return x.with(x.builder->transpose(x.id, permutation));
}

std::vector<Operator> shape_operators() {
  return {
      {"transpose", "x, perm?", transpose},
      {"reshape", "x, shape", reshape},
      {"slice", "x, start?, stop?, step?, axis?", slice},
      {"concat", "*tensors, axis?", concat},
      {"index_select", "x, index, axis?", index_select},
      {"index_add", "x, index, source, axis?", index_add},
  };
}

}  // namespace assay
