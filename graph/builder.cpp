#include "graph/builder.h"

#include <algorithm>
#include <numeric>

#include "domains/algebra/value_table.h"
#include "domains/tensor/tensor.h"
#include "graph/dims.h"
#include "graph/literals.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

bool is_whole_number(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_written_whole(const Node& literal) {
  return literal.op == Op::size ||
         (literal.op == Op::constant && is_whole_number(literal.constant()));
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

OperatorFamily family_of(std::string_view operator_name) {
  return operator_name == "max"                 ? OperatorFamily::max
         : operator_name == "softmax"           ? OperatorFamily::softmax
         : operator_name == "attention"         ? OperatorFamily::attention
         : operator_name.ends_with("attention") ? OperatorFamily::attention_variant
                                                : OperatorFamily::other;
}

void check_operand_type(Primitive primitive, Type type) {
  if (accepts(primitive, type)) return;
  const bool whole = accepts(primitive, Type::i32);
  const bool real = accepts(primitive, Type::f32);
  fail("needs {}, but got {}; cast it first",
       !whole ? "a float"
       : real ? "a number"
              : "an integer",
       name_of(type));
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
  if (is_complex(type)) return complex_input(std::move(input), type, shape);
  check_shape(shape);
  if (input.layout.strides.empty()) input.layout.strides = row_major_strides(shape);
  input.node = add({.type = type,
                    .shape = shape,
                    .attributes = InputPosition{static_cast<int>(graph.inputs.size())}});
  input.place = place;
  graph.nodes.back().name = input.name;
  graph.inputs.push_back(input);
  return input.node;
}

void GraphBuilder::add_output(Output output) {
  if (is_complex(output.type) || any_complex({output.node})) output = interleaved(output);
  if (any_exact({output.node})) output = exact_output(output);
  const Shape shape = graph[output.node].shape;
  if (graph[output.node].is_in_a_body) fail("'{}' has a value only inside a scan", output.name);
  if (graph[output.node].op == Op::nonzero &&
      (output.type != Type::i64 || output.into || !output.layout.strides.empty()))
    fail("the result of nonzero is a dense i64 tensor of its own");
  for (const Output& earlier : graph.outputs) {
    if (earlier.name == output.name) fail("'{}' is already an output", output.name);
    if (output.into && earlier.into == output.into) {
      fail("'{}' already overwrites '{}'", earlier.name, graph.inputs[*output.into].name);
    }
  }
  if (output.into) {
    const Input& input = graph.inputs[*output.into];
    const Node& held = graph[input.node];
    const Domain& domain = graph[output.node].domain;
    if (held.type != output.type || held.domain != domain || held.shape != shape) {
      fail("'{}' is {}{}, so it cannot overwrite '{}', which is {}{}", output.name,
           name_of(output.type, domain), graph.text(shape), input.name, held.type_name(),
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
  for (const NodeId id : node.operands) {
    if (graph[id].op == Op::nonzero)
      fail("the size of nonzero's result depends on the data, so it can only be an output");
    if (graph[id].op == Op::complex) fail("is not defined for {}", name_of(graph[id].type));
    node.is_in_a_body = node.is_in_a_body || graph[id].is_in_a_body;
  }
  node.is_in_a_body = node.is_in_a_body || node.op == Op::placeholder;
  const std::string key =
      fmt::format("{} {} {}", node.signature(), node.op == Op::call ? node.call().body : -1,
                  join(node.operands, ",", [](NodeId id) { return std::to_string(id); }));
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (graph.nodes.size() == most_nodes) fail("more than the limit of {} nodes", most_nodes);
  if (node.domain.has_handles() && !graph.values) graph.values = std::make_shared<ValueTable>();
  node.place = place;
  node.origin = origin;
  node.family = family_of(origin);
  if (node.op == Op::elementwise && node.family == OperatorFamily::attention &&
      graph[node.operands[0]].op == Op::contract)
    node.rounding = RoundingPoint::attention_scores;
  graph.nodes.push_back(std::move(node));
  return known_[key] = static_cast<NodeId>(graph.nodes.size()) - 1;
}

Node GraphBuilder::derived(Op op, NodeId value) const {
  return {.op = op,
          .type = graph[value].type,
          .shape = graph[value].shape,
          .operands = {value},
          .domain = graph[value].domain};
}

NodeId GraphBuilder::number(const std::string& text) {
  return add({.op = Op::constant, .attributes = Constant{text}, .literal = true});
}

NodeId GraphBuilder::number(const Size& size) {
  if (const auto value = size.constant()) return number(std::to_string(*value));
  return add({.op = Op::size, .attributes = size, .literal = true});
}

NodeId GraphBuilder::iota(const Shape& shape, int axis) {
  return add({.op = Op::iota, .type = Type::i64, .shape = shape, .attributes = Axis{axis}});
}

NodeId GraphBuilder::table(const std::vector<int32_t>& indices) {
  const Tensor held = allocate(Type::i32, {std::ssize(indices)});
  std::memcpy(held.data, indices.data(), held.bytes().size());
  return table(held);
}

NodeId GraphBuilder::table(const Tensor& values) {
  return add(
      {.op = Op::table,
       .type = values.type,
       .shape = {values.count()},
       .attributes = IndexTable{std::make_shared<Tensor>(values), content_hash(values.bytes())}});
}

NodeId GraphBuilder::computable(NodeId value) {
  return is_nibble(graph[value].type) ? cast(value, Type::i8) : value;
}

NodeId GraphBuilder::integer_literal(NodeId literal, Type type) {
  Node node = graph[literal];
  if (!is_written_whole(node)) {
    fail("a literal that is not written as a whole number cannot meet {}; cast the tensor first",
         name_of(type));
  }
  if (node.op == Op::size) {
    const std::string message =
        fmt::format("{} does not fit in {}", graph.text(node.size()), name_of(type));
    if (!is_signed_integer(type)) require(node.size(), message);
    if (byte_size(type) < 8) {
      require(static_cast<int64_t>(greatest_value(type)) - node.size(), message);
      require(node.size() - static_cast<int64_t>(least_value(type)), message);
    }
  } else if (!fits(node.constant(), type)) {
    fail("{} does not fit in {}", printable(node.constant()), name_of(type));
  }
  return add({.op = node.op, .type = type, .attributes = node.attributes});
}

Type GraphBuilder::unify(std::vector<NodeId>& operands) {
  if (any_exact(operands)) return unify_domains(operands).storage();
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
      real.attributes = Primitive::promote;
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
  if (any_exact(operands)) return exact_apply(primitive, operands);
  if (any_complex(operands)) return complex_apply(primitive, operands);
  for (NodeId& id : operands) id = primitive == Primitive::where ? id : computable(id);
  if ((primitive == Primitive::floor || primitive == Primitive::round) &&
      is_integer(graph[operands[0]].type))
    return operands[0];
  if (primitive == Primitive::mul && operands[0] == operands[1]) {
    return apply(Primitive::square, {operands[0]});
  }
  Node node{.op = Op::elementwise, .attributes = primitive};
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
  if (const Domain domain = graph[value].domain; domain.is_exact()) {
    if (type == Type::boolean) return apply(Primitive::ne, {value, number(Size(0))});
    if (!is_integer(type) || domain.kind == Domain::Kind::gf || domain.kind == Domain::Kind::qp)
      fail("{} has no cast to {}", domain.name(), name_of(type));
    return add({.op = Op::cast, .type = type, .shape = graph[value].shape, .operands = {value}});
  }
  if (is_complex(type)) {
    const NodeId real_part = cast(real(value), part_type(type));
    return complex(real_part, cast(imaginary(value), part_type(type)));
  }
  if (any_complex({value})) {
    if (type == Type::boolean) return apply(Primitive::ne, {value, number(Size(0))});
    fail("{} would lose the imaginary part; take real() first", name_of(type));
  }
  const Node& from = graph[value];
  // A computed float is a real number, which a cast rounds even if the type stays.
  if (from.type == type && (!is_float(type) || from.op == Op::input || from.op == Op::cast)) {
    return value;
  }
  // A kernel may round a real number, so an integer that the graph spells out never passes as one.
  if (is_integer(type) && from.literal) {
    if (const auto whole = truncated_literal(*this, value, type))
      return integer_literal(*whole, type);
  } else if (is_integer(type) && is_float(from.type)) {
    std::map<NodeId, NodeId> casts;
    for (const NodeId id : selection_of_literals(graph, value)) {
      Node moved = graph[id];
      for (const size_t position : selected_operands(moved))
        moved.operands[position] = casts.at(moved.operands[position]);
      moved.type = type;
      moved.name.clear();
      moved.rounding = RoundingPoint::none;
      casts[id] = moved.literal ? cast(id, type) : add(moved);
    }
    if (!casts.empty()) return casts.at(value);
  }
  Node node = derived(Op::cast, value);
  node.type = type;
  return add(node);
}

NodeId GraphBuilder::reinterpret(NodeId value, Type type) {
  // What only moves elements rounds none, and keeps the sign of a zero.
  const Node& source = graph.underlying(value);
  const bool is_stored = source.is_given() || source.op == Op::cast;
  Node node = derived(Op::elementwise, is_stored ? value : cast(value, graph[value].type));
  node.type = type;
  node.attributes = Primitive::bitcast;
  return add(node);
}

NodeId GraphBuilder::reduce(Reduction reduction, NodeId value, int axis) {
  if (any_complex({value}) && reduction == Reduction::sum)
    return by_parts({value}, [&](const auto& part) { return reduce(reduction, part[0], axis); });
  Node node = derived(Op::reduce, computable(value));
  node.attributes = Reduce{reduction, axis};
  node.shape[static_cast<size_t>(axis)] = 1;
  if (reduction != Reduction::sum && reduction != Reduction::product) check_ordered(value);
  if (reduction == Reduction::argmax) {
    node.type = Type::i64;
    node.domain = {};
  }
  return add(node);
}

NodeId GraphBuilder::scan(NodeId value, int axis) {
  if (any_complex({value}))
    return by_parts({value}, [&](const auto& part) { return scan(part[0], axis); });
  Node node = derived(Op::scan, computable(value));
  node.attributes = Axis{axis};
  return add(node);
}

NodeId GraphBuilder::contract(NodeId left, NodeId right, bool causal) {
  if (any_complex({left, right}))
    return complex_product(left, right, [&](NodeId a, NodeId b) { return contract(a, b, causal); });
  Node node{.op = Op::contract,
            .operands = {computable(left), computable(right)},
            .attributes = Contraction{causal}};
  node.type = unify(node.operands);
  node.domain = graph[node.operands[0]].domain;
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
  if (any_complex({value}))
    return by_parts({value}, [&](const auto& part) { return transpose(part[0], permutation); });
  std::vector<int> identity(static_cast<size_t>(rank(value)));
  std::iota(identity.begin(), identity.end(), 0);
  if (!std::is_permutation(permutation.begin(), permutation.end(), identity.begin(),
                           identity.end())) {
    fail("perm must name each axis of {} once", graph.text(graph[value].shape));
  }
  if (permutation == identity) return value;
  Node node = derived(Op::transpose, value);
  node.attributes = permutation;
  for (size_t i = 0; i < permutation.size(); ++i) node.shape[i] = extent(value, permutation[i]);
  return add(node);
}

NodeId GraphBuilder::reshape(NodeId value, const Shape& shape) {
  if (any_complex({value})) {
    // `shape` may belong to a node, and nodes move as the graph grows.
    return by_parts({value}, [this, shape](const auto& part) { return reshape(part[0], shape); });
  }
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
  if (any_complex({value}))
    return by_parts({value}, [this, shape](const auto& part) { return broadcast(part[0], shape); });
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
  if (any_complex({value}))
    return by_parts({value},
                    [&](const auto& part) { return slice(part[0], axis, start, count, step); });
  if (start == 0 && step == 1 && count == extent(value, axis)) return value;
  Node node = derived(Op::slice, value);
  node.attributes = Slice{axis, start, step};
  node.shape[static_cast<size_t>(axis)] = count;
  return add(node);
}

NodeId GraphBuilder::concat(std::vector<NodeId> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  if (any_complex(parts))
    return by_parts(parts, [&](const auto& each) { return concat(each, axis); });
  // The proof that the parts do not overlap is quadratic in their number.
  if (constexpr size_t most_parts = 32; parts.size() > most_parts) {
    const auto middle = parts.begin() + static_cast<ptrdiff_t>(parts.size() / 2);
    return concat({concat({parts.begin(), middle}, axis), concat({middle, parts.end()}, axis)},
                  axis);
  }
  const auto joined = static_cast<size_t>(axis);
  Node node{.op = Op::concat,
            .type = unify(parts),
            .shape = graph[parts[0]].shape,
            .attributes = Axis{axis}};
  node.domain = graph[parts[0]].domain;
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

NodeId GraphBuilder::reverse(NodeId value, int axis) {
  const Size count = extent(value, axis);
  return count == 1 ? value : slice(value, axis, greatest(count - 1, 0), count, -1);
}

Shape GraphBuilder::indexed_shape(NodeId value, NodeId index, int axis) const {
  const Node& given = graph[index];
  if (!is_integer(given.type) || given.domain.is_exact() ||
      (rank(index) != 1 && rank(index) != rank(value))) {
    fail("the index must be integers along one axis or along all, but is {}{}", given.type_name(),
         graph.text(given.shape));
  }
  Shape shape = graph[value].shape;
  shape[static_cast<size_t>(axis)] = extent(index, rank(index) == 1 ? 0 : axis);
  if (rank(index) != 1 && shape != given.shape) {
    fail("the index {} and the tensor {} differ outside axis {}", graph.text(given.shape),
         graph.text(graph[value].shape), axis);
  }
  return shape;
}

NodeId GraphBuilder::gather(NodeId value, NodeId index, int axis) {
  if (any_complex({value}))
    return by_parts({value}, [&](const auto& part) { return gather(part[0], index, axis); });
  index = computable(index);
  Node node = derived(Op::gather, value);
  node.operands.push_back(index);
  node.attributes = Axis{axis};
  node.shape = indexed_shape(value, index, axis);
  return add(node);
}

NodeId GraphBuilder::scattered(Op op, NodeId value, NodeId index, NodeId source, int axis) {
  if (any_complex({value, source})) {
    return by_parts({value, source},
                    [&](const auto& part) { return scattered(op, part[0], index, part[1], axis); });
  }
  const Shape expected = indexed_shape(value, index, axis);
  if (graph[source].shape != expected) {
    fail("the source must have shape {}, but has {}", graph.text(expected),
         graph.text(graph[source].shape));
  }
  std::vector<NodeId> both = {op == Op::scatter ? value : computable(value), source};
  index = computable(index);
  const Type type = unify(both);
  if (type == Type::boolean && op == Op::scatter_add)
    fail("needs numbers, but got bool; cast them first");
  return add({.op = op,
              .type = type,
              .shape = graph[value].shape,
              .operands = {both[0], index, both[1]},
              .attributes = Axis{axis},
              .domain = graph[both[0]].domain});
}

NodeId GraphBuilder::scatter_add(NodeId value, NodeId index, NodeId source, int axis) {
  return scattered(Op::scatter_add, value, index, source, axis);
}

NodeId GraphBuilder::scatter(NodeId value, NodeId index, NodeId source, int axis) {
  return scattered(Op::scatter, value, index, source, axis);
}

NodeId GraphBuilder::argsort(NodeId value, int axis, bool descending) {
  if (descending) {
    // Ties come out backwards twice.
    const NodeId backwards = reverse(argsort(reverse(value, axis), axis), axis);
    return apply(Primitive::sub, {number(extent(value, axis) - 1), backwards});
  }
  check_ordered(value);
  Node node = derived(Op::argsort, computable(value));
  node.domain = {};
  node.type = Type::i64;
  node.attributes = Axis{axis};
  return add(node);
}

NodeId GraphBuilder::nonzero(NodeId value) {
  if (rank(value) == 0) fail("a scalar has no coordinates");
  Node node = derived(Op::nonzero, cast(value, Type::boolean));
  node.type = Type::i64;
  node.shape = {element_count(node.shape), rank(value)};
  return add(node);
}

NodeId GraphBuilder::factor(Factorisation factorisation, std::vector<NodeId> operands) {
  using enum Factorisation;
  for (NodeId& id : operands) {
    if (!is_float(graph[id].type)) fail("needs a real float, but got {}", graph[id].type_name());
    if (rank(id) < 2) fail("needs at least two axes, but got {}", graph.text(graph[id].shape));
    if (byte_size(graph[id].type) < 4) id = cast(id, Type::f32);
  }
  const Shape matrix = graph[operands[0]].shape;
  const Size rows = extent(operands[0], -2);
  const Size columns = extent(operands[0], -1);
  if (!contains(std::array{lu, qr, svd}, factorisation) && rows != columns)
    fail("needs a square matrix, but got {}", graph.text(matrix));
  Node node{.op = Op::factor, .type = unify(operands), .attributes = factorisation};
  for (const NodeId id : operands)
    node.shape = broadcast_shape(node.shape, {graph[id].shape.begin(), graph[id].shape.end() - 2});
  const auto batched = [batch = node.shape](const Size& height, const Size& width) {
    Shape shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  for (const NodeId id : operands) {
    if (extent(id, -2) != rows) {
      fail("the right side {} must have as many rows as the matrix {}", graph.text(graph[id].shape),
           graph.text(matrix));
    }
    node.operands.push_back(broadcast(id, batched(rows, extent(id, -1))));
  }
  switch (factorisation) {
    case lu: node.shape = batched(rows, columns + 1); break;
    case qr: node.shape = batched(rows + columns, least(rows, columns)); break;
    case svd: node.shape = batched(rows + 1 + columns, least(rows, columns)); break;
    case eigh: node.shape = batched(rows + 1, rows); break;
    default: node.shape = graph[node.operands.back()].shape;
  }
  return add(node);
}

NodeId GraphBuilder::tagged(NodeId value, const Tag& tag, bool as_view) {
  if (any_complex({value}))
    return by_parts({value}, [&](const auto& part) { return tagged(part[0], tag, as_view); });
  Node node = derived(Op::reshape, value);
  if (const Node& given = graph[value]; given.op == Op::elementwise && !as_view) {
    node.op = given.op;
    node.operands = given.operands;
    node.attributes = given.attributes;
    node.literal = given.literal;
  }
  node.tag = tag;
  return add(node);
}

NodeId GraphBuilder::call(Composite composite, std::vector<NodeId> operands, NodeId body, int axis,
                          bool causal) {
  // Bounds and rules know only real operators as a whole.
  if (any_complex(operands) || any_complex({body}) || any_exact({body})) return body;
  Node node = derived(Op::call, body);
  node.operands = std::move(operands);
  node.attributes = CompositeCall{composite, body, axis, causal};
  return add(node);
}

}  // namespace assay
