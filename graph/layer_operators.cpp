// Matrix products, norms and attention.
#include <array>

#include "graph/definitions.h"

namespace assay {
namespace {

using enum Primitive;

Formula product(Formula left, Formula right, bool causal = false) {
  return left.with(left.builder->contract(left.id, right.id, causal));
}

/// As in PyTorch: a vector stands for a row on the left and for a column on the right.
NodeId matmul(const Call& call) {
  const Formula a = operand(call, "a");
  const Formula b = operand(call, "b");
  const Graph& graph = call.builder().graph;
  if (a.rank() == 0 || b.rank() == 0) fail("a scalar is no matrix; use * instead");
  const Formula left = a.rank() == 1 ? a.reshaped({1, a.extent(0)}) : a;
  const Formula right = b.rank() == 1 ? b.reshaped({b.extent(0), 1}) : b;
  if (left.extent(-1) != right.extent(-2)) {
    fail("cannot multiply {} by {}: the inner sizes {} and {} differ", graph.text(a->shape),
         graph.text(b->shape), graph.text(left.extent(-1)), graph.text(right.extent(-2)));
  }
  const Formula result = product(left, right);
  Shape shape = result->shape;
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return result.reshaped(shape).id;
}

/// Scales `values` by 1 / sqrt(spread + eps), then applies the call's weight and bias.
NodeId normalise(const Call& call, Formula values, Formula spread) {
  const Formula eps = values.with(call.number("eps"));
  Formula result = values * (values.number(1) / apply(sqrt, spread + eps));
  for (const std::string name : {"weight", "bias"}) {
    if (!call.has(name)) continue;
    const Formula given = operand(call, name);
    const Shape features = {values.extent(-1)};
    if (given.rank() != 0 && given->shape != features) {
      const Graph& graph = call.builder().graph;
      fail("the {} must be a scalar or have shape {}, but has {}", name, graph.text(features),
           graph.text(given->shape));
    }
    result = name == "weight" ? result * given : result + given;
  }
  return result.id;
}

NodeId layer_norm(const Call& call) {
  const Formula x = float_operand(call);
  const int last = call.builder().checked_axis(x.id, -1);
  const Formula centred = x - mean(x, last);
  return normalise(call, centred, variance(x, last));
}

NodeId rms_norm(const Call& call) {
  const Formula x = float_operand(call);
  return normalise(call, x, mean(x * x, call.builder().checked_axis(x.id, -1)));
}

NodeId attention(const Call& call) {
  GraphBuilder& builder = call.builder();
  std::array heads = {float_operand(call, "q"), float_operand(call, "k"), float_operand(call, "v")};
  auto& [q, k, v] = heads;
  if (q.rank() < 2 || k.rank() < 2 || v.rank() < 2 || q.extent(-1) != k.extent(-1) ||
      k.extent(-2) != v.extent(-2)) {
    fail("needs q [..., T, D], k [..., S, D] and v [..., S, E], but got {}, {} and {}",
         builder.graph.text(q->shape), builder.graph.text(k->shape), builder.graph.text(v->shape));
  }
  builder.require(q.extent(-1) - 1, "D is 0, so there is no scale 1/sqrt(D)");
  Shape batch;
  for (const Formula head : heads) {
    batch = builder.broadcast_shape(batch, Shape(head->shape.begin(), head->shape.end() - 2));
  }
  for (Formula& head : heads) {
    Shape shape = batch;
    shape.insert(shape.end(), {head.extent(-2), head.extent(-1)});
    head.id = builder.broadcast(head.id, shape);
  }

  const bool causal = call.flag("causal");
  const int keys = q.rank() - 1;
  const Formula masked = q.number("-inf");
  Formula scores = product(q, transposed(k)) / apply(sqrt, q.number(q.extent(-1)));
  if (causal) {
    const Shape square = {q.extent(-2), k.extent(-2)};
    const Formula seen =
        apply(le, q.with(builder.iota(square, 1)), q.with(builder.iota(square, 0)));
    scores = apply(where, seen, scores, masked);
  }
  const Formula all_masked = apply(eq, scores.reduced(Reduction::max, keys), masked);
  const Formula weights = apply(where, all_masked, q.number(0), softmax(scores, keys));
  return builder.call("attention", {q.id, k.id, v.id}, product(weights, v, causal).id, 0, causal);
}

}  // namespace

std::vector<Operator> layer_operators() {
  return {
      {"matmul", "a, b", matmul},
      {"layer_norm", "x, weight?, bias?, eps=1e-5", layer_norm},
      {"rms_norm", "x, weight?, eps=1e-5", rms_norm},
      {"attention", "q, k, v, causal?", attention},
  };
}

}  // namespace assay
