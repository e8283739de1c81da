// Operators that select whole slices, windows or ranks by index. An index out of range is an error.
#include <set>
#include <utility>

#include "graph/operators/definitions.h"

namespace assay {
namespace {

int axis_of(const OperatorCall& call, Symbolic x) { return x.axis(call.integer("axis")); }

/// A whole number or a dim may stand for a scalar index.
Symbolic index_of(Symbolic given) {
  const Symbolic index = typed_like(given, given.range(1));
  if (!index.is_plain_integer()) fail("an index must be an integer, but is {}", index->type_name());
  return index;
}

Symbolic vector_index(const OperatorCall& call) {
  const Symbolic index = operand(call, "index");
  if (!index.is_plain_integer() || index.rank() != 1) {
    fail("the index must be integers along one axis, but is {}{}", index->type_name(),
         index.shape_text());
  }
  return index;
}

NodeId index_select(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return x.builder->gather(x.id, vector_index(call).id, axis_of(call, x));
}

NodeId index_add(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return x.builder->scatter_add(x.id, vector_index(call).id, call.tensor("source"),
                                axis_of(call, x));
}

NodeId index_copy(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return x.builder->scatter(x.id, vector_index(call).id, call.tensor("source"), axis_of(call, x));
}

NodeId take(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const Symbolic index = index_of(operand(call, "index"));
  const int axis = axis_of(call, x);
  const Symbolic flat = index.reshaped({element_count(index.shape())});
  return x.with(x.builder->gather(x.id, flat.id, axis)).split(axis, index.shape()).id;
}

/// One scalar for each leading axis of x, from a list or from a vector.
std::vector<Symbolic> starts_of(const OperatorCall& call, Symbolic x) {
  std::vector<Symbolic> starts;
  for (const NodeId id : call.tensors("start")) {
    const Symbolic given = index_of(x.with(id));
    const auto count = element_count(given.shape()).constant();
    if (given.rank() > 1 || !count || *count + std::ssize(starts) > x.rank())
      fail("'start' must hold at most one integer for each axis of {}", x.shape_text());
    for (int64_t i = 0; i < *count; ++i)
      starts.push_back(given.reshaped({*count}).sliced(0, i, 1).cast_to(Type::i64));
  }
  return starts;
}

/// The axes that a window's starts belong to.
std::vector<int> window_axes(const OperatorCall& call, Symbolic x, size_t count) {
  std::vector<int> axes;
  for (const int64_t axis : call.integers("axis")) axes.push_back(x.axis(axis));
  while (!call.has("axis") && axes.size() < count) axes.push_back(static_cast<int>(axes.size()));
  if (axes.size() != count) fail("'start' and 'axis' differ in length");
  if (std::set(axes.begin(), axes.end()).size() != count) fail("an axis is named twice");
  return axes;
}

Symbolic window_at(Symbolic x, Symbolic start, const Size& count, int axis) {
  x.builder->require(count, "the window has a negative extent");
  x.builder->require(x.extent(axis) - count, "the window is larger than the tensor");
  return x.with(x.builder->gather(x.id, (x.range(count) + start).id, axis));
}

NodeId dynamic_slice(const OperatorCall& call) {
  Symbolic x = operand(call);
  const std::vector<Symbolic> starts = starts_of(call, x);
  const std::vector<int> axes = window_axes(call, x, starts.size());
  const Shape sizes = call.sizes("size");
  if (sizes.size() != starts.size()) fail("'start' and 'size' differ in length");
  for (size_t i = 0; i < starts.size(); ++i) x = window_at(x, starts[i], sizes[i], axes[i]);
  return x.id;
}

NodeId dynamic_update_slice(const OperatorCall& call) {
  const Symbolic x = operand(call);
  Symbolic update = operand(call, "update");
  if (update.rank() != x.rank())
    fail("the update {} must have as many axes as {}", update.shape_text(), x.shape_text());
  const std::vector<Symbolic> starts = starts_of(call, x);
  const std::vector<int> axes = window_axes(call, x, starts.size());
  // Narrow x one axis at a time, then put each part back into the one that it came from.
  std::vector<Symbolic> parts = {x};
  for (size_t i = 0; i < axes.size(); ++i)
    parts.push_back(window_at(parts.back(), starts[i], update.extent(axes[i]), axes[i]));
  if (parts.back().shape() != update.shape())
    fail("the update {} and {} differ on an axis without a start", update.shape_text(),
         x.shape_text());
  for (size_t i = axes.size(); i-- > 0;) update = overwritten(parts[i], update, starts[i], axes[i]);
  return update.id;
}

NodeId diagonal_of(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return diagonal(x, x.axis(call.integer("axis1")), x.axis(call.integer("axis2")),
                  call.integer("offset"))
      .id;
}

Results sorted(Symbolic x, int axis, bool descending, const Size& count) {
  const Symbolic order = x.with(x.builder->argsort(x.id, axis, descending)).sliced(axis, 0, count);
  return {x.builder->gather(x.id, order.id, axis), order.id};
}

Results sort(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const int axis = axis_of(call, x);
  return sorted(x, axis, call.flag("descending"), x.extent(axis));
}

Results topk(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const int axis = axis_of(call, x);
  const Size count = call.size("k");
  x.builder->require(count, "k is negative");
  x.builder->require(x.extent(axis) - count, "k is more than the axis holds");
  return sorted(x, axis, call.flag("largest"), count);
}

NodeId pisano_period(const OperatorCall& call) {
  const int64_t modulus = call.integer("modulus");
  if (modulus < 2 || modulus > 100'000) fail("the modulus must be from 2 to 100000");
  int64_t period = 1;
  for (int64_t one = 1, next = 1; one != 0 || next != 1; ++period)
    one = std::exchange(next, (one + next) % modulus);
  return call.builder().number(Size(period));
}

}  // namespace

std::vector<Operator> selection_operators() {
  return {
      {"index_select", "x, index, axis=0", index_select,
       "The slices that a vector of integers names."},
      {"index_add", "x, index, source, axis=0", index_add,
       "x, with slice j of `source` added to slice `index[j]`. Duplicates add."},
      {"index_copy", "x, index, source, axis=0", index_copy,
       "As `index_add`, but the slices replace those of x. The last duplicate wins."},
      {"take", "x, index, axis=0", take,
       "`index_select` with an index of any shape, which takes the place of the axis."},
      {"dynamic_slice", "x, start, size, axis?", dynamic_slice,
       "A window whose start is a tensor: a vector or a list of scalars, for the leading axes or "
       "for those in `axis`. A window that leaves x is an error."},
      {"dynamic_update_slice", "x, update, start, axis?", dynamic_update_slice,
       "x, with such a window overwritten."},
      {"diagonal", "x, offset=0, axis1=-2, axis2=-1", diagonal_of,
       "x[i, i + offset], along a new last axis."},
      {"sort", "x, axis=-1, descending=false", sort,
       "The values and their i64 positions. It is stable, and NaN is the greatest."},
      {"topk", "x, k, axis=-1, largest=true", topk,
       "The first k of `sort`'s values and positions."},
      {"pisano_period", "modulus", pisano_period,
       "The period of the Fibonacci numbers modulo a whole number, as a number."},
  };
}

}  // namespace assay
