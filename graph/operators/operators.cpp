#include "graph/operators/operators.h"

#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {

const std::vector<Operator>& all_operators() {
  static const std::vector<Operator> catalogue = [] {
    std::vector<Operator> all;
    for (const auto& family :
         {elementwise_operators(), shape_operators(), function_operators(), complex_operators(),
          index_operators(), selection_operators(), matrix_operators(), reduction_operators(),
          contraction_operators(), layer_operators(), window_operators(), attention_operators(),
          transform_operators(), exact_operators(), polynomial_operators(), sheaf_operators(),
          bitcast_operators(), scan_operators()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  return catalogue;
}

const Operator* operator_named(const std::string& name) {
  const auto found = std::ranges::find(all_operators(), name, &Operator::name);
  return found == all_operators().end() ? nullptr : &*found;
}

Results apply_operator(GraphBuilder& builder, const std::string& name,
                       const std::vector<Argument>& arguments) {
  const Operator* found = operator_named(name);
  if (found == nullptr) fail("there is no operator '{}'", printable(name));
  builder.origin = name;
  try {
    Results results = found->define(OperatorCall(builder, found->parameters, arguments));
    builder.graph.nodes[static_cast<size_t>(results.front())].rounding =
        RoundingPoint::operator_result;
    builder.origin.clear();
    return results;
  } catch (const Error& error) {
    builder.origin.clear();
    if (error.place().line != 0) throw;
    fail("{}: {}", name, error.what());
  }
}

}  // namespace assay
