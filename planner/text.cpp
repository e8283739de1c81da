#include "planner/text.h"

#include "graph/text.h"
#include "kernel/ir/text.h"
#include "support/text.h"

namespace assay {
namespace {

std::string terms_text(const Graph& graph, const Plan& plan, const Step& step) {
  const Region& region = step.region;
  std::string text;
  for (size_t number = 0; number < region.views.size(); ++number) {
    const View& view = region.views[number];
    text += fmt::format("  view {}: {}{} of {}, strides {}\n", number, name_of(view.type),
                        graph.text(view.shape), plan.values[step.reads.at(view.source)].name,
                        graph.text(view.strides));
  }
  const auto name = [](size_t term) { return fmt::format("t{}", term); };
  for (size_t number = 0; number < region.terms.size(); ++number) {
    const Term& term = region.terms[number];
    text += fmt::format("  {}: {} = {}{}\n", name(number), name_of(term.type),
                        term.op == Op::input ? fmt::format("load view {}", term.which)
                        : term.node != nullptr && term.node->op == term.op
                            ? operation_text(graph, *term.node)
                            : std::string(name_of(term.op)),
                        term.operands.empty() ? "" : " (" + join(term.operands, ", ", name) + ')');
  }
  if (region.operand_type)
    text += fmt::format("  multiplies in {}\n", name_of(*region.operand_type));
  return text;
}

std::string step_text(const Graph& graph, const Plan& plan, const Step& step) {
  std::string text;
  for (const Obligation& each : step.obligations)
    text += fmt::format("  {}: {}\n", name_of(each.claim), name_of(each.status));
  std::string source =
      join(step.generated, "", [](const GeneratedKernel& each) { return each.source; });
  if (!source.empty()) return source;
  for (const Lowered* each : step.kernels()) text += kernel::to_text(each->kernel);
  return step.lowered ? text : terms_text(graph, plan, step);
}

}  // namespace

std::string to_text(const Graph& graph, const Plan& plan) {
  std::string text;
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    const Stored& value = plan.values[step.writes];
    const bool has_slot = value.home == Stored::Home::slot && plan.slot_count > 0;
    text += fmt::format("step {}: {}{} = {} over {}{}\n", number, value.name,
                        has_slot ? fmt::format(" (slot {})", value.position) : "",
                        name_of(step.region.pattern), graph.text(step.region.iteration_space),
                        step.rule.id.empty() ? "" : ", by " + step.rule.id);
    text += step_text(graph, plan, step);
  }
  for (const DepthFirstGroup& each : plan.groups)
    text += fmt::format("steps {} to {}: depth first over {}\n", each.first, each.end - 1,
                        graph.text(each.batch));
  for (const Transfer& each : plan.transfers)
    text += fmt::format("before step {}: copy {} to the {}\n", each.before,
                        plan.values[each.value].name, each.to_device ? "device" : "host");
  return text;
}

}  // namespace assay
