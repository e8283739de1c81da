// ONNX's operators that name elements by an index, and Resize, whose indices are constants.
#include <algorithm>
#include <cmath>

#include "formats/models/onnx_operators.h"

namespace assay::models {
namespace {

Values gather(Operation& op) {
  const Value& x = op[0];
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

Values gather_elements(Operation& op) {
  const int64_t axis = op.integer("axis", 0);
  return {op.add("gather({}, {}, axis={})", op[0],
                 from_the_front(op.add, op[1], op[0].extent(axis)), axis)};
}

Values scatter_elements(Operation& op) {
  const int64_t axis = op.integer("axis", 0);
  return {op.add("{}({}, {}, {}, axis={})",
                 op.word("reduction", {"none", "add"}) == "add" ? "scatter_add" : "scatter", op[0],
                 from_the_front(op.add, op[1], op[0].extent(axis)), op[2], axis)};
}

struct Rows {
  Value table;  ///< With the axes that the coordinates run over as one.
  Value index;
};

/// The last axis of `coordinates` runs over the axes of x that follow those of the batch.
Rows rows_at(Translation& add, const Value& x, const Value& coordinates, int64_t batch) {
  const int64_t last = batch + fixed(coordinates.extent(-1));
  if (batch < 0 || batch >= coordinates.rank() || last > x.rank())
    fail("its indices have more coordinates than the data has axes");
  const Shape shape = coordinates.extents(0, coordinates.rank() - 1);
  Value index = add("broadcast(cast(0, to=i64), shape={})", shape);
  for (int64_t axis = 0; axis < last; ++axis) {
    Value own = axis < batch ? add("iota({}, {})", index, axis)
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

Values gather_nd(Operation& op) {
  const Rows rows = rows_at(op.add, op[0], op[1], op.integer("batch_dims", 0));
  return {op.add("take({}, {})", rows.table, rows.index)};
}

Values scatter_nd(Operation& op) {
  const Rows rows = rows_at(op.add, op[0], op[1], 0);
  const Shape count = {element_count(rows.index.shape)};
  return {op.add("reshape({}({}, reshape({}, shape={}), reshape({}, shape={})), shape={})",
                 op.word("reduction", {"none", "add"}) == "add" ? "index_add" : "index_copy",
                 rows.table, rows.index, count, op[2], count + rows.table.extents(1), op[0].shape)};
}

Values tensor_scatter(Operation& op) {
  const int64_t axis = op[0].axis(op.integer("axis", -2));
  Value place = op.add("iota({}, {})", op[1], axis);
  if (op.has(2)) place = op.add("{} + {}", place, along(op.add, op[2], 0, op[1].rank()));
  if (op.word("mode", {"linear", "circular"}) == "circular")
    place = op.add("remainder({}, {})", place, op[0].shape[axis]);
  return {op.add("scatter({}, {}, {}, axis={})", op[0], place, op[1], axis)};
}

Values one_hot(Operation& op) {
  const std::vector<double> given = op.add.reals(op[1]);
  if (given.size() != 1 || !(given[0] >= 1 && given[0] < 0x1p48)) fail("its depth is not a count");
  const auto depth = static_cast<int64_t>(given[0]);
  const Value index = op.add("unsqueeze(cast({}, to=i64), {})", op[0], op.integer("axis", -1));
  const Value classes =
      along(op.add, op.add("arange({})", depth), index.axis(op.integer("axis", -1)), index.rank());
  return {
      op.add("where(where({0} < 0, {0} + {1}, {0}) == {2}, slice({3}, start=1), "
             "slice({3}, stop=1))",
             index, depth, classes, op[2])};
}

Values reverse_sequence(Operation& op) {
  const int64_t time = op.integer("time_axis", 0);
  const Value lengths = along(op.add, op[1], op[0].axis(op.integer("batch_axis", 1)), op[0].rank());
  return {
      op.add("gather({0}, where(iota({0}, {1}) < {2}, {2} - 1 - iota({0}, {1}), "
             "iota({0}, {1})), axis={1})",
             op[0], time, lengths)};
}

/// How one axis is resized.
struct Sampling {
  std::string mode;
  std::string transformation;
  std::string rounding;
  double cubic = 0;
  bool antialias = false;
  bool excludes_outside = false;

  /// Where in the input an element of the output lies.
  [[nodiscard]] double source(double place, double from, double to, double scale) const {
    const double exact = scale * from;
    if (transformation == "asymmetric") return place / scale;
    if (transformation == "align_corners") return to == 1 ? 0 : place * (from - 1) / (to - 1);
    if (transformation == "pytorch_half_pixel" && to == 1) return 0;
    const double shift = transformation == "half_pixel_symmetric" ? from / 2 * (1 - to / exact) : 0;
    return shift + (place + 0.5) / scale - 0.5;
  }

  [[nodiscard]] double nearest(double place) const {
    return rounding == "floor"               ? std::floor(place)
           : rounding == "ceil"              ? std::ceil(place)
           : rounding == "round_prefer_ceil" ? std::floor(place + 0.5)
                                             : std::ceil(place - 0.5);
  }

  [[nodiscard]] double weight(double distance) const {
    if (mode == "linear") return std::max(1 - distance, 0.0);
    if (distance <= 1) return ((cubic + 2) * distance - (cubic + 3)) * distance * distance + 1;
    return distance < 2 ? cubic * (((distance - 5) * distance + 8) * distance - 4) : 0;
  }
};

Value resized(Translation& add, const Value& x, int64_t axis, int64_t to, double scale,
              const Sampling& how) {
  constexpr double most_taps = 1 << 24;
  const auto from = static_cast<double>(fixed(x.shape[axis]));
  const bool picks = how.mode == "nearest";
  const double squeeze = how.antialias ? std::min(scale, 1.0) : 1;
  const double reach = std::ceil((how.mode == "cubic" ? 2 : 1) / squeeze);
  if (!(from > 0 && to > 0 && scale > 0 && reach * static_cast<double>(to) < most_taps))
    beyond("it resizes an axis of {} to {}", from, to);
  const int64_t taps = picks ? 1 : 2 * static_cast<int64_t>(reach);
  const Tensor indices = allocate(Type::i64, {to, taps});
  const Tensor weights = allocate(Type::f64, {to, taps});
  for (int64_t row = 0; row < to; ++row) {
    const double place = how.source(static_cast<double>(row), from, static_cast<double>(to), scale);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double index =
          picks ? how.nearest(place) : std::floor(place) + 1 - reach + static_cast<double>(tap);
      const double inside = std::clamp(index, 0.0, from - 1);
      const double weight = how.excludes_outside && index != inside
                                ? 0
                                : how.weight(std::abs(index - place) * squeeze);
      indices.write(row * taps + tap, static_cast<int64_t>(inside));
      weights.write(row * taps + tap, weight);
      total += weight;
    }
    for (int64_t at = row * taps; at < (row + 1) * taps; ++at)
      weights.write(at, weights.read<double>(at) / total);
  }
  const Value taken = add("take({}, {}, axis={})", x, add.constant(indices), axis);
  if (picks) return add("squeeze({}, axis={})", taken, axis + 1);
  if (!is_float(x.type)) beyond("it interpolates {}", name_of(x.type));
  const Tensor narrow = allocate(Type::f32, weights.shape);
  for (int64_t at = 0; at < to * taps; ++at)
    narrow.write(at, static_cast<float>(weights.read<double>(at)));
  const Value sum = add("sum({} * reshape({}, shape={}), axis={})", taken,
                        add.constant(x.type == Type::f64 ? weights : narrow),
                        weights.shape + Extents(x.rank() - axis - 1, 1), axis + 1);
  return converted(add, sum, x.type);
}

Values resize(Operation& op) {
  const bool is_old = op.opset < 11;
  op.attribute("extrapolation_value");  // It is for a transformation that is left out.
  const Sampling how{op.word("mode", {"nearest", "linear", "cubic"}),
                     is_old ? "asymmetric"
                            : op.word("coordinate_transformation_mode",
                                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                       "align_corners", "asymmetric"}),
                     is_old ? "floor"
                            : op.word("nearest_mode",
                                      {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
                     op.real("cubic_coeff_a", -0.75F),
                     op.flag("antialias"),
                     op.flag("exclude_outside")};
  const std::string policy =
      op.word("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Value x = op[0];
  const Extents axes = op.axes(4, "axes", x.rank()).value_or(counting(0, x.rank()));
  const Shape wanted = op.sizes(3).value_or(Shape());
  std::vector<double> scales = op.has(3) ? std::vector<double>() : op.add.reals(op[is_old ? 1 : 2]);
  if (wanted.size() + scales.size() != axes.size())
    fail("it needs a scale or a size for each axis");
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Size& from = x.shape[axes[i]];
    scales.push_back(wanted[i] == from ? 1
                                       : static_cast<double>(fixed(wanted[i])) /
                                             static_cast<double>(fixed(from)));
  }
  if (policy != "stretch" && !wanted.empty())
    std::ranges::fill(scales,
                      policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  for (size_t i = 0; i < axes.size(); ++i) {
    if (scales[i] == 1) continue;
    const double exact = scales[i] * static_cast<double>(fixed(x.shape[axes[i]]));
    if (!(exact >= 0 && exact < 0x1p48)) fail("it cannot scale an axis by {}", scales[i]);
    const auto to = static_cast<int64_t>(wanted.empty() ? exact : std::round(exact));
    x = resized(op.add, x, axes[i], to, scales[i], how);
  }
  return {x};
}

}  // namespace

Value from_the_front(Translation& add, const Value& index, const Size& extent) {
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
                {"ReverseSequence", reverse_sequence},
                {"Resize", resize},
                {"Upsample", resize}});
}

}  // namespace assay::models
