#include "graph/text.h"

#include "graph/recurrence.h"
#include "graph/rounding.h"
#include "support/text.h"

namespace assay {
namespace {

std::string node_name(NodeId id) { return fmt::format("%{}", id); }

std::string remarks_on(const Graph& graph, const Node& node, Type narrowest) {
  std::vector<std::string> remarks;
  if (!node.name.empty()) remarks.push_back(node.name);
  if (!node.origin.empty())
    remarks.push_back(fmt::format("{}, line {}", node.origin, node.place.line));
  if (graph.working_type() == narrowest) return join(remarks, "; ");
  if (may_be_stored_narrow(node))
    remarks.push_back(fmt::format("may round to {} under narrow", name_of(narrowest)));
  for (size_t side = 0; side < 2 && node.op == Op::contract; ++side) {
    if (const auto point = operand_rounding_point(graph, node, side, narrowest))
      remarks.push_back(fmt::format("{} may round to {}{}{}", node_name(node.operands[side]),
                                    name_of(point->type), point->twice ? " twice" : "",
                                    point->needs_permission ? " under narrow" : ""));
  }
  return join(remarks, "; ");
}

}  // namespace

std::string operation_text(const Graph& graph, const Node& node) {
  const auto named = [](auto kind) { return std::string(name_of(kind)); };
  const std::string causal = node.is_causal() ? " causal" : "";
  return std::visit(
      Match{[&](std::monostate) { return named(node.op); },
            [&](InputPosition own) { return fmt::format("input {}", own.position); },
            [&](const Constant& own) { return own.text; },
            [&](const Size& own) { return graph.text(own); },
            [&](Axis own) { return fmt::format("{} axis={}", named(node.op), own.axis); },
            [&](Reduce own) {
              return fmt::format("reduce {} axis={}", named(own.reduction), own.axis);
            },
            [&](Contraction) { return "contract" + causal; },
            [&](const Permutation& own) {
              return "transpose " + graph.text(Shape(own.begin(), own.end()));
            },
            [&](const Slice& own) {
              return fmt::format("slice axis={} start={} step={}", own.axis, graph.text(own.start),
                                 own.step);
            },
            [&](const CompositeCall& own) {
              return fmt::format("call {}{} body={}", named(own.composite), causal,
                                 node_name(own.body));
            },
            [&](const IndexTable&) { return named(node.op); },
            [&](Placeholder) { return named(node.op); },
            [&](const std::shared_ptr<const Recurrence>& own) {
              return fmt::format("recurrence {} {} states=[{}] slices=[{}]",
                                 own->is_stacked ? "each" : "last", node_name(own->result),
                                 join(own->states, ", ",
                                      [](const ScanParts::State& state) {
                                        return node_name(state.placeholder) + " -> " +
                                               node_name(state.next);
                                      }),
                                 join(own->sequences, ", ", [](const ScanParts::Sequence& each) {
                                   return node_name(each.placeholder);
                                 }));
            },
            [&](Primitive own) { return named(own); },
            [&](Factorisation own) { return named(own); }, [&](Algebra own) { return named(own); }},
      node.attributes);
}

std::string to_text(const Graph& graph) {
  const Type narrowest = graph.narrowest_input_type();
  std::vector<bool> is_needed(graph.nodes.size());
  for (const Output& output : graph.outputs) is_needed[output.node] = true;
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    for (const NodeId source : graph[id].sources())
      is_needed[source] = is_needed[source] || is_needed[id];
    if (!is_needed[id] || graph[id].op != Op::recurrence) continue;
    is_needed[graph[id].recurrence().result] = true;
    for (const ScanParts::State& state : graph[id].recurrence().states)
      is_needed[state.next] = true;
  }
  std::string text;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph[id];
    if (!is_needed[id]) continue;
    const std::string remarks = remarks_on(graph, node, narrowest);
    text +=
        fmt::format("{}: {}{} = {}{}{}\n", node_name(id), node.type_name(), graph.text(node.shape),
                    operation_text(graph, node),
                    node.operands.empty() ? "" : " (" + join(node.operands, ", ", node_name) + ')',
                    remarks.empty() ? "" : "  # " + remarks);
  }
  for (const Output& output : graph.outputs)
    text += fmt::format("output {}: {} = {}\n", output.name, name_of(output.type),
                        node_name(output.node));
  return text;
}

}  // namespace assay
