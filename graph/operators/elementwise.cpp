// Arithmetic, comparisons, casts and activations.
#include "graph/autodiff/derivatives.h"

namespace assay {
namespace {

using enum Primitive;

Operator unary(Primitive primitive, const std::string& summary) {
  return {std::string(name_of(primitive)), "x",
          [=](const OperatorCall& call) { return apply(primitive, operand(call)).id; }, summary};
}

Operator binary(Primitive primitive, const std::string& summary) {
  return {std::string(name_of(primitive)), "a, b",
          [=](const OperatorCall& call) {
            return apply(primitive, operand(call, "a"), operand(call, "b")).id;
          },
          summary};
}

Operator mirrored(const std::string& name, Primitive primitive, const std::string& summary) {
  return {name, "a, b",
          [=](const OperatorCall& call) {
            return apply(primitive, operand(call, "b"), operand(call, "a")).id;
          },
          summary};
}

Operator activation(const std::string& name, Symbolic (*formula)(Symbolic),
                    const std::string& summary) {
  return {name, "x", [=](const OperatorCall& call) { return formula(float_operand(call)).id; },
          summary};
}

/// The chain rule through a definition may meet 0 * inf where the derivative itself is harmless.
/// The derivative gets a view of x, so that it shares nothing with y that would have to be kept in
/// memory.
Symbolic with_derivative(const std::string& name, Symbolic x, Symbolic y,
                         Symbolic (*partial)(Symbolic)) {
  return with_rule(tagged(y, name), {symmetric(x, [=](Symbolic change) {
                     return change * partial(x.with(x.builder->tagged(x.id, {"again"}, true)));
                   })});
}

Symbolic silu_derivative(Symbolic x) {
  return sigmoid(x) * (x.number(1) + x * (x.number(1) - sigmoid(x)));
}

Symbolic silu(Symbolic x) {
  return with_derivative("silu", x, x / (x.number(1) + apply(exp, -x)), silu_derivative);
}

Symbolic softplus(Symbolic x) {
  const Symbolic y = apply(maximum, x, x.number(0)) + apply(log1p, apply(exp, -apply(abs, x)));
  return with_derivative("softplus", x, y, sigmoid);
}

Symbolic root_of_two_over_pi(Symbolic x) { return apply(sqrt, x.number(2) / x.number("pi")); }

Symbolic gelu_erf(Symbolic x) { return apply(erf, x * apply(sqrt, x.number("0.5"))); }

Symbolic gelu_tanh(Symbolic x) {
  return apply(tanh, root_of_two_over_pi(x) * (x + x.number("0.044715") * (x * x * x)));
}

Symbolic gelu_erf_derivative(Symbolic x) {
  const Symbolic half = x.number("0.5");
  return half * (x.number(1) + gelu_erf(x)) +
         x * (half * root_of_two_over_pi(x)) * apply(exp, -(half * (x * x)));
}

Symbolic gelu_tanh_derivative(Symbolic x) {
  const Symbolic one = x.number(1);
  const Symbolic half = x.number("0.5");
  const Symbolic bent = gelu_tanh(x);
  const Symbolic steepness = root_of_two_over_pi(x) * (one + x.number("0.134145") * (x * x));
  return half * (one + bent) + half * x * (one - bent * bent) * steepness;
}

NodeId gelu(const OperatorCall& call) {
  const Symbolic x = float_operand(call);
  const bool exact = call.word("approximate", {"none", "tanh"}) == "none";
  const Symbolic y = x.number("0.5") * x * (x.number(1) + (exact ? gelu_erf(x) : gelu_tanh(x)));
  return with_derivative("gelu", x, y, exact ? gelu_erf_derivative : gelu_tanh_derivative).id;
}

NodeId leaky_relu(const OperatorCall& call) {
  const Symbolic x = float_operand(call);
  const Symbolic partial = x.with(call.number("negative_slope"));
  const Symbolic zero = x.number(0);
  return with_rule(tagged(select(zero < x, x, partial * x), "leaky_relu"),
                   {symmetric(x,
                              [=](Symbolic change) {
                                return select(x < zero, change * partial,
                                              at_tie(is_zero(x), change * partial, change));
                              })})
      .id;
}

/// At the limit itself, the whole of a change goes to x.
Symbolic limited(Symbolic x, Primitive primitive, Symbolic limit) {
  const Symbolic y = apply(primitive, x, limit);
  if (!is_float(y->type)) return y;
  const Symbolic own = y.with(y->operands[0]);
  const Symbolic other = y.with(y->operands[1]);
  const Symbolic zero = y.number(0);
  const auto inside = [=] { return primitive == maximum ? other < own : own < other; };
  return with_rule(tagged(y, "clamp"),
                   {symmetric(own,
                              [=](Symbolic change) {
                                return select(inside(), change,
                                              at_tie(equal(own, other), change, zero));
                              }),
                    symmetric(other, [=](Symbolic change) {
                      return select(inside(), zero, at_tie(equal(own, other), zero, change));
                    })});
}

NodeId clamp(const OperatorCall& call) {
  if (!call.has("min") && !call.has("max")) fail("needs 'min', 'max' or both");
  Symbolic x = operand(call);
  if (call.has("min")) x = limited(x, maximum, operand(call, "min"));
  if (call.has("max")) x = limited(x, minimum, operand(call, "max"));
  return x.id;
}

NodeId sign(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const Symbolic zero = x.number(0);
  const Symbolic one = x.filled(1, {});
  return select(zero < x, one, select(x < zero, -one, x.filled(0, {}))).id;
}

NodeId cast(const OperatorCall& call) {
  if (const auto domain = domain_named(call.argument("to").word))
    return operand(call).cast_to(*domain).id;
  const Type type = *type_named(call.word("to", type_names()));
  const Argument& x = call.argument("x");
  const bool is_wide_list = x.kind == Argument::Kind::list && part_type(type) == Type::f64;
  return call.builder().cast(
      is_wide_list ? tensor_of_list(call.builder(), x, true) : call.tensor("x"), type);
}

NodeId cast_like(const OperatorCall& call) {
  return operand(call).cast_like(operand(call, "like")).id;
}

NodeId promote_like(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const Symbolic like = operand(call, "like");
  if (like->domain.is_exact()) return (x * like.filled(1, {})).id;
  return (x * x.number(1).cast_to(part_type(like->type))).id;
}

NodeId choose(const OperatorCall& call) {
  return select(operand(call, "condition"), operand(call, "a"), operand(call, "b")).id;
}

}  // namespace

Symbolic relu(Symbolic x) {
  const Symbolic zero = x.number(0);
  const Symbolic y = apply(maximum, x, zero);
  if (!is_float(x->type)) return y;
  return with_rule(tagged(y, "relu"), {symmetric(x, [=](Symbolic change) {
                     return select(x < zero, zero, at_tie(is_zero(x), zero, change));
                   })});
}

Symbolic sigmoid(Symbolic x) {
  const Symbolic one = x.number(1);
  const Symbolic y = tagged(one / (one + apply(exp, -x)), "sigmoid");
  return with_rule(y, {symmetric(x, [=](Symbolic change) { return change * (y * (one - y)); })});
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
      unary(abs, "The magnitude. Its derivative is 0 at 0."),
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
       "and NaN gives 0. Integer to integer: wraps. To bool: x != 0. Between floats its derivative "
       "is "
       "1."},
      {"cast_like", "x, like", cast_like, "`cast` to another tensor's type."},
      {"promote", "x, like", promote_like,
       "x, with the type that arithmetic with `like` would give it, but real. Nothing is rounded."},
      {"relu", "x", [](const OperatorCall& call) { return relu(operand(call)).id; },
       "maximum(x, 0), with derivative 0 at 0."},
      {"leaky_relu", "x, negative_slope=0.01", leaky_relu,
       "x if x > 0, else negative_slope·x, which is also the rule for the derivative at 0."},
      {"gelu", "x, approximate=none", gelu,
       "½x(1 + erf(x/√2)); with `approximate=tanh`, ½x(1 + tanh(√(2/π)(x + 0.044715x³)))."},
      activation("sigmoid", sigmoid, "σ(x) = 1/(1 + e⁻ˣ)."),
      activation("silu", silu, "x·σ(x)."),
      activation("softplus", softplus, "log(1 + eˣ), in a form that cannot overflow."),
  };
}

}  // namespace assay
