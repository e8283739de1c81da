#include "planner/passes/operand_types.h"

#include <algorithm>

namespace assay {
namespace {

const Term& operand_term(const Region& region, size_t side) {
  return region.terms[region.terms[region.core_term()].operands[side]];
}

bool holds_all(Type wide, Type narrow) {
  if (is_float(wide) || is_float(narrow)) return is_float(narrow) && promoted(wide, narrow) == wide;
  return least_value(wide) <= least_value(narrow) && greatest_value(narrow) <= greatest_value(wide);
}

/// The operand's values are of its type, where a computed one's are held in the working type.
bool is_exact(const Region& region, size_t side) {
  const Term& term = operand_term(region, side);
  return term.op == Op::cast ||
         (term.op == Op::input && region.views[term.which].type == term.type);
}

bool is_fp8_operand(const Region& region, size_t side) {
  return is_fp8(operand_term(region, side).type) && is_exact(region, side);
}

bool is_computed(const Graph& graph, const Region& region, size_t side) {
  const Term& term = operand_term(region, side);
  if (term.op != Op::input) return false;
  const Op op = graph.underlying(region.views[term.which].source).op;
  return op != Op::input && op != Op::cast;
}

std::optional<Type> half_factors(const Graph& graph, const Region& region,
                                 const Contract& contract) {
  if (region.pattern == Pattern::attention) {
    const Type type = region.views.front().type;
    const auto is_alike = [&](const View& view) { return view.type == type; };
    if (!std::ranges::all_of(region.views, is_alike)) return std::nullopt;
    if (is_fp8(type) && !is_half(graph.narrowest_input_type())) return Type::f16;
    return is_half(type) ? std::optional(type) : std::nullopt;
  }
  if (is_fp8_operand(region, 0) && is_fp8_operand(region, 1)) return Type::f16;
  for (const size_t side : {0, 1}) {
    const Type type = operand_term(region, side).type;
    if (!is_half(type) || !is_exact(region, side)) continue;
    // The contract would let any computed operand be rounded. Unless the user allows more, only
    // one that the graph itself gives this type is, so nothing overflows that fits its type.
    if (operand_term(region, 1 - side).type == type ||
        (narrow_storage(graph, contract) == type && is_computed(graph, region, 1 - side))) {
      return type;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Type> unchanged_type(const Region& region, size_t side) {
  const Type stored = region.views[region.operand_view(side)].type;
  for (const Term* term = &operand_term(region, side); term->op != Op::input;
       term = &region.terms[term->operands[0]]) {
    if (!holds_all(term->type, stored)) return std::nullopt;
  }
  return stored;
}

std::optional<Type> fp8_operand_type(const Region& region) {
  if (region.operand_type != Type::f16) return std::nullopt;
  const auto type_of = [&](size_t side) {
    if (region.pattern == Pattern::attention) return region.views[side].type;
    return is_fp8_operand(region, side) ? operand_term(region, side).type : Type::f16;
  };
  return is_fp8(type_of(0)) && type_of(0) == type_of(1) ? std::optional(type_of(0)) : std::nullopt;
}

std::optional<Type> narrow_storage(const Graph& graph, const Contract& contract) {
  const Type narrowest = graph.narrowest_input_type();
  const bool narrows = contract.allows(Permission::narrow) && is_half(narrowest);
  return narrows ? std::optional(narrowest) : std::nullopt;
}

std::optional<Type> narrow_operand_type(const Graph& graph, const Region& region,
                                        const Contract& contract) {
  if (region.pattern != Pattern::matmul && region.pattern != Pattern::attention)
    return std::nullopt;
  const Type sums = region.core->type;
  if (!is_float(sums)) {
    const auto type = unchanged_type(region, 0);
    const bool bytes =
        type && (type == Type::i8 || type == Type::u8) && type == unchanged_type(region, 1);
    return bytes && byte_size(sums) <= 4 ? type : std::nullopt;
  }
  if (region.working != Type::f32) return std::nullopt;
  if (const auto half = half_factors(graph, region, contract)) return half;
  return contract.allows(Permission::tf32) ? std::optional(Type::f32) : std::nullopt;
}

}  // namespace assay
