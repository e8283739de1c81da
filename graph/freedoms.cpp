#include "graph/freedoms.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace assay {
namespace {

bool is_any_of(const Node& node, std::initializer_list<Primitive> primitives) {
  return node.op == Op::elementwise && contains(primitives, node.primitive());
}

bool adds_up(const Node& node) {
  return contains(std::array{Op::contract, Op::scan, Op::scatter_add}, node.op) ||
         (node.op == Op::reduce && node.reduction() == Reduction::sum);
}

bool is_rounded_arithmetic(const Node& node) {
  using enum Primitive;
  return is_float(node.type) &&
         (is_any_of(node, {add, sub, mul, div, square, sqrt}) ||
          (node.op == Op::elementwise && is_transcendental(node.primitive())));
}

bool computes_a_float(const Node& node) {
  const bool multiplies = node.op == Op::reduce && node.reduction() == Reduction::product;
  return is_rounded_arithmetic(node) ||
         (is_float(node.type) && (adds_up(node) || multiplies || node.op == Op::call));
}

/// An operand's last bit may decide its result, and ties must be tested there.
bool is_a_jump(const Node& node) {
  using enum Primitive;
  if (node.op == Op::cast) return !is_float(node.type) || bit_size(node.type) <= 8;
  return node.op == Op::argsort ||
         (node.op == Op::reduce && node.reduction() == Reduction::argmax) ||
         is_any_of(node, {floor, round, remainder, bitcast, eq, ne, lt, le});
}

bool has_few_bits(const Node& constant, int bits) {
  const auto value = nearest_value<long double>(constant.constant());
  if (!std::isnormal(value)) return true;
  const long double digits = std::ldexp(value, bits - 1 - std::ilogb(value));
  return digits == std::round(digits);
}

/// Sums and products of its inputs and of short constants, and nothing else that rounds.
bool is_polynomial(const Graph& graph, const std::vector<bool>& needed) {
  using enum Primitive;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph[id];
    if (!needed[id] || !is_float(node.type)) continue;
    if (node.op == Op::constant && !has_few_bits(node, short_operand_bits)) return false;
    if (!is_rounded_arithmetic(node) || is_any_of(node, {add, sub, mul, square})) continue;
    const Node& divisor = graph.underlying(node.operands.back());
    if (node.primitive() != div || divisor.op != Op::constant || !has_few_bits(divisor, 1))
      return false;
  }
  return true;
}

NodeId viewed_node(const Graph& graph, NodeId id) {
  return static_cast<NodeId>(&graph.underlying(id) - graph.nodes.data());
}

/// For each node, whether a needed one that `picks` takes is computed from it.
std::vector<bool> behind_any(const Graph& graph, const std::vector<bool>& needed,
                             bool (*picks)(const Node&)) {
  std::vector<bool> found(graph.nodes.size());
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    if (!needed[id] || !(found[id] || picks(graph[id]))) continue;
    for (const NodeId source : graph[id].sources()) found[source] = true;
  }
  return found;
}

}  // namespace

std::vector<NodeFreedom> freedoms_of(const Graph& graph) {
  using enum Primitive;
  const std::vector<bool> needed = graph.behind_outputs();
  const std::vector<bool> decides = behind_any(graph, needed, is_a_jump);
  const std::vector<bool> is_summed = behind_any(graph, needed, adds_up);
  const bool polynomial = is_polynomial(graph, needed);
  const bool pulls_back_a_loss = std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.origin == "vjp" && std::ranges::any_of(node.operands, [&](NodeId operand) {
             return graph[operand].op == Op::input && graph[operand].shape.empty();
           });
  });
  std::vector<NodeFreedom> freedoms(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph[id];
    if (!needed[id] || node.literal || node.domain.is_exact()) continue;
    NodeFreedom& own = freedoms[id];
    // These three end their domains at values that inputs often have.
    own.perturbs_operands = is_rounded_arithmetic(node) && !decides[id] && !node.is_in_a_body &&
                            !is_any_of(node, {asin, acos, atan2});
    own.spares_short_operands = polynomial || is_summed[id];
    own.is_inner = computes_a_float(node) && node.rounding == RoundingPoint::none;
    own.is_optional_cast = node.op == Op::cast && is_half(node.type) && !decides[id] &&
                           is_float(graph[node.operands[0]].type);
    // PyTorch's backward pass is made of operators too, with formulas of its own.
    const bool is_stored = node.is_operator_result() || node.origin == "vjp";
    if (is_stored && is_half(node.type) && computes_a_float(graph.underlying(id)))
      freedoms[viewed_node(graph, id)].is_stored_eagerly = true;
    if (pulls_back_a_loss && node.origin == "vjp" && node.is_operator_result() &&
        is_half(node.type))
      freedoms[viewed_node(graph, id)].is_stored_unscaled = true;
    for (const NodeId operand : node.is_index_map() ? std::vector<NodeId>{} : node.operands) {
      const Node& source = graph.underlying(operand);
      NodeFreedom& theirs = freedoms[viewed_node(graph, operand)];
      theirs.is_inner |= source.literal && is_float(source.type) && is_rounded_arithmetic(node);
      theirs.is_scaled |= source.op == Op::contract && is_any_of(node, {mul, div});
    }
  }
  return freedoms;
}

}  // namespace assay
