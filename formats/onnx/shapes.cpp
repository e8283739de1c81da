// ONNX's operators that make tensors from shapes, or move elements by shapes alone.
#include <cmath>

#include "formats/onnx/operators.h"
#include "support/text.h"

namespace assay::models {
namespace {

/// Models write "to the end" as the greatest integer, on which arithmetic would overflow.
constexpr int64_t far = int64_t{1} << 48;

template <class Element, class Source>
Tensor tensor_of(Type type, const std::vector<Source>& values, bool is_list) {
  Tensor tensor = allocate(type, is_list ? Extents{std::ssize(values)} : Extents{});
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.write(i, static_cast<Element>(values[i]));
  return tensor;
}

Values constant(OnnxOperation& op) {
  for (const std::string name :
       {"value_int", "value_ints", "value_float", "value_floats", "value"}) {
    const OnnxAttribute* held = op.attribute(name);
    if (held == nullptr) continue;
    const bool is_list = name.ends_with('s');
    if (held->tensor) return {op.add.constant(op.file.tensor(held->tensor))};
    if (name.starts_with("value_int") && (is_list || held->integers.size() == 1))
      return {op.add.constant(tensor_of<int64_t>(Type::i64, held->integers, is_list))};
    if (name.starts_with("value_float") && (is_list || held->reals.size() == 1))
      return {op.add.constant(tensor_of<float>(Type::f32, held->reals, is_list))};
  }
  beyond("its value is not a dense tensor of numbers");
}

Values constant_of_shape(OnnxOperation& op) {
  const OnnxAttribute* held = op.attribute("value");
  const ModelValue only = held != nullptr && held->tensor
                              ? op.add.constant(op.file.tensor(held->tensor))
                              : op.add.scalar(0.0, Type::f32);
  return {op.add("broadcast(reshape({}, shape=[]), shape={})", only, op.add.wholes(op[0]))};
}

Values shape_of(OnnxOperation& op) {
  const int64_t rank = op[0].rank();
  const auto end = [&](const char* name, int64_t fallback) {
    const int64_t given = op.integer(name, fallback);
    return given < 0 ? given + rank : given;
  };
  return {op.add.vector(op[0].extents(end("start", 0), end("end", rank)))};
}

Values range(OnnxOperation& op) {
  op.attribute("stash_type");
  if (!is_float(op[0].type)) {
    const ModelValue steps =
        op.add("arange({}, {}, {})", op.size(0), op.size(1), fixed(op.size(2)));
    return {converted(op.add, steps, op[0].type)};
  }
  const auto number = [&](size_t input) {
    const std::vector<double> all = op.add.reals(op[input]);
    if (all.size() != 1) fail("its input number {} must be a scalar", input);
    return all[0];
  };
  const double count = std::ceil((number(1) - number(0)) / number(2));
  if (!(std::abs(count) < far)) fail("it has no finite length");
  return {op.add("{} + cast(arange({}), to={}) * {}", number(0), count, op[0].type, number(2))};
}

Values reshape(OnnxOperation& op) {
  Shape shape = op.sizes(1, "shape").value_or(Shape());
  const bool copies_at_zero = !op.flag("allowzero");
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && copies_at_zero) shape[axis] = op[0].extent(axis);
  }
  return {op.add("reshape({}, shape={})", op[0], shape)};
}

Values flatten(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const int64_t given = op.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  return {op.add("reshape({}, shape=[{}, {}])", x, element_count(x.extents(0, axis)),
                 element_count(x.extents(axis)))};
}

Values squeeze(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const auto axes = op.axes(1, "axes", x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axes ? !contains(*axes, axis) : fixed(x.shape[axis]) != 1) shape.push_back(x.shape[axis]);
  }
  return {op.add("reshape({}, shape={})", x, shape)};
}

Values unsqueeze(OnnxOperation& op) {
  Shape shape = op[0].shape;
  const int64_t rank = op[0].rank() + std::ssize(op.sizes(1, "axes").value_or(Shape()));
  Extents axes = op.axes(1, "axes", rank).value_or(Extents());
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {op.add("reshape({}, shape={})", op[0], shape)};
}

Values transpose(OnnxOperation& op) {
  Extents order = counting(0, op[0].rank());
  std::ranges::reverse(order);
  if (op.attribute("perm") != nullptr) order = op.integers("perm");
  return {op.add("transpose({}, perm={})", op[0], order)};
}

Values expand(OnnxOperation& op) {
  const ModelValue& x = op[0];
  Shape shape = op.add.wholes(op[1]);
  if (std::ssize(shape) < x.rank()) shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (int64_t back = 1; back <= x.rank(); ++back) {
    if (Size& size = shape[shape.size() - back]; size == 1) size = x.extent(-back);
  }
  return {op.add("broadcast({}, shape={})", x, shape)};
}

Values tile(OnnxOperation& op) {
  ModelValue x = op[0];
  const Shape repeats = op.add.wholes(op[1]);
  if (std::ssize(repeats) != x.rank()) fail("it needs one count for each axis");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Shape front = x.extents(0, axis);
    x = op.add("reshape(broadcast(unsqueeze({}, {}), shape={}), shape={})", x, axis,
               front + Shape{repeats[axis]} + x.extents(axis),
               front + Shape{repeats[axis] * x.shape[axis]} + x.extents(axis + 1));
  }
  return {x};
}

Values slice(OnnxOperation& op) {
  ModelValue x = op[0];
  const Shape starts = op.sizes(1, "starts").value_or(Shape());
  const Shape ends = op.sizes(2, "ends").value_or(Shape());
  const Extents axes = op.axes(3, "axes", x.rank()).value_or(counting(0, std::ssize(starts)));
  const Shape steps = op.sizes(4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    fail("its starts, ends, axes and steps differ in length");
  const auto near = [](const Size& end) -> Size {
    const auto value = end.constant();
    return value ? std::clamp(*value, -far, far) : end;
  };
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t step = fixed(near(steps[i]));
    Size start = near(starts[i]);
    // Backwards from before the front, ONNX still takes the first element.
    if (step < 0 && start.constant().value_or(0) < -x.extent(axes[i]).constant().value_or(far))
      start = 0;
    x = op.add("slice({}, start={}, stop={}, step={}, axis={})", x, start, near(ends[i]), step,
               axes[i]);
  }
  return {x};
}

Values split(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const int64_t axis = x.axis(op.integer("axis", 0));
  const auto count = static_cast<int64_t>(op.output_count());
  if (count == 0 || op.integer("num_outputs", count) != count)
    fail("'num_outputs' is not its number of outputs");
  const Size even = x.shape[axis] == floor_div(x.shape[axis], count) * count
                        ? floor_div(x.shape[axis], count)
                        : ceil_div(x.shape[axis], count);
  const auto given = op.sizes(1, "split");
  Values parts;
  Size start = 0;
  for (const Size& length : given.value_or(Shape(count, even))) {
    parts.push_back(
        op.add("slice({}, start={}, stop={}, axis={})", x, start, start + length, axis));
    start = start + length;
  }
  if (given && start != x.shape[axis]) fail("the parts do not add up to the axis");
  return parts;
}

Values pad(OnnxOperation& op) {
  ModelValue x = op[0];
  const std::string mode = op.word("mode", {"constant", "edge", "reflect", "wrap"});
  const Shape amounts = op.sizes(1, "pads").value_or(Shape());
  const Extents axes = op.axes(3, "", x.rank()).value_or(counting(0, x.rank()));
  if (amounts.size() != 2 * axes.size()) fail("it needs two amounts for each axis");
  const std::string filler = op.has(2) ? op.add("reshape({}, shape=[])", op[2]).name
                                       : Translation::spelled(op.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size& before = amounts[i];
    const Size& after = amounts[i + axes.size()];
    if (mode == "constant") {
      x = padded(op.add, x, axes[i], before, after, filler);
    } else if (before != 0 || after != 0) {
      if (before.constant().value_or(0) < 0 || after.constant().value_or(0) < 0)
        beyond("it removes elements in the mode '{}'", mode);
      const Size last = x.shape[axes[i]] - 1;
      const ModelValue place = op.add("arange({}, {})", 0 - before, last + 1 + after);
      const char* pattern = mode == "edge" || last == 0 ? "clamp({0}, 0, {1})"
                            : mode == "wrap"            ? "remainder({0}, {1} + 1)"
                                             : "{1} - abs(remainder({0}, 2 * {1}) - {1})";
      x = op.add("take({}, {}, axis={})", x, op.add(pattern, place, last), axes[i]);
    }
  }
  return {x};
}

Values center_crop_pad(OnnxOperation& op) {
  ModelValue x = op[0];
  const Shape wanted = op.add.wholes(op[1]);
  const Extents axes = op.axes(2, "axes", x.rank()).value_or(counting(0, x.rank()));
  if (wanted.size() != axes.size()) fail("it needs one extent for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t gained = fixed(wanted[i] - x.shape[axes[i]]);
    x = padded(op.add, x, axes[i], gained / 2, gained - gained / 2);
  }
  return {x};
}

Values move_blocks(OnnxOperation& op, bool to_space) {
  const ModelValue& x = op[0];
  const Size block = op.integer("blocksize");
  const bool depth_first = op.word("mode", {"DCR", "CRD"}) == "DCR";
  const Size channels = to_space ? floor_div(x.extent(1), block * block) : x.extent(1);
  const Size rows = to_space ? x.extent(2) : floor_div(x.extent(2), block);
  const Size columns = to_space ? x.extent(3) : floor_div(x.extent(3), block);
  const char* pattern = "reshape(transpose(reshape({}, shape={}), perm={}), shape={})";
  if (to_space) {
    const Shape depth = depth_first ? Shape{block, block, channels} : Shape{channels, block, block};
    return {op.add(pattern, x, x.extents(0, 1) + depth + Shape{rows, columns},
                   depth_first ? Extents{0, 3, 4, 1, 5, 2} : Extents{0, 1, 4, 2, 5, 3},
                   Shape{x.extent(0), channels, rows * block, columns * block})};
  }
  return {op.add(pattern, x, Shape{x.extent(0), channels, rows, block, columns, block},
                 depth_first ? Extents{0, 3, 5, 1, 2, 4} : Extents{0, 1, 3, 5, 2, 4},
                 Shape{x.extent(0), channels * block * block, rows, columns})};
}

Values triangle(OnnxOperation& op) {
  const std::string diagonal = op.has(1) ? op.add("reshape({}, shape=[])", op[1]).name : "0";
  return {op.add("where(iota({0}, -1) - iota({0}, -2) {1} {2}, {0}, full_like({0}, 0))", op[0],
                 op.flag("upper", true) ? ">=" : "<=", diagonal)};
}

Values eye_like(OnnxOperation& op) {
  const int64_t declared = op.integer("dtype", 0);
  return {op.add("cast(iota({0}, 1) - iota({0}, 0) == {1}, to={2})", op[0], op.integer("k", 0),
                 declared != 0 ? onnx_type(declared) : op[0].type)};
}

/// a - b cos t + c cos 2t.
Values window(OnnxOperation& op, double a, double b, double c) {
  const Size count = op.size(0);
  const ModelValue angle = op.add("2 * pi * cast(arange({}), to=f32) / {}", count,
                                  op.flag("periodic", true) ? count : count - 1);
  return {converted(op.add, op.add("{1} - {2} * cos({0}) + {3} * cos(2 * {0})", angle, a, b, c),
                    onnx_type(op.integer("output_datatype", 1)))};
}

}  // namespace

ModelValue along(Translation& add, const ModelValue& vector, int64_t axis, int64_t rank) {
  return add("reshape({}, shape={})", vector,
             Shape{element_count(vector.shape)} + Shape(std::max<int64_t>(rank - axis - 1, 0), 1));
}

void add_shape_operators(OnnxOperators& table) {
  table.insert({{"Constant", constant},
                {"ConstantOfShape", constant_of_shape},
                {"Shape", shape_of},
                {"Range", range},
                {"Reshape", reshape},
                {"Flatten", flatten},
                {"Squeeze", squeeze},
                {"Unsqueeze", unsqueeze},
                {"Transpose", transpose},
                {"Expand", expand},
                {"Tile", tile},
                {"Slice", slice},
                {"Split", split},
                {"Pad", pad},
                {"CenterCropPad", center_crop_pad},
                {"Trilu", triangle},
                {"EyeLike", eye_like}});
  table["Size"] = [](OnnxOperation& op) {
    return Values{op.add.scalar(element_count(op[0].shape), Type::i64)};
  };
  table["Concat"] = [](OnnxOperation& op) {
    return Values{op.add("concat({}, axis={})", op.inputs(), op.integer("axis"))};
  };
  table["DepthToSpace"] = [](OnnxOperation& op) { return move_blocks(op, true); };
  table["SpaceToDepth"] = [](OnnxOperation& op) { return move_blocks(op, false); };
  table["HannWindow"] = [](OnnxOperation& op) { return window(op, 0.5, 0.5, 0); };
  table["BlackmanWindow"] = [](OnnxOperation& op) { return window(op, 0.42, 0.5, 0.08); };
  table["HammingWindow"] = [](OnnxOperation& op) {
    return op.opset < 29 ? window(op, 25.0 / 46, 21.0 / 46, 0)
                         : window(op, op.real("alpha", 0.54F), op.real("beta", 0.46F), 0);
  };
}

}  // namespace assay::models
