#include "planner/passes/constants.h"

#include <algorithm>

#include "planner/passes/passes.h"

namespace assay {

bool has_no_dims(const Shape& sizes) {
  return std::ranges::all_of(sizes, [](const Size& size) { return size.constant().has_value(); });
}

bool can_be_frozen(const Graph& graph, size_t input) {
  const Input& declared = graph.inputs[input];
  return !graph.is_overwritten(input) && !declared.garbage &&
         !graph[declared.node].domain.has_handles() && has_no_dims(graph[declared.node].shape) &&
         has_no_dims(declared.layout.strides) &&
         (!declared.range ||
          has_no_dims({declared.range->first.size, declared.range->second.size}));
}

std::vector<bool> constant_nodes(const Graph& graph, const std::set<size_t>& frozen) {
  std::vector<bool> constant(graph.nodes.size());
  const auto is_constant = [&](NodeId id) { return constant[static_cast<size_t>(id)]; };
  for (size_t id = 0; id < graph.nodes.size() && !frozen.empty(); ++id) {
    const Node& node = graph.nodes[id];
    const Size* size = node.size_attribute();
    constant[id] = node.op == Op::input
                       ? frozen.contains(static_cast<size_t>(node.input()))
                       : node.op != Op::recurrence && !node.is_in_a_body &&
                             !node.domain.has_handles() && has_no_dims(node.shape) &&
                             (size == nullptr || size->constant()) &&
                             std::ranges::all_of(node.operands, is_constant) &&
                             std::ranges::all_of(node.sources(), is_constant);
  }
  return constant;
}

std::set<size_t> values_loaded(const Step& step, const Lowered& lowered) {
  std::set<size_t> values;
  for (const size_t buffer : kernel::buffers_loaded(lowered.kernel)) {
    if (buffer < step.region.views.size())
      values.insert(step.reads.at(step.region.views[buffer].source));
  }
  return values;
}

void mark_constants(Planning& planning) {
  Plan& plan = planning.plan;
  const std::set<size_t>& frozen = planning.options.preferences.frozen;
  const std::vector<bool> constant = constant_nodes(planning.graph, frozen);
  for (size_t at = 0; at < plan.values.size(); ++at) {
    Stored& value = plan.values[at];
    value.is_constant =
        at < planning.graph.inputs.size() ? frozen.contains(at) : value.home == Stored::Home::table;
  }
  for (Step& step : plan.steps) {
    bool reads_constants = true;
    for (View& view : step.region.views) {
      view.is_constant = !frozen.empty() && plan.values[step.reads.at(view.source)].is_constant &&
                         view.offset.constant() && has_no_dims(view.shape);
      reads_constants = reads_constants && view.is_constant;
    }
    Stored& written = plan.values[step.writes];
    written.is_constant = reads_constants && written.home == Stored::Home::slot &&
                          constant[static_cast<size_t>(step.region.root)];
  }
}

}  // namespace assay
