#include "planner/plan.h"

#include <algorithm>

#include "support/hash.h"

namespace assay {

std::vector<const Lowered*> Step::kernels() const {
  std::vector<const Lowered*> all;
  if (!lowered) return all;
  for (const Lowered& earlier : lowered->before) all.push_back(&earlier);
  all.push_back(&*lowered);
  return all;
}

std::string Step::source_hash() const {
  std::string sources;
  for (const GeneratedKernel& each : generated) sources += each.source;
  return sources.empty() ? "" : digest({sources});
}

bool Plan::is_proved() const {
  return std::ranges::all_of(steps, [](const Step& step) {
    return !step.lowered ||
           (!step.obligations.empty() &&
            std::ranges::count(step.obligations, Status::proved, &Obligation::status) ==
                std::ssize(step.obligations));
  });
}

const Backend* backend_of(const Step& step, std::span<const Backend> backends) {
  const auto found = std::ranges::find_if(
      backends, [&](const Backend& each) { return each.capabilities.backend == step.backend; });
  return step.offered || found == backends.end() ? nullptr : &*found;
}

RuleDeclaration scalar_rule() {
  using enum Domain::Kind;
  return {.id = "scalar.oracle",
          .patterns = {all_patterns.begin(), all_patterns.end()},
          .types = {all_types.begin(), all_types.end()},
          .obligations = {Claim::matches_oracle},
          .required_evidence = {{Claim::matches_oracle, Status::tested}},
          .domains = {integer, rational, mod, gf, zp, qp}};
}

}  // namespace assay
