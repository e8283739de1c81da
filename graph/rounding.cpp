#include "graph/rounding.h"

namespace assay {

bool may_be_stored_narrow(const Node& node) {
  return node.rounding != RoundingPoint::none && is_float(node.type) && !node.literal;
}

bool is_given_half(const Node& node) {
  return is_half(node.type) && (node.op == Op::input || node.op == Op::cast);
}

std::optional<OperandRoundingPoint> operand_rounding_point(const Graph& graph, const Node& product,
                                                           size_t side, Type narrowest) {
  const Node& own = graph.underlying(product.operands[side]);
  const Node& other = graph.underlying(product.operands[1 - side]);
  if (!is_float(product.type) || own.op == Op::input || own.op == Op::cast) return std::nullopt;
  const bool twice =
      own.family == OperatorFamily::attention || own.family == OperatorFamily::softmax;
  if (is_given_half(other)) return OperandRoundingPoint{other.type, false, twice};
  // An operator's result of that type has had its rounding. Attention's weights have not.
  if (!is_half(narrowest) || (own.is_operator_result() && own.type == narrowest))
    return std::nullopt;
  return OperandRoundingPoint{narrowest, true, twice};
}

}  // namespace assay
