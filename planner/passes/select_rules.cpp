#include <algorithm>

#include "planner/passes/operand_types.h"
#include "planner/passes/passes.h"
#include "support/text.h"

namespace assay {
namespace {

/// What of the contract a rule must know.
void apply_contract(Region& region, const Graph& graph, const Contract& contract) {
  if (region.domains.empty()) region.operand_type = narrow_operand_type(graph, region, contract);
  region.may_flush = contract.allows(Permission::ftz);
  region.may_sum_narrow = contract.allows(Permission::narrow_accumulate);
  region.reproducible = contract.reproducible && rounds_floats(region);
  // Rules need an axis of rows to lay lanes or teams along.
  if (region.reproducible && region.iteration_space.size() == 1 &&
      region.pattern != Pattern::elementwise)
    reorder_iteration_space(region, {-1, 0});
}

void choose_rule(Step& step, const Backend& backend, const DimValues& typical,
                 const std::vector<std::string>& preferred) {
  std::multimap<std::pair<bool, double>, const Rule*> ranking;
  for (const Rule& rule : backend.rules) {
    if (covers(rule.declaration, step.region))
      ranking.emplace(
          std::pair(!contains(preferred, rule.declaration.id), rule.cost(step.region, typical)),
          &rule);
  }
  for (const auto& [rank, rule] : ranking)
    step.candidates.push_back({rule->declaration.id, rank.second});
  const Rule& best = *ranking.begin()->second;
  step.backend = backend.capabilities.backend;
  step.on_device = backend.capabilities.has_own_memory;
  step.rule = best.declaration;
  if (best.library) step.library = best.library();
}

/// Whether it is a sheaf's operator that a backend lacks, rather than a toolchain or a device.
bool is_local_to_sheaves(const Region& region, Reason reason) {
  const auto is_sheafs = [](const std::string& name) {
    return contains(std::array{"restrict", "check_compatible", "glue", "constant"}, name);
  };
  return reason != Reason::no_toolchain && reason != Reason::no_device &&
         !region.operators.empty() && std::ranges::all_of(region.operators, is_sheafs);
}

void place_step(Step& step, Planning& planning, const std::vector<std::string>& preferred) {
  const PlanOptions& options = planning.options;
  Plan& plan = planning.plan;
  Region& region = step.region;
  if (!options.backends.empty()) apply_contract(region, planning.graph, options.contract);
  std::vector<Unsupported> refusals;
  for (const Backend& backend : options.backends) {
    const auto refused = refusal(backend, region);
    if (refused) refusals.push_back(*refused);
    if (!refused) choose_rule(step, backend, options.typical, preferred);
    if (!refused || !options.may_fall_back) break;
  }
  if (step.backend.empty() && (options.may_fall_back || options.backends.empty())) {
    step.backend = scalar_backend;
    step.rule = scalar_rule();
  }
  plan.complete = plan.complete && !step.backend.empty();
  for (Unsupported& refused : refusals) {
    if (refused.line == 0) refused.line = planning.graph[region.root].place.line;
    if (is_local_to_sheaves(region, refused.reason)) refused.reason = Reason::sheaf_locality;
    refused.fallback = step.backend;
    plan.unsupported.push_back(refused);
  }
}

}  // namespace

void select_rules(Planning& planning) {
  const Preferences& preferences = planning.options.preferences;
  std::vector<Step>& steps = planning.plan.steps;
  for (size_t number = 0; number < steps.size(); ++number) {
    const auto measured = preferences.measured.find(number);
    if (!steps[number].offered)
      place_step(steps[number], planning,
                 measured == preferences.measured.end() ? preferences.forced
                                                        : std::vector{measured->second});
  }
}

void check_forced_rules(const Plan& plan, std::span<const Backend> backends,
                        const Preferences& preferences) {
  std::vector<std::string> known;
  known.reserve(preferences.offers.size());
  for (const Offer& offer : preferences.offers) known.push_back(offer.id);
  for (const Backend& backend : backends) {
    for (const Rule& rule : backend.rules) known.push_back(rule.declaration.id);
  }
  for (const std::string& id : preferences.forced) {
    if (!contains(known, id))
      fail("this backend has no rule '{}'{}", printable(id), suggestion(id, known));
    if (plan.complete &&
        std::ranges::none_of(plan.steps, [&](const Step& step) { return step.rule.id == id; }))
      fail("the rule {} applies to no step of this graph", id);
  }
}

}  // namespace assay
