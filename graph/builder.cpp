#include "graph/builder.h"

#include <algorithm>
#include <numeric>

#include "domains/tensor.h"
#include "graph/dims.h"
#include "support/text.h"

namespace assay {
namespace {

bool is_whole_number(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_written_whole(const Node& literal) {
  return literal.op == Op::size || (literal.op == Op::constant && is_whole_number(literal.text));
}

bool fits(const std::string& whole_number, Type type) {
  if (whole_number.size() > 21) return false;
  WideInt value = 0;
  for (const char digit : whole_number) {
    if (digit != '-') value = value * 10 + (digit - '0');
  }
  if (whole_number.starts_with('-')) value = -value;
  return value >= least_value(type) && value <= greatest_value(type);
}

void check_operand_type(Primitive primitive, Type type) {
  if (is_transcendental(primitive) && !is_float(type)) {
    fail("needs a float, but got {}; cast it first", name_of(type));
  }
  const bool needs_number = primitive == Primitive::sub || primitive == Primitive::div ||
                            primitive == Primitive::neg || primitive == Primitive::sqrt;
  if (needs_number && type == Type::boolean) fail("needs a number, but got bool; cast it first");
}

}  // namespace

Size GraphBuilder::extent(NodeId id, int axis) const {
  return graph[id].shape[static_cast<size_t>(checked_axis(id, axis))];
}

int GraphBuilder::checked_axis(NodeId id, int64_t axis) const {
  if (axis < -rank(id) || axis >= rank(id)) {
    fail("axis {} is out of range for shape {}", axis, graph.text(graph[id].shape));
  }
  return static_cast<int>(axis < 0 ? axis + rank(id) : axis);
}

Size GraphBuilder::add_dim(Dim dim) {
  if (graph.dims.size() == most_dims) fail("more than the limit of {} dims", most_dims);
  if (dim.step < 1) fail("the step must be at least 1");
  if (is_always_negative(graph, dim.low)) fail("a dim cannot be negative");
  if (is_always_negative(graph, dim.high - dim.low)) {
    fail("the range {}..{} is empty", graph.text(dim.low), graph.text(dim.high));
  }
  dim.place = place;
  graph.dims.push_back(dim);
  return graph.size_of_dim(graph.dims.size() - 1);
}

void GraphBuilder::check_shape(const Shape& shape) {
  if (shape.size() > most_axes) {
    fail("{} axes are more than the limit of {}", shape.size(), most_axes);
  }
  for (const Size& size : shape) {
    require(size, fmt::format("the shape {} has a negative extent", graph.text(shape)));
  }
}

NodeId GraphBuilder::add_input(Input input, Type type, const Shape& shape) {
  check_shape(shape);
  if (input.layout.strides.empty()) input.layout.strides = row_major_strides(shape);
  input.node = add({.type = type, .shape = shape, .axis = static_cast<int>(graph.inputs.size())});
  input.place = place;
  graph.nodes.back().name = input.name;
  graph.inputs.push_back(input);
  return input.node;
}

void GraphBuilder::add_output(Output output) {
  const Shape shape = graph[output.node].shape;
  for (const Output& earlier : graph.outputs) {
    if (earlier.name == output.name) fail("'{}' is already an output", output.name);
    if (output.into && earlier.into == output.into) {
      fail("'{}' already overwrites '{}'", earlier.name, graph.inputs[*output.into].name);
    }
  }
  if (output.into) {
    const Input& input = graph.inputs[*output.into];
    const Node& held = graph[input.node];
    if (held.type != output.type || held.shape != shape) {
      fail("'{}' is {}{}, so it cannot overwrite '{}', which is {}{}", output.name,
           name_of(output.type), graph.text(shape), input.name, name_of(held.type),
           graph.text(held.shape));
    }
    if (!output.layout.strides.empty() && output.layout.strides != input.layout.strides) {
      fail("an output that overwrites '{}' has its strides", input.name);
    }
    output.layout = input.layout;
  }
  if (output.layout.strides.empty()) output.layout.strides = row_major_strides(shape);
  output.place = place;
  graph.outputs.push_back(output);
}

void GraphBuilder::require(const Size& slack, const std::string& message) {
  if (is_never_negative(graph, slack)) return;
  if (is_always_negative(graph, slack)) throw Error(message);
  graph.requirements.push_back({slack, origin.empty() ? message : origin + ": " + message, place});
}

Size GraphBuilder::least(const Size& left, const Size& right) const {
  if (is_never_negative(graph, right - left)) return left;
  return is_never_negative(graph, left - right) ? right : min(left, right);
}

Size GraphBuilder::greatest(const Size& left, const Size& right) const {
  if (is_never_negative(graph, right - left)) return right;
  return is_never_negative(graph, left - right) ? left : max(left, right);
}

NodeId GraphBuilder::add(Node node) {
  const std::string key =
      fmt::format("{} {} {}", node.signature(), node.body,
                  join(node.operands, ",", [](NodeId id) { return std::to_string(id); }));
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (graph.nodes.size() == most_nodes) fail("more than the limit of {} nodes", most_nodes);
  node.place = place;
  node.origin = origin;
  graph.nodes.push_back(std::move(node));
  return known_[key] = static_cast<NodeId>(graph.nodes.size()) - 1;
}

Node GraphBuilder::derived(Op op, NodeId value) const {
  return {.op = op, .type = graph[value].type, .shape = graph[value].shape, .operands = {value}};
}

NodeId GraphBuilder::number(const std::string& text) {
  return add({.op = Op::constant, .text = text, .literal = true});
}

NodeId GraphBuilder::number(const Size& size) {
  if (const auto value = size.constant()) return number(std::to_string(*value));
  return add({.op = Op::size, .size = size, .literal = true});
}

NodeId GraphBuilder::iota(const Shape& shape, int axis) {
  return add({.op = Op::iota, .type = Type::i64, .shape = shape, .axis = axis});
}

NodeId GraphBuilder::integer_literal(NodeId literal, Type type) {
  Node node = graph[literal];
  if (!is_written_whole(node)) {
    fail("a literal that is not written as a whole number cannot meet {}; cast the tensor first",
         name_of(type));
  }
  if (node.op == Op::size) {
    const std::string message =
        fmt::format("{} does not fit in {}", graph.text(node.size), name_of(type));
    if (!is_signed_integer(type)) require(node.size, message);
    if (byte_size(type) < 8) {
      require(static_cast<int64_t>(greatest_value(type)) - node.size, message);
      require(node.size - static_cast<int64_t>(least_value(type)), message);
    }
  } else if (!fits(node.text, type)) {
    fail("{} does not fit in {}", printable(node.text), name_of(type));
  }
  return add({.op = node.op, .type = type, .size = node.size, .text = node.text});
}

Type GraphBuilder::unify(std::vector<NodeId>& operands) {
  std::optional<Type> common;
  bool any_literal = false;
  bool all_whole = true;
  for (const NodeId id : operands) {
    const Node& node = graph[id];
    if (node.literal) {
      any_literal = true;
      all_whole = all_whole && is_written_whole(node);
      continue;
    }
    const Type before = common.value_or(node.type);
    common = promoted(before, node.type);
    if (!common) fail("no type holds both {} and {}", name_of(before), name_of(node.type));
  }
  Type type = common.value_or(Type::f32);
  if (type == Type::boolean && any_literal) type = all_whole ? Type::i64 : Type::f32;
  for (NodeId& id : operands) {
    if (is_float(type) && !is_float(graph[id].type)) {
      Node real = derived(Op::elementwise, id);
      real.type = type;
      real.primitive = Primitive::promote;
      id = add(real);
    } else if (!is_float(type)) {
      id = graph[id].literal ? integer_literal(id, type) : cast(id, type);
    }
  }
  return type;
}

Shape GraphBuilder::broadcast_shape(const Shape& left, const Shape& right) const {
  Shape shape = left.size() >= right.size() ? left : right;
  const Shape& shorter = left.size() >= right.size() ? right : left;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Size& size = shape[shape.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) {
      fail("shapes {} and {} do not broadcast: {} is not {}", graph.text(left), graph.text(right),
           graph.text(shorter[i]), graph.text(size));
    }
  }
  return shape;
}

NodeId GraphBuilder::apply(Primitive primitive, std::vector<NodeId> operands) {
  if (primitive == Primitive::mul && operands[0] == operands[1]) {
    return apply(Primitive::square, {operands[0]});
  }
  Node node{.op = Op::elementwise, .primitive = primitive};
  if (primitive == Primitive::where) {
    if (graph[operands[0]].type != Type::boolean) {
      fail("the condition must be bool, but is {}", name_of(graph[operands[0]].type));
    }
    node.operands = {operands[0]};
    operands.erase(operands.begin());
  }
  const bool all_literal =
      std::all_of(operands.begin(), operands.end(), [&](NodeId id) { return graph[id].literal; });
  node.literal = all_literal && primitive != Primitive::where && !is_comparison(primitive);
  const Type type = unify(operands);
  check_operand_type(primitive, type);
  node.type = is_comparison(primitive) ? Type::boolean : type;
  node.operands.insert(node.operands.end(), operands.begin(), operands.end());
  for (const NodeId id : node.operands) node.shape = broadcast_shape(node.shape, graph[id].shape);
  for (NodeId& id : node.operands) id = broadcast(id, node.shape);
  return add(node);
}

NodeId GraphBuilder::cast(NodeId value, Type type) {
  const Node& from = graph[value];
  // A computed float is a real number, which a cast rounds even if the type stays.
  if (from.type == type && (!is_float(type) || from.op == Op::input || from.op == Op::cast)) {
    return value;
  }
  if (from.literal && is_integer(type) && from.op == Op::constant && is_written_whole(from) &&
      fits(from.text, type)) {
    return integer_literal(value, type);
  }
  Node node = derived(Op::cast, value);
  node.type = type;
  return add(node);
}

NodeId GraphBuilder::reduce(Reduction reduction, NodeId value, int axis) {
  Node node = derived(Op::reduce, value);
  node.reduction = reduction;
  node.axis = axis;
  node.shape[static_cast<size_t>(axis)] = 1;
  if (reduction == Reduction::argmax) node.type = Type::i64;
  return add(node);
}

NodeId GraphBuilder::scan(NodeId value, int axis) {
  Node node = derived(Op::scan, value);
  node.axis = axis;
  return add(node);
}

NodeId GraphBuilder::contract(NodeId left, NodeId right, bool causal) {
  Node node{.op = Op::contract, .operands = {left, right}, .causal = causal};
  node.type = unify(node.operands);
  if (node.type == Type::boolean) fail("needs numbers, but got bool; cast them first");
  const auto batch_of = [&](NodeId id) {
    return Shape(graph[id].shape.begin(), graph[id].shape.end() - 2);
  };
  const Shape batch = broadcast_shape(batch_of(left), batch_of(right));
  const auto batched = [&](const Size& rows, const Size& columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  for (NodeId& id : node.operands) id = broadcast(id, batched(extent(id, -2), extent(id, -1)));
  node.shape = batched(extent(left, -2), extent(right, -1));
  return add(node);
}

NodeId GraphBuilder::transpose(NodeId value, const std::vector<int>& permutation) {
  std::vector<int> identity(static_cast<size_t>(rank(value)));
  std::iota(identity.begin(), identity.end(), 0);
  if (!std::is_permutation(permutation.begin(), permutation.end(), identity.begin(),
                           identity.end())) {
    fail("perm must name each axis of {} once", graph.text(graph[value].shape));
  }
  if (permutation == identity) return value;
  Node node = derived(Op::transpose, value);
  node.permutation = permutation;
  for (size_t i = 0; i < permutation.size(); ++i) node.shape[i] = extent(value, permutation[i]);
  return add(node);
}

NodeId GraphBuilder::reshape(NodeId value, const Shape& shape) {
  const Shape before = graph[value].shape;
  if (shape == before) return value;
  check_shape(shape);
  const Size gained = element_count(shape) - element_count(before);
  const std::string message = fmt::format("{} and {} have different numbers of elements",
                                          graph.text(before), graph.text(shape));
  if (gained != 0 && graph.plain(gained).is_polynomial()) throw Error(message);
  require(gained, message);
  require(0 - gained, message);
  Node node = derived(Op::reshape, value);
  node.shape = shape;
  return add(node);
}

NodeId GraphBuilder::broadcast(NodeId value, const Shape& shape) {
  Shape padded = graph[value].shape;
  ensure(broadcast_shape(padded, shape) == shape, "a broadcast only adds and repeats axes");
  padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  value = reshape(value, padded);
  if (padded == shape) return value;
  Node node = derived(Op::broadcast, value);
  node.shape = shape;
  return add(node);
}

NodeId GraphBuilder::slice(NodeId value, int axis, const Size& start, const Size& count,
                           int64_t step) {
  if (start == 0 && step == 1 && count == extent(value, axis)) return value;
  Node node = derived(Op::slice, value);
  node.axis = axis;
  node.size = start;
  node.step = step;
  node.shape[static_cast<size_t>(axis)] = count;
  return add(node);
}

NodeId GraphBuilder::concat(std::vector<NodeId> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  // The proof that the parts do not overlap is quadratic in their number.
  if (constexpr size_t most_parts = 32; parts.size() > most_parts) {
    const auto middle = parts.begin() + static_cast<ptrdiff_t>(parts.size() / 2);
    return concat({concat({parts.begin(), middle}, axis), concat({middle, parts.end()}, axis)},
                  axis);
  }
  const auto joined = static_cast<size_t>(axis);
  Node node{.op = Op::concat, .type = unify(parts), .shape = graph[parts[0]].shape, .axis = axis};
  node.shape[joined] = 0;
  for (const NodeId part : parts) {
    Shape shape = graph[part].shape;
    if (shape.size() == node.shape.size()) shape[joined] = node.shape[joined];
    if (shape != node.shape) {
      fail("shapes {} and {} differ outside axis {}", graph.text(graph[parts[0]].shape),
           graph.text(graph[part].shape), axis);
    }
    node.shape[joined] = node.shape[joined] + extent(part, axis);
  }
  node.operands = parts;
  return add(node);
}

void GraphBuilder::check_index(NodeId index) const {
  if (!is_integer(graph[index].type) || rank(index) != 1) {
    fail("the index must be integers along one axis, but is {}{}", name_of(graph[index].type),
         graph.text(graph[index].shape));
  }
}

NodeId GraphBuilder::gather(NodeId value, NodeId index, int axis) {
  check_index(index);
  Node node = derived(Op::gather, value);
  node.operands.push_back(index);
  node.axis = axis;
  node.shape[static_cast<size_t>(axis)] = extent(index, 0);
  return add(node);
}

NodeId GraphBuilder::scatter_add(NodeId value, NodeId index, NodeId source, int axis) {
  check_index(index);
  Shape expected = graph[value].shape;
  expected[static_cast<size_t>(axis)] = extent(index, 0);
  if (graph[source].shape != expected) {
    fail("the source must have shape {}, but has {}", graph.text(expected),
         graph.text(graph[source].shape));
  }
  std::vector<NodeId> addends = {value, source};
  const Type type = unify(addends);
  if (type == Type::boolean) fail("needs numbers, but got bool; cast them first");
  return add({.op = Op::scatter_add,
              .type = type,
              .shape = graph[value].shape,
              .operands = {addends[0], index, addends[1]},
              .axis = axis});
}

NodeId GraphBuilder::call(const std::string& name, std::vector<NodeId> operands, NodeId body,
                          int axis, bool causal) {
  Node node = derived(Op::call, body);
  node.operands = std::move(operands);
  node.text = name;
  node.body = body;
  node.axis = axis;
  node.causal = causal;
  return add(node);
}

}  // namespace assay
