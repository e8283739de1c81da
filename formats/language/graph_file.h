// Reads a graph file (.assay). docs/reference/graph-language.md describes the language.
// Errors show the line, with a caret.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "contracts/contract.h"
#include "domains/tensor/tensor.h"
#include "graph/graph.h"

namespace assay {

/// The text of each imported file, by its path from the graph file's folder.
using Imports = std::map<std::string, std::string>;

/// What to compute, and how exactly.
struct Specification {
  Graph graph;
  Contract contract;
  Imports imports;  ///< Shipped libraries are not among them.
  /// By an input's name: the tensor that a model holds for it, or that the model's shapes follow
  /// from. The graph takes no other.
  std::map<std::string, Tensor> weights;
  std::vector<std::string> model_files;  ///< If it was translated from them.
};

/// `name` stands for the text in messages. Files are imported from beside it, or else, for a graph
/// that was saved with its imports, from `saved` alone.
Specification parse_graph(std::string_view text, const std::string& name,
                          const Imports* saved = nullptr);

/// Reads statements one at a time, for a writer that needs each value's type and shape.
class GraphReader {
 public:
  GraphReader();
  ~GraphReader();
  GraphReader(const GraphReader&) = delete;
  GraphReader& operator=(const GraphReader&) = delete;

  void add_line(const std::string& line);
  [[nodiscard]] const Graph& graph() const;
  [[nodiscard]] NodeId node_named(const std::string& name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace assay
