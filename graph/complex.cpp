// Complex values, expanded into their parts as the graph is built.
#include <algorithm>

#include "graph/builder.h"
#include "graph/operators/definitions.h"

namespace assay {
namespace {

using enum Primitive;

struct Parts {
  Symbolic re;
  Symbolic im;
};

/// The greater magnitude of the two parts. Dividing by it keeps their squares in range.
Symbolic scale_of(const Parts& z) {
  const Symbolic size = apply(maximum, apply(abs, z.re), apply(abs, z.im));
  const Symbolic usable = apply(lt, size.number(0), size) * apply(lt, size, size.number("inf"));
  return apply(where, usable, size, size.number(1));
}

Symbolic magnitude(const Parts& z) {
  const Symbolic scale = scale_of(z);
  const Symbolic zero = apply(eq, z.re, scale.number(0)) * apply(eq, z.im, scale.number(0));
  const Symbolic squares = apply(square, z.re / scale) + apply(square, z.im / scale);
  // The root is kept away from 0, where it has no derivative.
  return apply(where, zero, scale.number(0),
               scale * apply(sqrt, apply(where, zero, scale.number(1), squares)));
}

Parts quotient(const Parts& a, const Parts& b) {
  const Symbolic scale = scale_of(b);
  const Parts unit{b.re / scale, b.im / scale};
  const Symbolic size = b.re * unit.re + b.im * unit.im;
  return {(a.re * unit.re + a.im * unit.im) / size, (a.im * unit.re - a.re * unit.im) / size};
}

}  // namespace

bool GraphBuilder::any_complex(const std::vector<NodeId>& values) const {
  return std::any_of(values.begin(), values.end(),
                     [&](NodeId id) { return graph[id].op == Op::complex; });
}

NodeId GraphBuilder::complex(NodeId real_part, NodeId imaginary_part) {
  Node node{.op = Op::complex, .operands = {real_part, imaginary_part}};
  if (any_complex(node.operands)) fail("the parts of a complex number must be real");
  for (NodeId& id : node.operands) {
    if (!is_float(graph[id].type)) id = cast(id, Type::f32);
  }
  node.type = complex_type(unify(node.operands));
  node.shape = broadcast_shape(graph[real_part].shape, graph[imaginary_part].shape);
  for (NodeId& id : node.operands) {
    id = broadcast(id, node.shape);
    // Steps are named for the operators whose results they compute.
    Node& part = graph.nodes[static_cast<size_t>(id)];
    if (!part.origin.empty()) part.rounding = RoundingPoint::operator_result;
  }
  return add(node);
}

NodeId GraphBuilder::real(NodeId value) {
  return any_complex({value}) ? graph[value].operands[0] : value;
}

NodeId GraphBuilder::imaginary(NodeId value) {
  if (any_complex({value})) return graph[value].operands[1];
  const Node given = graph[value];
  const NodeId zero = number(Size(0));
  return broadcast(given.literal ? zero : cast_like(zero, value), given.shape);
}

NodeId GraphBuilder::by_parts(const std::vector<NodeId>& values,
                              const std::function<NodeId(const std::vector<NodeId>&)>& linear) {
  std::vector<NodeId> real_parts;
  std::vector<NodeId> imaginary_parts;
  for (const NodeId id : values) {
    real_parts.push_back(real(id));
    imaginary_parts.push_back(imaginary(id));
  }
  const NodeId real_part = linear(real_parts);
  return complex(real_part, linear(imaginary_parts));
}

NodeId GraphBuilder::complex_product(NodeId left, NodeId right,
                                     const std::function<NodeId(NodeId, NodeId)>& product) {
  if (!any_complex({left}))
    return by_parts({right}, [&](const auto& part) { return product(left, part[0]); });
  if (!any_complex({right}))
    return by_parts({left}, [&](const auto& part) { return product(part[0], right); });
  const NodeId real_part =
      apply(sub, {product(real(left), real(right)), product(imaginary(left), imaginary(right))});
  return complex(real_part, apply(Primitive::add, {product(real(left), imaginary(right)),
                                                   product(imaginary(left), real(right))}));
}

NodeId GraphBuilder::complex_apply(Primitive primitive, const std::vector<NodeId>& operands) {
  const auto parts_of = [&](NodeId id) { return Parts{{this, real(id)}, {this, imaginary(id)}}; };
  const auto joined = [&](const Parts& z) { return complex(z.re.id, z.im.id); };
  const NodeId first = operands.front();
  const NodeId last = operands.back();
  switch (primitive) {
    case Primitive::add:
    case sub:
    case neg: return by_parts(operands, [&](const auto& part) { return apply(primitive, part); });
    case mul:
    case square:
      return complex_product(first, last, [&](NodeId a, NodeId b) { return apply(mul, {a, b}); });
    case div: {
      if (!any_complex({last}))
        return by_parts({first}, [&](const auto& part) { return apply(div, {part[0], last}); });
      const Parts dividend = parts_of(first);
      return joined(quotient(dividend, parts_of(last)));
    }
    case abs: return magnitude(parts_of(first)).id;
    case exp: {
      const Symbolic size{this, apply(exp, {real(first)})};
      return joined({size * size.with(apply(cos, {imaginary(first)})),
                     size * size.with(apply(sin, {imaginary(first)}))});
    }
    case log:
      return joined({{this, apply(log, {magnitude(parts_of(first)).id})},
                     {this, apply(atan2, {imaginary(first), real(first)})}});
    case eq:
    case ne:
      return apply(primitive == eq ? bitwise_and : bitwise_or,
                   {apply(primitive, {real(first), real(last)}),
                    apply(primitive, {imaginary(first), imaginary(last)})});
    case where:
      if (any_complex({first})) fail("the condition must be bool, but is complex");
      return by_parts({operands[1], last}, [&](const auto& part) {
        return apply(where, {first, part[0], part[1]});
      });
    default: fail("is not defined for complex numbers");
  }
}

NodeId GraphBuilder::complex_input(Input input, Type type, Shape shape) {
  const Shape declared = shape;
  add_inner_axis(input.layout, shape, 2);
  input.complex = true;
  shape.emplace_back(2);
  const NodeId pairs = add_input(std::move(input), part_type(type), shape);
  const auto part = [&](int which) {
    return reshape(slice(pairs, rank(pairs) - 1, which, 1, 1), declared);
  };
  const NodeId real_part = part(0);
  return complex(real_part, part(1));
}

Output GraphBuilder::interleaved(Output output) {
  if (!is_complex(output.type)) {
    fail("'{}' is complex, and {} would lose its imaginary part; take real() first", output.name,
         name_of(output.type));
  }
  Shape shape = graph[output.node].shape;
  if (!output.layout.strides.empty()) add_inner_axis(output.layout, shape, 2);
  shape.emplace_back(1);
  output.node = concat({reshape(real(output.node), shape), reshape(imaginary(output.node), shape)},
                       rank(output.node));
  output.type = part_type(output.type);
  output.complex = true;
  return output;
}

}  // namespace assay
