#include "planner/fusion/block_products.h"

#include "planner/fusion/strides.h"

namespace assay {
namespace {

/// No sum of this many products of bytes leaves i32, even with one operand moved by 128.
constexpr int64_t deepest_block = 1 << 14;

/// The first node on the way down that is narrow, if nothing before it changes a value.
std::optional<NodeId> narrow_source(const Graph& graph, NodeId id,
                                    const std::function<bool(NodeId)>& is_stored) {
  const auto is_narrow = [&](NodeId each) { return bit_size(graph[each].type) <= 8; };
  for (bool is_in_a_view = false;; id = graph[id].operands[0]) {
    const Node& node = graph[id];
    if (!is_integer(node.type) || node.domain.is_exact()) return std::nullopt;
    const bool converts = is_conversion(node);
    const Type from = converts ? graph[node.operands[0]].type : node.type;
    const bool widens = converts && is_integer(from) &&
                        least_value(node.type) <= least_value(from) &&
                        greatest_value(from) <= greatest_value(node.type);
    is_in_a_view =
        is_in_a_view || node.op == Op::slice ||
        (node.op == Op::reshape && !only_moves_ones(graph[node.operands[0]].shape, node.shape));
    if (is_stored(id) || !(node.is_index_map() || (widens && !is_in_a_view)))
      return is_narrow(id) ? std::optional(id) : std::nullopt;
  }
}

}  // namespace

std::optional<std::array<NodeId, 2>> narrow_factors_of(
    const Graph& graph, const Node& product, const std::function<bool(NodeId)>& is_stored) {
  const int64_t depth = graph[product.operands[0]].shape.back().constant().value_or(0);
  if (product.type != Type::i32 || product.shape.size() != 3 || product.is_causal() || depth == 0 ||
      depth % 4 != 0 || depth > deepest_block)
    return std::nullopt;
  const auto left = narrow_source(graph, product.operands[0], is_stored);
  const auto right = narrow_source(graph, product.operands[1], is_stored);
  if (!left || !right || graph[*left].type == Type::u8) return std::nullopt;
  return std::array{*left, *right};
}

}  // namespace assay
