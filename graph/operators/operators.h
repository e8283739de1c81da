// The operators that are written in C++. Each is one definition: a name, parameters, and a term
// over the core. Its shape rule, oracle and generic lowering all follow from that term.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/operators/arguments.h"

namespace assay {

/// One node, or several. A caller who wants fewer takes the first ones.
struct Results : std::vector<NodeId> {
  Results() = default;
  Results(NodeId only) { push_back(only); }  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<NodeId> several) : std::vector<NodeId>(several) {}
};

struct Operator {
  std::string name;
  std::string parameters;  ///< As Call reads them.
  std::function<Results(const OperatorCall&)> define;
  std::string summary;  ///< Its entry in docs/reference/operators.md.
};

const std::vector<Operator>& all_operators();
/// Null if there is none of that name.
const Operator* operator_named(const std::string& name);

/// Adds a call to the graph. An Error names the operator.
Results apply_operator(GraphBuilder& builder, const std::string& name,
                       const std::vector<Argument>& arguments);

}  // namespace assay
