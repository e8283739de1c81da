// Reads a graph file (.assay). docs/graph-language.md describes the language.
// Errors show the line, with a caret.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "contracts/contract.h"
#include "graph/graph.h"

namespace assay {

/// The text of each imported file, by its path from the graph file's folder.
using Imports = std::map<std::string, std::string>;

/// What to compute, and how exactly.
struct Specification {
  Graph graph;
  Contract contract;
  Imports imports;  ///< Shipped libraries are not among them.
};

/// `name` stands for the text in messages. Files are imported from beside it, or else, for a graph
/// that was saved with its imports, from `saved` alone.
Specification parse_graph(std::string_view text, const std::string& name,
                          const Imports* saved = nullptr);
Specification read_graph(const std::string& path, const Imports* saved = nullptr);

}  // namespace assay
