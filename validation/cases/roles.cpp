#include "validation/cases/roles.h"

#include <algorithm>
#include <cmath>

#include "graph/recurrence.h"
#include "oracle/encoding.h"

namespace assay {
namespace {

constexpr size_t most_thresholds = 64;
constexpr int64_t greatest_exponent = 20;

/// The finite number that a node repeats, if that is all it is.
std::optional<long double> number_in(const Graph& graph, NodeId id, const DimValues& dims) {
  while (graph[id].is_index_map()) id = graph[id].operands[0];
  const Node& node = graph[id];
  if (node.op == Op::size) return node.size().evaluate(dims);
  if (node.op != Op::constant || !std::isfinite(nearest_value<long double>(node.constant())))
    return std::nullopt;
  return nearest_value<long double>(node.constant());
}

/// Where a primitive jumps, or its domain ends.
std::set<long double> own_thresholds(const Node& node, size_t operand) {
  const long double width = 8 * byte_size(node.type);
  switch (node.primitive()) {
    case Primitive::floor:
    case Primitive::round: return {-1.5, -1, -0.5, 0.5, 1, 1.5, 2.5};
    case Primitive::asin:
    case Primitive::acos: return {-1, 1};
    case Primitive::pow: return {-3, -1, 0, 1, 2};
    case Primitive::shift_left:
    case Primitive::shift_right:
      return operand == 1 ? std::set<long double>{0, width} : std::set<long double>{};
    default: return {};
  }
}

/// Ties of a small float, and the peaks that give a block a scale which keeps them ties.
std::set<long double> ties_of(Type type) {
  const FloatFormat format = format_of(type);
  const long double half_step = std::ldexp(0.5L, -format.precision);
  const long double greatest = oracle::greatest_finite(format);
  return {-0.5 - half_step, 0.5 + half_step, 0.5 + 3 * half_step,
          std::ldexp(greatest, -std::ilogb(greatest)), 2};
}

InputRole role_in_a_scan(const Graph& graph, const Node& scan, NodeId operand) {
  const Recurrence& loop = scan.recurrence();
  const auto sequence = std::ranges::find(loop.sequences, operand, &ScanParts::Sequence::source);
  if (sequence == loop.sequences.end()) return {};
  const auto is_a_product = [&](const ScanParts::State& state) {
    const Node& next = graph[state.next];
    return next.op == Op::elementwise && next.primitive() == Primitive::mul &&
           std::ranges::is_permutation(next.operands,
                                       std::array{state.placeholder, sequence->placeholder});
  };
  return {.axis = 0, .multiplied = std::ranges::any_of(loop.states, is_a_product), .carried = true};
}

/// The role that `node`, which has the role `own`, gives to one of its operands.
InputRole operand_role(const Graph& graph, const Node& node, size_t operand, const InputRole& own,
                       const DimValues& dims) {
  const size_t rank = graph[node.sources()[operand]].shape.size();
  InputRole role = own;
  switch (node.op) {
    case Op::argsort: return {node.axis()};
    case Op::scan: return {.axis = node.axis(), .thresholds = own.thresholds};
    case Op::reduce:
      return {.axis = node.axis(),
              .thresholds = own.thresholds,
              .multiplied = node.reduction() == Reduction::product};
    case Op::recurrence: return role_in_a_scan(graph, node, node.operands[operand]);
    case Op::cast:
      if (is_float(node.type) && bit_size(node.type) <= 8)
        role.thresholds.merge(ties_of(node.type));
      return role;
    case Op::nonzero: return {.thresholds = {0}};
    case Op::factor:
      return {.pivots = operand == 0 && (node.factorisation() == Factorisation::cholesky ||
                                         node.factorisation() == Factorisation::triangular_solve)};
    case Op::algebra:
      return {.divisor = operand == 1 && node.algebra() == Algebra::padic_div,
              .pivots = operand == 0 &&
                        (node.algebra() == Algebra::solve || node.algebra() == Algebra::rank)};
    case Op::contract: {
      const OperatorFamily weights = graph.underlying(node.operands[0]).family;
      return {.axis = rank - 1 - operand,
              .right_operand = operand == 1,
              .factor = true,
              .averaged = operand == 1 && (weights == OperatorFamily::attention ||
                                           weights == OperatorFamily::softmax),
              .scored = operand == 0 && own.scored};
    }
    case Op::gather:
    case Op::scatter:
    case Op::scatter_add:
      if (operand == 1)
        return {.index_limit = graph[node.operands[0]].shape[node.axis()].evaluate(dims)};
      return operand == 2 ? InputRole{node.axis()} : own;
    case Op::elementwise: {
      const bool integers = !is_float(node.type);
      role.index_limit.reset();
      role.scored = own.scored || node.primitive() == Primitive::exp;
      const auto is = [&](Primitive primitive, size_t which) {
        return integers && node.primitive() == primitive && operand == which;
      };
      role.divisor = is(Primitive::div, 1) || is(Primitive::remainder, 1) || is(Primitive::log2, 0);
      role.radicand = is(Primitive::sqrt, 0) || is(Primitive::pow, 1) || is(Primitive::log2, 0);
      // A power of a value of any size must stay within reach.
      if (is(Primitive::pow, 1) &&
          (node.domain.is_ordered() || node.domain.kind == Domain::Kind::qp))
        role.index_limit = greatest_exponent + 1;
      // A constant exponent that is not negative needs no inverse.
      if (is(Primitive::pow, 0) && node.domain.is_exact())
        role.divisor = number_in(graph, node.operands[1], dims).value_or(0) < 0;
      role.packed = (integers && own.packed) || is(Primitive::shift_right, 0) ||
                    is(Primitive::bitwise_and, 0) || node.primitive() == Primitive::bitcast;
      role.thresholds.merge(own_thresholds(node, operand));
      const bool compares = is_comparison(node.primitive()) ||
                            node.primitive() == Primitive::maximum ||
                            node.primitive() == Primitive::minimum;
      if (const auto other =
              compares ? number_in(graph, node.operands[1 - operand], dims) : std::nullopt)
        role.thresholds.insert(*other);
      return role;
    }
    case Op::transpose:
      if (own.axis) role.axis = node.permutation()[*own.axis];
      return role;
    case Op::reshape:
      // Counted from the back, which is right for the reshapes that broadcasting adds.
      role.axis.reset();
      if (own.axis && *own.axis + rank >= node.shape.size())
        role.axis = *own.axis + rank - node.shape.size();
      return role;
    default: return role;
  }
}

}  // namespace

std::map<NodeId, InputRole> roles_of(const Graph& graph, const std::set<NodeId>& roots,
                                     const std::set<NodeId>& leaves, const DimValues& dims) {
  std::map<NodeId, InputRole> roles;
  for (const NodeId root : roots) roles[root] = {};
  // Operands have lower numbers, so a node's role is complete when its turn comes.
  for (auto each = roles.end(); each != roles.begin();) {
    const auto& [id, own] = *--each;
    if (leaves.contains(id)) continue;
    const std::vector<NodeId> sources = graph[id].sources();
    for (size_t i = 0; i < sources.size(); ++i) {
      const InputRole given = operand_role(graph, graph[id], i, own, dims);
      InputRole& role = roles[sources[i]];
      if (given.axis) {
        role.axis = given.axis;
        role.right_operand = given.right_operand;
        role.factor = given.factor;
        role.averaged = given.averaged;
        role.carried = given.carried;
      }
      if (role.thresholds.size() < most_thresholds)
        role.thresholds.insert(given.thresholds.begin(), given.thresholds.end());
      if (given.index_limit)
        role.index_limit =
            std::min(*given.index_limit, role.index_limit.value_or(*given.index_limit));
      role.divisor = role.divisor || given.divisor;
      role.radicand = role.radicand || given.radicand;
      role.multiplied = role.multiplied || given.multiplied;
      role.packed = role.packed || given.packed;
      role.scored = role.scored || given.scored;
      role.pivots = role.pivots || given.pivots;
    }
  }
  return roles;
}

}  // namespace assay
