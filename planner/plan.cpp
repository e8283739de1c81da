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

std::optional<int64_t> DepthFirstGroup::slice_length(const Plan& plan,
                                                     const DimValues& dims) const {
  const auto item_bytes = [&](size_t value) {
    const auto found = local_strides.find(value);
    return found == local_strides.end()
               ? 0
               : found->second.evaluate(dims) * byte_size(plan.values[value].type);
  };
  int64_t most = 0;
  for (const Step& step : std::span(plan.steps).subspan(first, end - first)) {
    int64_t bytes = item_bytes(step.writes);
    for (const auto& [node, value] : step.reads) bytes += item_bytes(value);
    most = std::max(most, bytes);
  }
  if (most == 0) return std::nullopt;
  const int64_t length = std::max<int64_t>(cache_bytes / most, 1);
  return length < batch.evaluate(dims) ? std::optional(length) : std::nullopt;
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
