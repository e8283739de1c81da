#include "graph/operators/definitions.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace assay {

Symbolic Symbolic::repeated(Shape shape) const {  // NOLINT(performance-unnecessary-value-param)
  if (builder->broadcast_shape(this->shape(), shape) != shape)
    fail("{} does not broadcast to {}", shape_text(), builder->graph.text(shape));
  for (const Size& size : shape) builder->require(size, "an extent is negative");
  return with(builder->broadcast(id, shape));
}

Symbolic Symbolic::split(int along, const Shape& extents) const {
  Shape result = shape();
  result.insert(result.erase(result.begin() + axis(along)), extents.begin(), extents.end());
  return reshaped(result);
}

Symbolic Symbolic::unsqueezed(int position) const {
  Shape result = shape();
  if (position < -rank() - 1 || position > rank())
    fail("axis {} is out of range for shape {}", position, shape_text());
  result.insert(result.begin() + (position < 0 ? position + rank() + 1 : position), 1);
  return reshaped(result);
}

Symbolic Symbolic::range(const Size& count, int after) const {
  Shape result(static_cast<size_t>(after) + 1, 1);
  result[0] = count;
  return with(builder->iota(result, 0));
}

Symbolic transposed(Symbolic x) {
  if (x.rank() < 2) fail("needs at least two axes, but got {}", x.shape_text());
  std::vector<int> permutation(static_cast<size_t>(x.rank()));
  std::iota(permutation.begin(), permutation.end(), 0);
  std::iter_swap(permutation.end() - 1, permutation.end() - 2);
  return x.permuted(permutation);
}

Symbolic lower_triangle(Symbolic x, const Size& offset) {
  if (x.rank() < 2) fail("needs at least two axes, but got {}", x.shape_text());
  const Symbolic rows = x.with(x.builder->iota(x.shape(), x.rank() - 2));
  const Symbolic columns = x.with(x.builder->iota(x.shape(), x.rank() - 1));
  return select(columns <= (offset == 0 ? rows : rows + x.number(offset)), x, x.filled(0, {}));
}

Symbolic joined(const std::vector<Symbolic>& parts, int axis) {
  std::vector<NodeId> ids;
  ids.reserve(parts.size());
  for (const Symbolic part : parts) ids.push_back(part.id);
  return parts[0].with(parts[0].builder->concat(ids, parts[0].axis(axis)));
}

Symbolic padded(Symbolic x, int axis, const Size& before, const Size& after, Symbolic value) {
  const auto margin = [&](const Size& count) {
    Shape shape = x.shape();
    shape[static_cast<size_t>(x.axis(axis))] = count;
    return typed_like(value, x).repeated(shape);
  };
  std::vector<Symbolic> parts = {x};
  if (before != 0) parts.insert(parts.begin(), margin(before));
  if (after != 0) parts.push_back(margin(after));
  return joined(parts, axis);
}

Symbolic diagonal(Symbolic x, int first, int second, int64_t offset) {
  GraphBuilder& builder = *x.builder;
  if (first == second) fail("axis {} is named twice", first);
  std::vector<int> order;
  Shape flat;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == first || axis == second) continue;
    order.push_back(axis);
    flat.push_back(x.extent(axis));
  }
  order.insert(order.end(), {first, second});
  const Size columns = x.extent(second);
  flat.push_back(x.extent(first) * columns);
  const Size top = builder.greatest(0 - Size(offset), 0);
  const Size left = builder.greatest(offset, 0);
  const Size count = builder.greatest(builder.least(x.extent(first) - top, columns - left), 0);
  const Symbolic index = x.range(count) * x.number(columns + 1) + x.number(top * columns + left);
  return x.with(builder.gather(x.permuted(order).reshaped(flat).id, index.id, x.rank() - 2));
}

Symbolic overwritten(Symbolic x, Symbolic window, Symbolic start, int axis) {
  const Symbolic index = x.range(window.extent(axis)) + start;
  return x.with(x.builder->scatter(x.id, index.id, window.id, x.axis(axis)));
}

void add_inner_axis(Layout& layout, const Shape& shape, int count) {
  if (layout.strides.empty()) layout.strides = row_major_strides(shape);
  for (Size& stride : layout.strides) stride = stride * count;
  layout.strides.emplace_back(1);
}

Symbolic typed_like(Symbolic value, Symbolic like) {
  if (!value->literal) return value;
  if (like->domain.is_exact()) return value.cast_like(like);
  const Type type = like->type;
  // Arithmetic refuses a literal that an integer type does not hold, where a cast would clip it.
  if (is_integer(type)) return apply(Primitive::maximum, like, value).with(value.cast_to(type).id);
  return value.cast_to(type);
}

}  // namespace assay
