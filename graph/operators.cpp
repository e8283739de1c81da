#include "graph/operators.h"

#include "graph/definitions.h"
#include "support/text.h"

namespace assay {

const std::vector<Operator>& all_operators() {
  static const std::vector<Operator> catalogue = [] {
    std::vector<Operator> all;
    for (const auto& family :
         {elementwise_operators(), shape_operators(), reduction_operators(), layer_operators()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  return catalogue;
}

NodeId apply_operator(GraphBuilder& builder, const std::string& name,
                      const std::vector<Argument>& arguments) {
  std::vector<std::string> names;
  for (const Operator& candidate : all_operators()) {
    if (candidate.name != name) {
      names.push_back(candidate.name);
      continue;
    }
    builder.origin = name;
    try {
      const NodeId result = candidate.define(Call(builder, candidate.parameters, arguments));
      builder.graph.nodes[static_cast<size_t>(result)].visible = true;
      builder.origin.clear();
      return result;
    } catch (const Error& error) {
      builder.origin.clear();
      fail("{}: {}", name, error.what());
    }
  }
  fail("there is no operator '{}'{}", printable(name), suggestion(name, names));
}

}  // namespace assay
