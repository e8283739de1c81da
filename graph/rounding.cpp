#include "graph/rounding.h"

#include <cmath>

namespace assay {

bool may_be_stored_narrow(const Node& node) {
  return node.rounding != RoundingPoint::none && is_float(node.type) && !node.literal;
}

bool is_given_half(const Graph& graph, const Node& node) {
  return is_half(node.type) && is_given_narrow(graph, node);
}

bool is_given_narrow(const Graph& graph, const Node& node) {
  const Node* source = &node;
  while (is_half(source->type) || is_fp8(source->type)) {
    const bool selects = source->op == Op::elementwise && source->primitive() == Primitive::where;
    const auto is_filler = [&](size_t at) {
      return selects && graph.underlying(source->operands[at]).op == Op::constant;
    };
    if (source->op != Op::gather && !is_filler(1) && !is_filler(2))
      return source->op == Op::input || source->op == Op::cast || source->op == Op::placeholder;
    source = &graph.underlying(source->operands[!selects ? 0 : is_filler(1) ? 2 : 1]);
  }
  return false;
}

double least_normal_operand(Type type) {
  return std::ldexp(1.0,
                    format_of(type == Type::f16 || is_fp8(type) ? type : Type::f32).min_exponent);
}

bool are_softmax_weights(const Node& node) {
  return node.family == OperatorFamily::attention || node.family == OperatorFamily::softmax;
}

std::optional<OperandRoundingPoint> operand_rounding_point(const Graph& graph, const Node& product,
                                                           size_t side, Type narrowest) {
  const Node& own = graph.underlying(product.operands[side]);
  const Node& other = graph.underlying(product.operands[1 - side]);
  if (!is_float(product.type) || own.op == Op::input || own.op == Op::cast) return std::nullopt;
  const bool twice = are_softmax_weights(own);
  if (own.op != Op::placeholder && is_given_half(graph, own)) return std::nullopt;
  if (is_given_half(graph, other)) return OperandRoundingPoint{other.type, false, twice};
  // f16 holds every 8-bit float, so attention may weigh such values as if they were f16.
  if (twice && !is_half(narrowest) && is_given_narrow(graph, other))
    return OperandRoundingPoint{Type::f16, false, true};
  // An operator's result of that type has had its rounding. Attention's weights have not.
  if (!is_half(narrowest) || (own.is_operator_result() && own.type == narrowest))
    return std::nullopt;
  return OperandRoundingPoint{narrowest, true, twice};
}

}  // namespace assay
