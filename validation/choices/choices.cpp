#include "validation/choices/choices.h"

namespace assay {
namespace {

/// Those that some output depends on, in the graph's order.
std::vector<NodeId> chosen_nodes(const Graph& graph) {
  if (graph.masks.empty() && !graph.has(Op::factor)) return {};
  std::vector<NodeId> found;
  const std::vector<bool> needed = graph.behind_outputs();
  for (NodeId id = 0; id < std::ssize(needed); ++id) {
    if (needed[id] && (graph[id].op == Op::factor || graph[id].tag.kind == Tag::Kind::mask))
      found.push_back(id);
  }
  return found;
}

}  // namespace

bool leaves_choices(const Graph& graph) { return !chosen_nodes(graph).empty(); }

KernelChoices read_choices(std::vector<Observation> results, const Judge& judge,
                           std::vector<StepOutcome>& tallies) {
  const Graph& graph = *results.at(0).expected.graph;
  KernelChoices found;
  for (const NodeId id : chosen_nodes(graph)) {
    const auto mask = std::ranges::find(graph.masks, id, &FreeMask::node);
    mask != graph.masks.end() ? read_mask(*mask, results, judge, tallies, found)
                              : read_factors(id, results, judge, tallies, found);
    if (found.failure) break;
    for (Observation& result : results) result.expected.leaves[id] = found.values.at(id);
  }
  return found;
}

}  // namespace assay
