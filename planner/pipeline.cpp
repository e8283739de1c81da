#include "planner/pipeline.h"

#include "graph/text.h"
#include "planner/passes/passes.h"
#include "planner/text.h"
#include "support/text.h"

namespace assay {

Plan make_plan(const Graph& graph, const PlanOptions& options) {
  if (!graph.masks.empty()) {
    throw Error(graph.source, graph[graph.masks[0].node].place,
                "dropout: a kernel of your own may draw the mask, but assay's need an 'rng_key'; "
                "in PyTorch, call eval() first");
  }
  Planning planning{graph, options};
  std::vector<std::string> names = {"all"};
  const auto run = [&](const std::string& name, void (*pass)(Planning&)) {
    names.push_back(name);
    if (pass != nullptr) pass(planning);
    if (contains(options.print_after, name) || contains(options.print_after, "all"))
      fmt::print(stderr, "// after {}\n{}", name,
                 pass != nullptr ? to_text(graph, planning.plan) : to_text(graph));
  };

  run("parse", nullptr);
  // Outputs are written in place, until that turns out to be unsafe for some.
  do {
    run("partition", partition);
    run("freeze", mark_constants);
    run("rewrite", apply_all_rewrites);
    run("select", select_rules);
    run("lower", lower_steps);
  } while (protect_inputs(planning));
  check_forced_rules(planning.plan, options.backends, options.preferences);
  run("group", group_depth_first);
  run("allocate", allocate_memory);
  run("verify", verify);
  run("generate", generate);

  for (const std::string& name : options.print_after) {
    if (!contains(names, name))
      fail("there is no pass '{}'; there are {}", printable(name), join(names));
  }
  return std::move(planning.plan);
}

}  // namespace assay
