// The operator catalogue. Each operator is one definition: a name, parameters, and a term over
// the core. Its shape rule, oracle and generic lowering all follow from that term.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/arguments.h"

namespace assay {

struct Operator {
  std::string name;
  std::string parameters;  ///< As Call reads them.
  std::function<NodeId(const Call&)> define;
};

const std::vector<Operator>& all_operators();

/// Adds a call to the graph. An Error names the operator.
NodeId apply_operator(GraphBuilder& builder, const std::string& name,
                      const std::vector<Argument>& arguments);

}  // namespace assay
