#include <algorithm>

#include "planner/passes/passes.h"

namespace assay {

void lower_steps(Planning& planning) {
  for (Step& step : planning.plan.steps) {
    const Backend* backend = backend_of(step, planning.options.backends);
    if (backend == nullptr) continue;
    const auto is_chosen = [&](const Rule& rule) { return rule.declaration.id == step.rule.id; };
    const Rule& rule = *std::ranges::find_if(backend->rules, is_chosen);
    if (rule.lower) step.lowered = rule.lower(step.region, planning.options.typical);
  }
}

}  // namespace assay
