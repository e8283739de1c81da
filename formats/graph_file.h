// Reads a graph file (.assay). docs/graph-language.md describes the language.
// Errors show the line, with a caret.
#pragma once

#include <string>
#include <string_view>

#include "contracts/contract.h"
#include "graph/graph.h"

namespace assay {

/// What to compute, and how exactly.
struct Specification {
  Graph graph;
  Contract contract;
};

/// `name` stands for the text in messages.
Specification parse_graph(std::string_view text, const std::string& name);
Specification read_graph(const std::string& path);

}  // namespace assay
