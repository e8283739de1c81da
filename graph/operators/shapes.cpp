// Operators that move elements by shape and by slices, and those that make tensors from shapes.
#include <algorithm>

#include "graph/dims.h"
#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

int axis_of(const OperatorCall& call, NodeId value) {
  return call.builder().checked_axis(value, call.integer("axis", 0));
}

NodeId transpose(const OperatorCall& call) {
  const Symbolic x = operand(call);
  if (!call.has("perm")) return transposed(x).id;
  std::vector<int> permutation;
  for (const int64_t axis : call.integers("perm")) {
    permutation.push_back(x.builder->checked_axis(x.id, axis));
  }
  return x.builder->transpose(x.id, permutation);
}

NodeId reshape(const OperatorCall& call) {
  const Symbolic x = operand(call);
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

/// From `start` down to just above `stop`. One more than either is an ordinary end.
NodeId backwards(GraphBuilder& builder, NodeId x, int axis, const Size& start,
                 const std::optional<Size>& stop, int64_t step) {
  const Size extent = builder.extent(x, axis);
  const auto above = [&](const Size& end) {
    if (end == -1) return builder.extent(x, axis);
    if (!is_always_negative(builder.graph, end)) slice_end(builder, end, extent);
    return slice_end(builder, end + 1, extent);
  };
  const Size top = above(start);
  const Size count = ceil_div(builder.greatest(top - (stop ? above(*stop) : 0), 0), -step);
  return builder.slice(x, axis, builder.greatest(top - 1, 0), count, step);
}

NodeId slice(const OperatorCall& call) {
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
    if (step == 0) fail("the step cannot be 0");
    if (step < 0) {
      x = backwards(builder, x, axis, starts.empty() ? -1 : starts[i],
                    stops.empty() ? std::nullopt : std::optional(stops[i]), step);
      continue;
    }
    const Size start = starts.empty() ? 0 : slice_end(builder, starts[i], extent);
    const Size stop = stops.empty() ? extent : slice_end(builder, stops[i], extent);
    x = builder.slice(x, axis, start, ceil_div(builder.greatest(stop - start, 0), step), step);
  }
  return x;
}

NodeId concat(const OperatorCall& call) {
  const std::vector<NodeId> parts = call.tensors("tensors");
  return call.builder().concat(parts, axis_of(call, parts[0]));
}

NodeId stack(const OperatorCall& call) {
  std::vector<Symbolic> parts;
  const auto axis = static_cast<int>(std::clamp<int64_t>(call.integer("axis"), -99, 99));
  for (const NodeId id : call.tensors("tensors")) {
    const Symbolic part{&call.builder(), id};
    if (!parts.empty() && part.unsqueezed(axis).shape() != parts[0].shape())
      fail("the tensors differ in shape, from {} on", part.shape_text());
    parts.push_back(part.unsqueezed(axis));
  }
  return joined(parts, axis).id;
}

/// Those that the call names, or else all.
std::vector<int> axes_of(const OperatorCall& call, Symbolic x, const std::string& name) {
  std::vector<int> axes;
  for (const int64_t given : call.integers(name)) {
    if (contains(axes, x.axis(given))) fail("axis {} is named twice", x.axis(given));
    axes.push_back(x.axis(given));
  }
  for (int axis = 0; !call.has(name) && axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

NodeId flatten(const OperatorCall& call) {
  const Symbolic given = operand(call);
  const Symbolic x = given.rank() == 0 ? given.unsqueezed(0) : given;
  Shape shape = x.shape();
  const auto first = shape.begin() + x.axis(call.integer("start"));
  const auto last = shape.begin() + x.axis(call.integer("end"));
  if (first > last) fail("'start' comes after 'end'");
  *last = element_count(Shape(first, last + 1));
  shape.erase(first, last);
  return x.reshaped(shape).id;
}

NodeId squeeze(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const std::vector<int> axes = axes_of(call, x, "axis");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!contains(axes, axis) || x.extent(axis) != 1) shape.push_back(x.extent(axis));
  }
  return x.reshaped(shape).id;
}

NodeId unsqueeze(const OperatorCall& call) {
  return operand(call)
      .unsqueezed(static_cast<int>(std::clamp<int64_t>(call.integer("axis"), -99, 99)))
      .id;
}

NodeId broadcast(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const Shape shape = call.sizes("shape");
  if (!call.has("dims")) return x.repeated(shape).id;
  const std::vector<int> places = axes_of(call, x.number(0).repeated(shape), "dims");
  if (std::ssize(places) != x.rank())
    fail("'dims' must have one entry for each axis of {}", x.shape_text());
  std::vector<int> order;
  Shape spread(shape.size(), 1);
  for (size_t place = 0; place < shape.size(); ++place) {
    const auto found = std::ranges::find(places, static_cast<int>(place));
    if (found == places.end()) continue;
    order.push_back(static_cast<int>(found - places.begin()));
    spread[place] = x.extent(order.back());
  }
  return x.permuted(order).reshaped(spread).repeated(shape).id;
}

NodeId reverse(const OperatorCall& call) {
  Symbolic x = operand(call);
  for (const int axis : axes_of(call, x, "axis")) x.id = x.builder->reverse(x.id, axis);
  return x.id;
}

NodeId pad(const OperatorCall& call) {
  Symbolic x = operand(call);
  const Symbolic value = typed_like(operand(call, "value"), x);
  if (value.rank() != 0) fail("the value must be a scalar, but is {}", value.shape_text());
  const std::vector<int> axes = axes_of(call, x, "axis");
  const auto amount = [&](const std::string& name, size_t i) {
    const Shape all = call.sizes(name);
    if (all.size() != 1 && all.size() != axes.size())
      fail("'{}' must be one number, or one for each of {} axes", name, axes.size());
    const Size& own = all[all.size() == 1 ? 0 : i];
    x.builder->require(own, fmt::format("'{}' is negative; slice removes elements", name));
    return own;
  };
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    if (const Size gap = amount("interior", i); gap != 0) {
      Shape shape = x.shape();
      shape[static_cast<size_t>(axis)] = x.builder->greatest(x.extent(axis) * (gap + 1) - gap, 0);
      const Symbolic index = x.range(x.extent(axis)) * x.number(gap + 1);
      x.id = x.builder->scatter(value.repeated(shape).id, index.id, x.id, axis);
    }
    x = padded(x, axis, amount("lo", i), amount("hi", i), value);
  }
  return x.id;
}

NodeId unflatten(const OperatorCall& call) {
  return operand(call).split(static_cast<int>(call.integer("axis")), call.sizes("shape")).id;
}

NodeId size(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return x
      .number(call.has("axis") ? x.extent(x.axis(call.integer("axis"))) : element_count(x.shape()))
      .id;
}

NodeId arange(const OperatorCall& call) {
  GraphBuilder& builder = call.builder();
  const Size start = call.has("stop") ? call.size("start") : 0;
  const Size stop = call.size(call.has("stop") ? "stop" : "start");
  const int64_t step = call.integer("step");
  if (step == 0) fail("the step cannot be 0");
  const Size span = builder.greatest(step > 0 ? stop - start : start - stop, 0);
  Symbolic values{&builder, builder.iota({ceil_div(span, std::abs(step))}, 0)};
  if (step != 1) values = values * values.number(Size(step));
  return (start == 0 ? values : values + values.number(start)).id;
}

NodeId iota(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return x.builder->iota(x.shape(), axis_of(call, x.id));
}

NodeId full_like(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return typed_like(x.with(call.number("value")), x).repeated(x.shape()).id;
}

}  // namespace

std::vector<Operator> shape_operators() {
  return {
      {"transpose", "x, perm?", transpose,
       "Axis j is x's axis `perm[j]`. By default the last two axes swap."},
      {"reshape", "x, shape", reshape,
       "The same elements in the same order. One extent may be -1."},
      {"unflatten", "x, axis, shape", unflatten, "Puts several axes in the place of one."},
      {"flatten", "x, start=0, end=-1", flatten, "Makes one axis of those from `start` to `end`."},
      {"squeeze", "x, axis?", squeeze,
       "Drops the axes whose extent is fixed at 1, or only those in `axis`."},
      {"unsqueeze", "x, axis", unsqueeze, "Adds an axis of extent 1."},
      {"broadcast", "x, shape, dims?", broadcast,
       "Repeats x. Its axis j becomes axis `dims[j]`; by default they are the last ones."},
      {"slice", "x, start?, stop?, step?, axis?", slice,
       "Half-open, with Python's negative steps and negative and clamped ends. Each attribute may "
       "be a list; without `axis`, the lists apply to the leading axes."},
      {"concat", "*tensors, axis=0", concat, "Joins tensors, which may also be one list."},
      {"stack", "*tensors, axis=0", stack, "Joins tensors of one shape along a new axis."},
      {"reverse", "x, axis?", reverse, "Reverses some axes, or all."},
      {"pad", "x, lo=0, hi=0, interior=0, value=0, axis?", pad,
       "Puts a value before, after and between the elements, on some axes or all. Each amount is a "
       "number or a list."},
      {"size", "x, axis?", size,
       "An extent, or the number of elements. It may stand where a dim may."},
      {"arange", "start, stop?, step=1", arange, "Python's `range`, as i64."},
      {"iota", "x, axis", iota, "Each element's position along an axis, as i64."},
      {"full_like", "x, value", full_like, "A number, with x's type and shape."},
  };
}

}  // namespace assay
