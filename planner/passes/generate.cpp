#include "planner/passes/passes.h"
#include "support/parallel.h"

namespace assay {

void generate(Planning& planning) {
  std::vector<Step>& steps = planning.plan.steps;
  for_each_job("printing", steps.size(), [&](size_t number) {
    Step& step = steps[number];
    for (GeneratedKernel& each : step.generated) {
      if (each.proof.kernel)
        std::tie(each.symbol, each.source) =
            backend_of(step, planning.options.backends)->print(*each.proof.kernel, step.rule.id);
    }
  });
}

}  // namespace assay
