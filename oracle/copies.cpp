#include "oracle/copies.h"

#include <numeric>

#include "graph/literals.h"
#include "oracle/encoding.h"
#include "oracle/oracle.h"
#include "oracle/reference/positions.h"
#include "support/text.h"

namespace assay::oracle {
namespace {

/// Whether the root depends on `source`, and only by way of the operands that nodes copy from.
bool only_copies(const Subgraph& subgraph, NodeId source) {
  const Graph& graph = *subgraph.graph;
  const std::vector<bool> needed = graph.behind(subgraph.root);
  std::set<NodeId> dependent = {source};
  for (NodeId id = source + 1; id <= subgraph.root; ++id) {
    const std::vector<NodeId> sources = needed[id] ? graph[id].sources() : std::vector<NodeId>{};
    for (size_t at = 0; at < sources.size(); ++at) {
      if (!dependent.contains(sources[at])) continue;
      if (!contains(selected_operands(graph[id]), at)) return false;
      dependent.insert(id);
    }
  }
  return dependent.contains(subgraph.root);
}

}  // namespace

std::optional<Extents> copied_positions(Subgraph subgraph, NodeId source,
                                        const ErrorModel& error_model) {
  if (!only_copies(subgraph, source)) return std::nullopt;
  const Node& node = (*subgraph.graph)[source];
  subgraph.type = is_float(node.type) ? Type::f64 : Type::i64;
  const auto with_labels = [&](int sign) {
    const Tensor labels = allocate(subgraph.type, evaluate(node.shape, subgraph.dims));
    for (int64_t at = 0, count = labels.count(); at < count; ++at)
      store_value(labels, at, sign * (at + 1));
    subgraph.leaves[source] = labels;
    return approximate(subgraph, error_model, 1);
  };
  // Only a copy changes its sign with the labels.
  const Tensor plus = with_labels(1);
  const Tensor minus = with_labels(-1);
  Extents positions(static_cast<size_t>(plus.count()), -1);
  for (int64_t at = 0; at < std::ssize(positions); ++at) {
    const auto label = value_at<double>(plus, at);
    if (label > 0 && label == -value_at<double>(minus, at))
      positions[at] = static_cast<int64_t>(label) - 1;
  }
  return positions;
}

std::optional<Extents> elementwise_positions(Subgraph subgraph, NodeId source) {
  const Node& node = (*subgraph.graph)[source];
  subgraph.leaves[source] = allocate(node.type, evaluate(node.shape, subgraph.dims));
  const std::vector<Vertex> vertices = vertices_of(subgraph);
  std::vector<std::shared_ptr<Extents>> found(vertices.size());
  for (size_t at = 0; at < vertices.size(); ++at) {
    const Vertex& vertex = vertices[at];
    const auto own = [&] { return std::make_shared<Extents>(element_count(vertex.shape)); };
    if (vertex.id == source) {
      found[at] = own();
      std::iota(found[at]->begin(), found[at]->end(), 0);
    }
    for (const size_t operand : vertex.operands) {
      if (!found[operand]) continue;
      if (vertex.node->is_index_map()) {
        found[at] = own();
        for (int64_t position = 0; position < std::ssize(*found[at]); ++position)
          (*found[at])[position] = (*found[operand])[source_position(vertices, vertex, position)];
        continue;
      }
      const bool is_elementwise = vertex.node->op == Op::elementwise || vertex.node->op == Op::cast;
      if (!is_elementwise || (found[at] && *found[at] != *found[operand])) return std::nullopt;
      found[at] = found[operand];
    }
  }
  return found.back() ? std::optional(*found.back()) : std::nullopt;
}

}  // namespace assay::oracle
