#include "graph/recurrence.h"

#include <set>

#include "graph/builder.h"
#include "support/text.h"

namespace assay {
namespace {

/// It depends on no input, so a body can compute it for itself.
bool is_spelled_out(const Graph& graph, NodeId id) {
  const Node& source = graph.underlying(id);
  return source.literal || (source.operands.empty() && source.op != Op::input);
}

/// Fills in what the result needs of the loop.
void collect_body(const Graph& graph, const ScanParts& loop, Recurrence& made) {
  std::set<NodeId> seen = {made.result};
  for (std::vector<NodeId> open = {made.result}; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    const Node& node = graph[id];
    std::vector<NodeId> needed = node.sources();
    if (node.op == Op::placeholder) {
      const auto state = std::ranges::find(loop.states, id, &ScanParts::State::placeholder);
      const auto slice = std::ranges::find(loop.sequences, id, &ScanParts::Sequence::placeholder);
      if (state != loop.states.end()) {
        made.states.push_back(*state);
        needed = {state->next};
      } else if (slice != loop.sequences.end()) {
        made.sequences.push_back(*slice);
      } else {
        fail("a scan cannot lie in the body of another");
      }
    } else if (node.is_in_a_body) {
      if (node.op == Op::factor || graph.involves_domain(id))
        fail("a scan's body cannot hold a factorisation, or values of an exact domain");
      made.body.push_back(id);
    } else {
      if (!is_spelled_out(graph, id)) made.captured.push_back(id);
      continue;
    }
    for (const NodeId each : needed) {
      if (seen.insert(each).second) open.push_back(each);
    }
  }
  std::ranges::sort(made.body);
}

}  // namespace

NodeId GraphBuilder::placeholder(Type type, const Shape& shape, NodeId source) {
  if (is_complex(type) || (source >= 0 && graph[source].domain.is_exact()))
    fail("a scan's states and sequences must be real floats, integers or bools");
  return add({.op = Op::placeholder,
              .type = type,
              .shape = shape,
              .attributes = Placeholder{placeholders_++, source}});
}

NodeId GraphBuilder::recurrence(const ScanParts& loop, NodeId result, bool is_stacked) {
  if (any_complex({result})) {
    return by_parts({result},
                    [&](const auto& part) { return recurrence(loop, part[0], is_stacked); });
  }
  const auto made = std::make_shared<Recurrence>(Recurrence{{loop.steps}, result, is_stacked});
  collect_body(graph, loop, *made);
  Node node{.op = Op::recurrence, .type = graph[result].type, .shape = graph[result].shape};
  if (is_stacked) node.shape.insert(node.shape.begin(), loop.steps);
  check_shape(node.shape);
  for (const ScanParts::State& state : made->states) {
    node.operands.push_back(state.initial);
    if (!is_stacked && state.placeholder == result)
      node.type = promoted(node.type, graph[state.next].type).value_or(node.type);
  }
  for (const ScanParts::Sequence& sequence : made->sequences)
    node.operands.push_back(sequence.source);
  node.operands.insert(node.operands.end(), made->captured.begin(), made->captured.end());
  if (std::ranges::any_of(node.operands, [&](NodeId id) { return graph[id].is_in_a_body; }))
    fail("a scan cannot lie in the body of another");
  if (node.operands.empty()) return broadcast(result, node.shape);
  node.attributes = std::shared_ptr<const Recurrence>(made);
  return add(node);
}

std::vector<NodeId> needed_recurrences(const Graph& graph) {
  if (!graph.has(Op::recurrence)) return {};
  std::vector<NodeId> found;
  const std::vector<bool> needed = graph.behind_outputs();
  for (NodeId id = 0; id < std::ssize(needed); ++id) {
    if (needed[id] && graph[id].op == Op::recurrence) found.push_back(id);
  }
  return found;
}

double work_of_a_step(const Graph& graph, const Node& recurrence,
                      const std::vector<int64_t>& dims) {
  double work = 0;
  for (const NodeId id : recurrence.recurrence().body) {
    const Node& node = graph[id];
    if (node.is_index_map()) continue;
    work += elements(node.shape, dims) *
            (node.op == Op::contract ? elements({graph[node.operands[0]].shape.back()}, dims) : 1);
  }
  return work;
}

}  // namespace assay
