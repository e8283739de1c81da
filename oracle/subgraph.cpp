#include "oracle/subgraph.h"

#include <set>

#include "graph/gluing.h"
#include "support/text.h"

namespace assay::oracle {
namespace {

/// The nodes that `root` is computed from, going no further than those that `stops` picks.
template <class Stops>
std::set<NodeId> reachable(const Graph& graph, NodeId root, Stops stops) {
  std::set<NodeId> found = {root};
  for (std::vector<NodeId> open = {root}; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    if (stops(id)) continue;
    for (const NodeId source : graph[id].sources()) {
      if (found.insert(source).second) open.push_back(source);
    }
  }
  return found;
}

bool is_whole(const Subgraph& subgraph, const Node& call) {
  const auto is_argument = [&](NodeId id) { return contains(call.operands, id); };
  const std::set<NodeId> inside = reachable(*subgraph.graph, call.call().body, is_argument);
  return std::none_of(inside.begin(), inside.end(),
                      [&](NodeId id) { return subgraph.leaves.contains(id) && !is_argument(id); });
}

}  // namespace

std::optional<Type> output_type(const Subgraph& subgraph, const Vertex& vertex) {
  if (vertex.node != &subgraph.graph->underlying(subgraph.root)) return std::nullopt;
  return subgraph.type;
}

std::vector<Vertex> vertices_of(const Subgraph& subgraph) {
  const Graph& graph = *subgraph.graph;
  std::vector<Vertex> vertices;
  std::map<NodeId, size_t> positions;
  for (const NodeId id : reachable(graph, subgraph.root,
                                   [&](NodeId each) { return subgraph.leaves.contains(each); })) {
    const Node& node = graph[id];
    Vertex vertex{id, &node, evaluate(node.shape, subgraph.dims)};
    if (const auto leaf = subgraph.leaves.find(id); leaf != subgraph.leaves.end()) {
      ensure(leaf->second.shape == vertex.shape, "a leaf has its node's shape");
      vertex.leaf = &leaf->second;
      if (subgraph.radii.contains(id)) vertex.radii = &subgraph.radii.at(id);
    } else if (node.op == Op::table) {
      vertex.leaf = &node.table();
    } else {
      ensure(node.op != Op::input, "every input of a subgraph is given");
      if (node.op == Op::factor) {
        throw Error(
            graph.source, node.place,
            fmt::format(
                "{}: a factorisation is judged by its residual, so its results must be outputs",
                node.origin));
      }
      if (const Size* size = node.size_attribute()) vertex.size = size->evaluate(subgraph.dims);
      for (const NodeId source : node.sources()) vertex.operands.push_back(positions.at(source));
      if (node.op == Op::call && !node.is(Composite::attention) && is_whole(subgraph, node)) {
        vertex.operands.push_back(positions.at(node.operands[0]));
      }
    }
    positions[id] = vertices.size();
    vertices.push_back(std::move(vertex));
  }
  return vertices;
}

void fail_on_index(const Subgraph& subgraph, const Vertex& vertex, WideInt index, int64_t extent) {
  for (const auto& gluing : subgraph.graph->gluings) {
    if (gluing->glued != vertex.id) continue;
    throw DomainError(subgraph.graph->source, vertex.node->place,
                      gluing->is_constancy ? "the section is not locally constant"
                                           : "glue: the sections do not glue");
  }
  throw DomainError(subgraph.graph->source, vertex.node->place,
                    fmt::format("{}: index {} is out of range for an axis of {}",
                                vertex.node->origin, index, extent));
}

void fail_on_integer(const Subgraph& subgraph, const Vertex& vertex) {
  const auto cause = [&] {
    if (vertex.node->domain.is_exact()) return "a residue that is not a unit has no inverse";
    switch (vertex.node->primitive()) {
      case Primitive::sqrt: return "a negative integer has no square root";
      case Primitive::log2: return "an integer below 1 has no logarithm";
      case Primitive::pow: return "an integer has no negative power";
      default: return "an integer is divided by zero";
    }
  };
  throw DomainError(subgraph.graph->source, vertex.node->place, cause());
}

}  // namespace assay::oracle
