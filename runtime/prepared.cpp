#include "runtime/prepared.h"

#include "planner/passes/constants.h"
#include "runtime/inputs/inputs.h"
#include "runtime/session.h"

namespace assay {
namespace {

/// For each value, the last step that reads it while preparing; past the last if calls read it.
std::vector<size_t> last_needs(const Plan& plan) {
  std::vector<size_t> last(plan.values.size());
  const auto need = [&](size_t value, size_t until) { last[value] = std::max(last[value], until); };
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    std::set<size_t> only_packed;
    for (const Lowered* each : step.kernels()) {
      if (each->is_constant) only_packed.merge(values_loaded(step, *each));
    }
    // The oracle reads all of a step's operands to explain its fault.
    for (const Lowered* each : step.kernels()) {
      for (const size_t value : each->is_constant ? std::set<size_t>() : values_loaded(step, *each))
        only_packed.erase(value);
      if (kernel::can_fault(each->kernel)) only_packed.clear();
    }
    for (const auto& [node, value] : step.reads) {
      const bool once = plan.values[step.writes].is_constant || only_packed.contains(value);
      need(value, once ? number : plan.steps.size());
    }
  }
  return last;
}

}  // namespace

Prepared prepare(const Executable& executable, std::map<size_t, Tensor> frozen,
                 const DimValues& dims, int threads) {
  const Graph& graph = executable.graph();
  const Plan& plan = executable.plan;
  const std::vector<size_t> last = last_needs(plan);
  Session session(executable, dims, threads);
  Prepared made{std::move(frozen)};
  for (auto& [position, tensor] : made.values) tensor = as_declared(graph, position, tensor, dims);
  for (size_t at = 0; at < plan.values.size(); ++at) {
    if (plan.values[at].home == Stored::Home::table)
      made.values[at] = graph.nodes[plan.values[at].position].table();
  }
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    {
      Leaves leaves;
      for (const auto& [node, value] : step.reads) {
        if (made.values.contains(value)) leaves[node] = made.values[value];
      }
      if (const Stored& result = plan.values[step.writes]; result.is_constant) {
        made.values[step.writes] =
            allocate(result.type, evaluate(result.shape, {}), evaluate(result.strides, {}));
        session.run_alone(number, leaves, made.values[step.writes]);
      } else if (std::ranges::any_of(step.kernels(), &Lowered::is_constant)) {
        made.workspaces[number] = session.run_constant_kernels(number, leaves);
      }
    }
    for (const auto& [node, value] : step.reads) {
      if (last[value] != number || !made.values.contains(value)) continue;
      made.values[value].data = nullptr;
      made.values[value].owner.reset();
    }
  }
  return made;
}

}  // namespace assay
