// Arithmetic, comparisons, casts and activations.
#include "graph/derivatives.h"

namespace assay {
namespace {

using enum Primitive;

Operator unary(Primitive primitive, const std::string& summary) {
  return {std::string(name_of(primitive)), "x",
          [=](const Call& call) { return apply(primitive, operand(call)).id; }, summary};
}

Operator binary(Primitive primitive, const std::string& summary) {
  return {
      std::string(name_of(primitive)), "a, b",
      [=](const Call& call) { return apply(primitive, operand(call, "a"), operand(call, "b")).id; },
      summary};
}

Operator mirrored(const std::string& name, Primitive primitive, const std::string& summary) {
  return {
      name, "a, b",
      [=](const Call& call) { return apply(primitive, operand(call, "b"), operand(call, "a")).id; },
      summary};
}

Operator activation(const std::string& name, Formula (*formula)(Formula),
                    const std::string& summary) {
  return {name, "x", [=](const Call& call) { return formula(float_operand(call)).id; }, summary};
}

/// The chain rule through a definition may meet 0 * inf where the slope itself is harmless. The
/// slope gets a view of x, so that it shares nothing with y that would have to be kept in memory.
Formula with_slope(const std::string& name, Formula x, Formula y, Formula (*slope)(Formula)) {
  return with_rule(tagged(y, name), {symmetric(x, [=](Formula change) {
                     return change * slope(x.with(x.builder->tagged(x.id, "again", true)));
                   })});
}

Formula silu_slope(Formula x) {
  return sigmoid(x) * (x.number(1) + x * (x.number(1) - sigmoid(x)));
}

Formula silu(Formula x) {
  return with_slope("silu", x, x / (x.number(1) + apply(exp, -x)), silu_slope);
}

Formula softplus(Formula x) {
  const Formula y = apply(maximum, x, x.number(0)) + apply(log1p, apply(exp, -apply(abs, x)));
  return with_slope("softplus", x, y, sigmoid);
}

Formula root_of_two_over_pi(Formula x) { return apply(sqrt, x.number(2) / x.number("pi")); }

Formula gelu_erf(Formula x) { return apply(erf, x * apply(sqrt, x.number("0.5"))); }

Formula gelu_tanh(Formula x) {
  return apply(tanh, root_of_two_over_pi(x) * (x + x.number("0.044715") * (x * x * x)));
}

Formula gelu_erf_slope(Formula x) {
  const Formula half = x.number("0.5");
  return half * (x.number(1) + gelu_erf(x)) +
         x * (half * root_of_two_over_pi(x)) * apply(exp, -(half * (x * x)));
}

Formula gelu_tanh_slope(Formula x) {
  const Formula one = x.number(1);
  const Formula half = x.number("0.5");
  const Formula bent = gelu_tanh(x);
  const Formula steepness = root_of_two_over_pi(x) * (one + x.number("0.134145") * (x * x));
  return half * (one + bent) + half * x * (one - bent * bent) * steepness;
}

NodeId gelu(const Call& call) {
  const Formula x = float_operand(call);
  const bool exact = call.word("approximate", {"none", "tanh"}) == "none";
  const Formula y = x.number("0.5") * x * (x.number(1) + (exact ? gelu_erf(x) : gelu_tanh(x)));
  return with_slope("gelu", x, y, exact ? gelu_erf_slope : gelu_tanh_slope).id;
}

NodeId leaky_relu(const Call& call) {
  const Formula x = float_operand(call);
  const Formula slope = x.with(call.number("negative_slope"));
  const Formula zero = x.number(0);
  return with_rule(tagged(select(zero < x, x, slope * x), "leaky_relu"),
                   {symmetric(x,
                              [=](Formula change) {
                                return select(x < zero, change * slope,
                                              at_tie(is_zero(x), change * slope, change));
                              })})
      .id;
}

/// At the limit itself, the whole of a change goes to x.
Formula limited(Formula x, Primitive primitive, Formula limit) {
  const Formula y = apply(primitive, x, limit);
  if (!is_float(y->type)) return y;
  const Formula own = y.with(y->operands[0]);
  const Formula other = y.with(y->operands[1]);
  const Formula zero = y.number(0);
  const auto inside = [=] { return primitive == maximum ? other < own : own < other; };
  return with_rule(tagged(y, "clamp"),
                   {symmetric(own,
                              [=](Formula change) {
                                return select(inside(), change,
                                              at_tie(equal(own, other), change, zero));
                              }),
                    symmetric(other, [=](Formula change) {
                      return select(inside(), zero, at_tie(equal(own, other), zero, change));
                    })});
}

NodeId clamp(const Call& call) {
  if (!call.has("min") && !call.has("max")) fail("needs 'min', 'max' or both");
  Formula x = operand(call);
  if (call.has("min")) x = limited(x, maximum, operand(call, "min"));
  if (call.has("max")) x = limited(x, minimum, operand(call, "max"));
  return x.id;
}

NodeId sign(const Call& call) {
  const Formula x = operand(call);
  const Formula zero = x.number(0);
  const Formula one = x.filled(1, {});
  return select(zero < x, one, select(x < zero, -one, x.filled(0, {}))).id;
}

NodeId cast(const Call& call) {
  if (const auto domain = domain_named(call.argument("to").word))
    return operand(call).cast_to(*domain).id;
  return call.builder().cast(call.tensor("x"), *type_named(call.word("to", type_names())));
}

NodeId cast_like(const Call& call) { return operand(call).cast_like(operand(call, "like")).id; }

NodeId promote_like(const Call& call) {
  const Formula x = operand(call);
  const Formula like = operand(call, "like");
  if (like->domain.is_exact()) return (x * like.filled(1, {})).id;
  return (x * x.number(1).cast_to(part_type(like->type))).id;
}

NodeId choose(const Call& call) {
  return select(operand(call, "condition"), operand(call, "a"), operand(call, "b")).id;
}

}  // namespace

Formula relu(Formula x) {
  const Formula zero = x.number(0);
  const Formula y = apply(maximum, x, zero);
  if (!is_float(x->type)) return y;
  return with_rule(tagged(y, "relu"), {symmetric(x, [=](Formula change) {
                     return select(x < zero, zero, at_tie(is_zero(x), zero, change));
                   })});
}

Formula sigmoid(Formula x) {
  const Formula one = x.number(1);
  const Formula y = tagged(one / (one + apply(exp, -x)), "sigmoid");
  return with_rule(y, {symmetric(x, [=](Formula change) { return change * (y * (one - y)); })});
}

std::vector<Operator> elementwise_operators() {
  return {
      binary(add, "a + b. On bools, or."),
      binary(sub, "a − b."),
      binary(mul, "a·b. On bools, and."),
      binary(div, "a/b. On integers it truncates."),
      binary(maximum, "The greater. NaN propagates, and a tie splits a gradient evenly."),
      binary(minimum, "The lesser, likewise."),
      binary(eq, "a == b, as bool."),
      binary(ne, "a != b."),
      binary(lt, "a < b."),
      binary(le, "a <= b."),
      mirrored("gt", lt, "a > b."),
      mirrored("ge", le, "a >= b."),
      unary(neg, "−x."),
      unary(abs, "The magnitude. Its slope is 0 at 0."),
      unary(square, "x²."),
      unary(sqrt, "√x. On integers it rounds down."),
      unary(exp, "eˣ."),
      unary(log, "The natural logarithm."),
      unary(log1p, "log(1 + x)."),
      unary(tanh, "The hyperbolic tangent."),
      unary(erf, "The error function."),
      {"sign", "x", sign, "−1, 0 or 1, of x's type. NaN gives 0."},
      {"clamp", "x, min?, max?", clamp,
       "minimum(maximum(x, min), max). At either limit, x has the whole gradient."},
      {"where", "condition, a, b", choose, "a where the condition holds, else b."},
      {"cast", "x, to", cast,
       "To a float: nearest, ties to even, rounded once. Float to integer: truncates and "
       "saturates, "
       "and NaN gives 0. Integer to integer: wraps. To bool: x != 0. Between floats its slope is "
       "1."},
      {"cast_like", "x, like", cast_like, "`cast` to another tensor's type."},
      {"promote", "x, like", promote_like,
       "x, with the type that arithmetic with `like` would give it, but real. Nothing is rounded."},
      {"relu", "x", [](const Call& call) { return relu(operand(call)).id; },
       "maximum(x, 0), with slope 0 at 0."},
      {"leaky_relu", "x, negative_slope=0.01", leaky_relu,
       "x if x > 0, else negative_slope·x, which is also the slope at 0."},
      {"gelu", "x, approximate=none", gelu,
       "½x(1 + erf(x/√2)); with `approximate=tanh`, ½x(1 + tanh(√(2/π)(x + 0.044715x³)))."},
      activation("sigmoid", sigmoid, "σ(x) = 1/(1 + e⁻ˣ)."),
      activation("silu", silu, "x·σ(x)."),
      activation("softplus", softplus, "log(1 + eˣ), in a form that cannot overflow."),
  };
}

}  // namespace assay
