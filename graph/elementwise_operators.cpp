// Arithmetic, comparisons, casts and activations.
#include "graph/definitions.h"

namespace assay {
namespace {

using enum Primitive;

Operator unary(Primitive primitive) {
  return {std::string(name_of(primitive)), "x",
          [=](const Call& call) { return apply(primitive, operand(call)).id; }};
}

Operator binary(Primitive primitive) {
  return {std::string(name_of(primitive)), "a, b", [=](const Call& call) {
            return apply(primitive, operand(call, "a"), operand(call, "b")).id;
          }};
}

Operator mirrored(const std::string& name, Primitive primitive) {
  return {name, "a, b", [=](const Call& call) {
            return apply(primitive, operand(call, "b"), operand(call, "a")).id;
          }};
}

Operator activation(const std::string& name, Formula (*formula)(Formula)) {
  return {name, "x", [=](const Call& call) { return formula(float_operand(call)).id; }};
}

Formula relu(Formula x) { return apply(maximum, x, x.number(0)); }

Formula sigmoid(Formula x) { return x.number(1) / (x.number(1) + apply(exp, -x)); }

Formula silu(Formula x) { return x / (x.number(1) + apply(exp, -x)); }

Formula softplus(Formula x) { return relu(x) + apply(log1p, apply(exp, -apply(abs, x))); }

NodeId gelu(const Call& call) {
  const Formula x = float_operand(call);
  const Formula half = x.number("0.5");
  if (call.word("approximate", {"none", "tanh"}) == "none") {
    return (half * x * (x.number(1) + apply(erf, x * apply(sqrt, half)))).id;
  }
  const Formula scale = apply(sqrt, x.number(2) / x.number("pi"));
  const Formula cubic = x + x.number("0.044715") * (x * x * x);
  return (half * x * (x.number(1) + apply(tanh, scale * cubic))).id;
}

NodeId cast(const Call& call) {
  return call.builder().cast(call.tensor("x"), *type_named(call.word("to", type_names())));
}

NodeId select(const Call& call) {
  return apply(where, operand(call, "condition"), operand(call, "a"), operand(call, "b")).id;
}

}  // namespace

std::vector<Operator> elementwise_operators() {
  std::vector<Operator> family = {
      mirrored("gt", lt),
      mirrored("ge", le),
      {"where", "condition, a, b", select},
      {"cast", "x, to", cast},
      {"relu", "x", [](const Call& call) { return relu(operand(call)).id; }},
      {"gelu", "x, approximate?", gelu},
      activation("sigmoid", sigmoid),
      activation("silu", silu),
      activation("softplus", softplus),
  };
  for (const Primitive primitive : {add, sub, mul, div, maximum, minimum, eq, ne, lt, le}) {
    family.push_back(binary(primitive));
  }
  for (const Primitive primitive : {neg, abs, square, sqrt, exp, log, log1p, tanh, erf}) {
    family.push_back(unary(primitive));
  }
  return family;
}

}  // namespace assay
