#include "validation/first_run.h"

#include <sstream>

#include "support/hash.h"
#include "support/log.h"
#include "support/text.h"

namespace assay {
namespace {

std::string key_of(const Executable& executable, const CheckOptions& options) {
  const Contract& contract = executable.specification.contract;
  std::string steps;
  for (size_t number = 0; number < executable.plan.steps.size(); ++number) {
    // Two graphs of one hash may order their steps differently.
    const Step& step = executable.plan.steps[number];
    steps += fmt::format("{} {} {} <", step.rule.id, executable.plan.steps[number].source_hash(),
                         step.writes);
    for (const View& view : step.region.views)
      steps += fmt::format(" {}", step.reads.at(view.source));
    steps += '\n';
  }
  const std::string dims =
      join(options.dims, " ", [](const auto& dim) { return std::to_string(dim.value_or(-1)); });
  return "evidence-" +
         digest({source_digest(), executable.graph().hash(), contract.name(),
                 join(contract.permission_names()), steps, executable.identity(), dims,
                 fmt::format("{} {} {} {}", options.seed, options.cases.value_or(-1),
                             options.threads, options.full_comparison)});
}

/// Visits each number of a pass, to write it or to read it. They hold no names, so graphs that
/// differ only in names share them.
template <class Visit>
void for_each_number(Outcome& outcome, Visit visit) {
  visit(outcome.cases);
  visit(outcome.undefined_cases);
  visit(outcome.skipped_undefined_sizes);
  for (DimValues* dims : {&outcome.dims, &outcome.least, &outcome.greatest}) {
    for (int64_t& value : *dims) visit(value);
  }
  for (StepOutcome& step : outcome.steps) {
    visit(step.cases);
    visit(step.guessed);
    visit(step.elements);
    visit(step.uncompared);
    visit(step.unbounded);
    visit(step.bound_used);
    visit(step.agreement.compatible);
    visit(step.agreement.incompatible);
    visit(step.randomised.cases);
    visit(step.randomised.rounds);
    visit(step.randomised.error_probability);
    for (auto& [share, bound] : step.worst.entries) {
      visit(share);
      visit(bound);
    }
    // One entry stands for all the step's reductions, whose nodes another graph numbers otherwise.
    using oracle::MutantStatus;
    const auto is_missed = [](const auto& reduction) {
      return reduction.second == MutantStatus::survived;
    };
    const bool missed = std::ranges::any_of(step.sensitivity.dropped_term, is_missed);
    step.sensitivity.dropped_term = {{0, missed ? MutantStatus::survived : MutantStatus::killed}};
    for (MutantStatus* status : {&step.sensitivity.zeros, &step.sensitivity.shifted_index,
                                 &step.sensitivity.dropped_term[0]}) {
      auto number = static_cast<int>(*status);
      visit(number);
      *status = static_cast<MutantStatus>(number);
    }
  }
}

}  // namespace

Outcome validate_first_run(const Executable& executable, CheckOptions options, const Cache& cache,
                           const std::function<void()>& before_checking) {
  options.inputs.clear();
  options.beyond_ranges = true;
  options.samples = true;
  options.needs_sensitivity = options.cases.has_value();
  options.measures_end_to_end = false;
  // The run itself reports them, together with those in its own values.
  options.reports_obstructions = false;
  const std::string key = key_of(executable, options);
  if (const auto kept = cache.read(key)) {
    Outcome outcome;
    outcome.steps.resize(executable.plan.steps.size());
    outcome.dims = outcome.least = outcome.greatest = DimValues(options.dims.size());
    std::istringstream numbers(*kept);
    numbers.imbue(std::locale::classic());
    for_each_number(outcome, [&](auto& number) { numbers >> number; });
    log_debug("reusing " + key);
    if (numbers) return outcome;
  }
  if (before_checking) before_checking();
  Outcome outcome = check(executable, options);
  // They speak of generated inputs, and not of the call that is admitted.
  for (StepOutcome& step : outcome.steps) step.skips.reset();
  if (outcome.verdict == Verdict::pass) {
    std::string numbers;
    for_each_number(outcome, [&](auto number) { numbers += fmt::format("{} ", +number); });
    cache.write(key, numbers);
  }
  return outcome;
}

}  // namespace assay
