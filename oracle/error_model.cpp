#include "oracle/error_model.h"

#include "graph/rounding.h"
#include "oracle/encoding.h"

namespace assay::oracle {

Precision Precision::of(Type type, bool flushing) {
  const FloatFormat format = format_of(type);
  const int underflow = flushing ? format.min_exponent : format.min_exponent - format.precision + 1;
  return {format, std::ldexp(1.0, -format.precision), std::ldexp(1.0, underflow),
          greatest_finite(format)};
}

ErrorModel::ErrorModel(const Graph& graph, Contract promised)
    : contract(std::move(promised)),
      narrowest(graph.narrowest_input_type()),
      wide(graph.working_type() == Type::f64) {
  working = Precision::of(graph.working_type(), true);
  // f16's subnormals are large enough to matter, and hardware keeps them unless told otherwise.
  const Precision narrow =
      Precision::of(narrowest, narrowest != Type::f16 || contract.allows(Permission::ftz));
  accumulating = contract.allows(Permission::narrow_accumulate) ? narrow : working;
  if (contract.allows(Permission::narrow_accumulate) && !wide && !is_half(narrowest)) {
    fp8_sums = accumulating;
    fp8_sums->format.precision = fp8_sum_bits;
    fp8_sums->unit = std::ldexp(1.0, -fp8_sum_bits);
  }
  if (contract.allows(Permission::narrow)) stored = narrow;
}

ErrorModel ErrorModel::for_a_user(const Graph& graph) const {
  ErrorModel model = *this;
  model.freedoms = std::make_shared<std::vector<NodeFreedom>>(freedoms_of(graph));
  return model;
}

Adder ErrorModel::adder_of(const Graph& graph, const Node& product) const {
  const auto is_narrow = [&](NodeId id) { return is_given_narrow(graph, graph.underlying(id)); };
  const auto has_8_bits = [&](NodeId id) {
    return is_narrow(id) && is_fp8(graph.underlying(id).type);
  };
  if (wide) return Adder::ordinary;
  if (std::ranges::all_of(product.operands, has_8_bits)) return Adder::fp8_tensor_core;
  return contract.allows(Permission::tf32) || (stored && is_half(narrowest)) ||
                 std::ranges::any_of(product.operands, is_narrow)
             ? Adder::tensor_core
             : Adder::ordinary;
}

std::optional<Precision> ErrorModel::storage_of(const Node& node, NodeId id,
                                                std::optional<Type> output) const {
  const NodeFreedom freedom = freedom_at(id);
  const bool is_unscaled = contract.allows(Permission::eager) && freedom.is_stored_unscaled;
  if (is_unscaled || (stored && may_be_stored_narrow(node)))
    return stored ? *stored : Precision::of(node.type, true);
  if (stored && freedom.is_inner) {
    // A square that overflows inside a norm is a fault. An exponential that does is divided by.
    Precision inner = *stored;
    if (node.op != Op::elementwise || node.primitive() != Primitive::exp)
      inner.largest = working.largest;
    return inner;
  }
  // An output is rounded once in any case.
  if (!contract.allows(Permission::eager) || !freedom.is_stored_eagerly || output == node.type)
    return std::nullopt;
  return Precision::of(node.type, node.type != Type::f16 || contract.allows(Permission::ftz));
}

}  // namespace assay::oracle
