#include "oracle/error_model.h"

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
  if (contract.allows(Permission::narrow)) stored = narrow;
}

}  // namespace assay::oracle
