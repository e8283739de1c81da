// The library functions, roundings and bitwise operators, each of which is one primitive or nearly.
#include "graph/operators/definitions.h"

namespace assay {
namespace {

using enum Primitive;

Operator of_primitive(Primitive primitive, const std::string& summary) {
  const bool unary = operand_count(primitive) == 1;
  return {std::string(name_of(primitive)), unary ? "x" : "a, b",
          [=](const OperatorCall& call) {
            return unary ? apply(primitive, operand(call)).id
                         : apply(primitive, operand(call, "a"), operand(call, "b")).id;
          },
          summary};
}

NodeId arc_tangent(const OperatorCall& call) {
  const Symbolic x = float_operand(call);
  return apply(atan2, x, x.number(1)).id;
}

NodeId power_of_two(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return (is_integer(x->type) ? apply(pow, x.number(2), x) : apply(exp2, x)).id;
}

NodeId ceiling(const OperatorCall& call) {
  const Symbolic x = operand(call);
  return x.is_plain_integer() ? x.id : (-apply(floor, -x)).id;
}

NodeId inverted(const OperatorCall& call) {
  const Symbolic x = operand(call);
  if (x->type == Type::boolean) return apply(eq, x, x.number(0)).id;
  const Symbolic ones = x.number(is_integer(x->type) && !is_signed_integer(x->type)
                                     ? fmt::format("{}", greatest_value(x->type))
                                     : "-1");
  return apply(bitwise_xor, x, ones).id;
}

}  // namespace

std::vector<Operator> function_operators() {
  return {
      of_primitive(sin, "The sine, for any finite angle."),
      of_primitive(cos, "The cosine, for any finite angle."),
      of_primitive(tan, "The tangent, for any finite angle."),
      of_primitive(asin, "The inverse sine. NaN outside -1..1."),
      of_primitive(acos, "The inverse cosine. NaN outside -1..1."),
      {"atan", "x", arc_tangent, "The inverse tangent."},
      of_primitive(atan2, "The angle of the point (b, a), from -pi to pi."),
      of_primitive(sinh, "The hyperbolic sine."),
      of_primitive(cosh, "The hyperbolic cosine."),
      {"exp2", "x", power_of_two, "2^x. Integers wrap, and may not be negative."},
      of_primitive(expm1, "e^x - 1, accurate near 0."),
      of_primitive(log2, "The logarithm to base 2. Integers must be positive, and round down."),
      of_primitive(pow, "a^b, as in C. Integers wrap, and their exponent may not be negative."),
      of_primitive(floor, "The greatest whole number that is at most x."),
      {"ceil", "x", ceiling, "The least whole number that is at least x."},
      of_primitive(round, "The nearest whole number, with ties to even."),
      of_primitive(remainder, "a - b floor(a / b), which has the sign of b."),
      of_primitive(bitwise_and, "Of integers or bools."),
      of_primitive(bitwise_or, "Of integers or bools."),
      of_primitive(bitwise_xor, "Of integers or bools."),
      {"bitwise_not", "x", inverted, "Of integers or bools."},
      of_primitive(shift_left, "a 2^b, wrapped. A b that is negative or too large gives 0."),
      of_primitive(shift_right, "a / 2^b, rounded down. A negative b counts as very large."),
  };
}

}  // namespace assay
