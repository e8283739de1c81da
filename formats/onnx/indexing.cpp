// ONNX's operators that name elements by an index.
#include "formats/onnx/operators.h"

namespace assay::models {
namespace {

Values gather(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const int64_t axis = x.axis(op.integer("axis", 0));
  const auto known = op.add.constant_wholes(op[1]);
  if (known && known->size() == 1) {
    const Size& index = known->front();
    const Size place = index.constant().value_or(0) < 0 ? index + x.shape[axis] : index;
    if (place.constant().value_or(0) < 0) fail("its index is out of range");
    return {op.add("reshape(slice({}, start={}, stop={}, axis={}), shape={})", x, place, place + 1,
                   axis, x.extents(0, axis) + op[1].shape + x.extents(axis + 1))};
  }
  return {op.add("take({}, {}, axis={})", x, from_the_front(op.add, op[1], x.shape[axis]), axis)};
}

Values gather_elements(OnnxOperation& op) {
  const int64_t axis = op.integer("axis", 0);
  return {op.add("gather({}, {}, axis={})", op[0],
                 from_the_front(op.add, op[1], op[0].extent(axis)), axis)};
}

Values scatter_elements(OnnxOperation& op) {
  const int64_t axis = op.integer("axis", 0);
  return {op.add("{}({}, {}, {}, axis={})",
                 op.word("reduction", {"none", "add"}) == "add" ? "scatter_add" : "scatter", op[0],
                 from_the_front(op.add, op[1], op[0].extent(axis)), op[2], axis)};
}

struct Rows {
  ModelValue table;  ///< With the axes that the coordinates run over as one.
  ModelValue index;
};

/// The last axis of `coordinates` runs over the axes of x that follow those of the batch.
Rows rows_at(Translation& add, const ModelValue& x, const ModelValue& coordinates, int64_t batch) {
  const int64_t last = batch + fixed(coordinates.extent(-1));
  if (batch < 0 || batch >= coordinates.rank() || last > x.rank())
    fail("its indices have more coordinates than the data has axes");
  const Shape shape = coordinates.extents(0, coordinates.rank() - 1);
  ModelValue index = add("broadcast(cast(0, to=i64), shape={})", shape);
  for (int64_t axis = 0; axis < last; ++axis) {
    ModelValue own = axis < batch ? add("iota({}, {})", index, axis)
                                  : add("reshape(slice({}, start={}, stop={}, axis=-1), shape={})",
                                        coordinates, axis - batch, axis - batch + 1, shape);
    // By way of a gather, so that a coordinate out of range is an error and not another row.
    if (axis >= batch)
      own = add("take(arange({}), {})", x.shape[axis], from_the_front(add, own, x.shape[axis]));
    index = add("{} * {} + {}", index, x.shape[axis], own);
  }
  return {
      add("reshape({}, shape={})", x, Shape{element_count(x.extents(0, last))} + x.extents(last)),
      index};
}

Values gather_nd(OnnxOperation& op) {
  const Rows rows = rows_at(op.add, op[0], op[1], op.integer("batch_dims", 0));
  return {op.add("take({}, {})", rows.table, rows.index)};
}

Values scatter_nd(OnnxOperation& op) {
  const Rows rows = rows_at(op.add, op[0], op[1], 0);
  const Shape count = {element_count(rows.index.shape)};
  return {op.add("reshape({}({}, reshape({}, shape={}), reshape({}, shape={})), shape={})",
                 op.word("reduction", {"none", "add"}) == "add" ? "index_add" : "index_copy",
                 rows.table, rows.index, count, op[2], count + rows.table.extents(1), op[0].shape)};
}

Values tensor_scatter(OnnxOperation& op) {
  const int64_t axis = op[0].axis(op.integer("axis", -2));
  ModelValue place = op.add("iota({}, {})", op[1], axis);
  if (op.has(2)) place = op.add("{} + {}", place, along(op.add, op[2], 0, op[1].rank()));
  if (op.word("mode", {"linear", "circular"}) == "circular")
    place = op.add("remainder({}, {})", place, op[0].shape[axis]);
  return {op.add("scatter({}, {}, {}, axis={})", op[0], place, op[1], axis)};
}

Values one_hot(OnnxOperation& op) {
  const std::vector<double> given = op.add.reals(op[1]);
  if (given.size() != 1 || !(given[0] >= 1 && given[0] < 0x1p48)) fail("its depth is not a count");
  const auto depth = static_cast<int64_t>(given[0]);
  const ModelValue index = op.add("unsqueeze(cast({}, to=i64), {})", op[0], op.integer("axis", -1));
  const ModelValue classes =
      along(op.add, op.add("arange({})", depth), index.axis(op.integer("axis", -1)), index.rank());
  return {
      op.add("where(where({0} < 0, {0} + {1}, {0}) == {2}, slice({3}, start=1), "
             "slice({3}, stop=1))",
             index, depth, classes, op[2])};
}

Values reverse_sequence(OnnxOperation& op) {
  const int64_t time = op.integer("time_axis", 0);
  const ModelValue lengths =
      along(op.add, op[1], op[0].axis(op.integer("batch_axis", 1)), op[0].rank());
  return {
      op.add("gather({0}, where(iota({0}, {1}) < {2}, {2} - 1 - iota({0}, {1}), "
             "iota({0}, {1})), axis={1})",
             op[0], time, lengths)};
}

}  // namespace

ModelValue from_the_front(Translation& add, const ModelValue& index, const Size& extent) {
  if (!is_integer(index.type)) fail("its indices are {}", name_of(index.type));
  add.declare_range(index, 0 - extent, extent - 1);
  return add("where({0} < 0, {0} + {1}, {0})", converted(add, index, Type::i64), extent);
}

void add_index_operators(OnnxOperators& table) {
  table.insert({{"Gather", gather},
                {"GatherElements", gather_elements},
                {"GatherND", gather_nd},
                {"Scatter", scatter_elements},
                {"ScatterElements", scatter_elements},
                {"ScatterND", scatter_nd},
                {"TensorScatter", tensor_scatter},
                {"OneHot", one_hot},
                {"ReverseSequence", reverse_sequence}});
}

}  // namespace assay::models
