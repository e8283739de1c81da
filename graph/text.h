// A graph's core nodes as text for a person to read, with their rounding points. Nothing parses it.
#pragma once

#include "graph/graph.h"

namespace assay {

/// As "reduce sum axis=1".
std::string operation_text(const Graph& graph, const Node& node);

std::string to_text(const Graph& graph);

}  // namespace assay
