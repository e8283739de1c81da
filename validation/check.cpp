#include "validation/check.h"

#include "support/log.h"
#include "validation/cases/sweep_search.h"
#include "validation/counterexample.h"
#include "validation/executors/plan.h"
#include "validation/explanation/cause.h"
#include "validation/explanation/explain.h"

namespace assay {
namespace {

/// Nothing that goes wrong here may lose the failure that is already known. `is_fleeting` is set if
/// it did not come again.
std::optional<Counterexample> try_to_shrink(const Engine& engine, bool& is_fleeting) {
  const Failure& failure = *engine.last.failure;
  // A kernel that is wrong may also crash this process, at a size that has not been tried.
  if (!engine.subject.executor.traits.is_isolated)
    log_warning(fmt::format("at {}: {}; looking for a smaller case",
                            dims_text(engine.subject.graph(), engine.history.back().dims),
                            failure.message));
  try {
    std::optional<Counterexample> found = shrink(engine.subject, engine.history, failure);
    is_fleeting = !found;
    return found;
  } catch (const Error& error) {
    log_warning(fmt::format("the failure was not shrunk: {}", error.what()));
    return std::nullopt;
  }
}

Finding diagnose(Engine& engine) {
  const Subject& subject = engine.subject;
  const Graph& graph = subject.graph();
  const Case& first = engine.history.back();
  const Failure& failure = *engine.last.failure;
  const bool shrinks = subject.options.shrinks && !failure.is_final;
  bool is_fleeting = false;
  std::optional<Counterexample> found = shrinks ? try_to_shrink(engine, is_fleeting) : std::nullopt;
  const bool recurs = found.has_value();
  if (!recurs) {
    found = {{first}, engine.last};
    found->calls[0].variants = {failure.variant};
  }
  if (recurs && subject.executor.traits.is_isolated) find_cause(subject, *found, first);
  Finding finding = explain(subject, *found, recurs);
  if (auto map = wrong_map_of(graph, first, failure)) finding.wrong_map = map;
  if (is_fleeting)
    finding.details.push_back(
        fmt::format("it did not fail again{}, so it may depend on timing",
                    subject.executor.traits.is_isolated ? " in a fresh process" : ""));
  if (first.borrows_inputs && !subject.options.inputs.empty() && !first.step)
    finding.details.emplace_back("it was first seen on the given inputs");
  const std::string pattern = pattern_in(failure);
  if (!pattern.empty() && first.dims != found->calls.back().dims)
    finding.details.push_back(
        fmt::format("first seen at {}, in {}", dims_text(graph, first.dims), pattern));
  try {
    if (!subject.options.output_directory.empty())
      finding.counterexample = save_counterexample(subject, *found);
  } catch (const Error& error) {
    log_warning(fmt::format("the counterexample was not saved: {}", error.what()));
  }
  engine.smallest = std::move(found);
  return finding;
}

Verdict verdict_on(const Outcome& outcome, bool needs_sensitivity) {
  if (!outcome.findings.empty()) return Verdict::fail;
  const auto supports_a_pass = [&](const StepOutcome& step) {
    return step.cases > 0 && step.doubt.empty() &&
           (!needs_sensitivity || step.surviving_mutants().empty());
  };
  return std::ranges::all_of(outcome.steps, supports_a_pass) ? Verdict::pass
                                                             : Verdict::inconclusive;
}

}  // namespace

bool Subject::is_constant(size_t input) const {
  if (!executor.traits.is_isolated || !options.inputs.contains(input)) return false;
  const std::string& name = graph().inputs[input].name;
  return is_traced_weight(name) || specification.weights.contains(name);
}

Case Subject::with_constants(Case call) const {
  for (const auto& [position, tensor] : options.inputs) {
    if (is_constant(position)) call.inputs[position] = tensor;
  }
  return call;
}

Engine::Engine(const Subject& checked)
    : subject(checked),
      executor_(checked.executor.fresh(1)),
      judge_(checked.graph(), checked.specification.contract, checked.options.threads,
             checked.options.full_comparison) {
  outcome.steps.resize(executor_->traits.steps);
}

const CaseResult& Engine::run(const Case& wanted) {
  const Case call = subject.with_constants(wanted);
  if (subject.options.between_cases) subject.options.between_cases();
  last = {};
  try {
    last = executor_->run(call, judge_, outcome.steps);
  } catch (const DomainError& error) {
    last.undefined = error;
    if (!first_undefined) first_undefined = error;
  }
  outcome.undefined_cases += last.undefined_steps + (last.undefined ? 1 : 0);
  outcome.instructions += last.instructions;
  outcome.notes.insert(last.notes.begin(), last.notes.end());
  if (!executor_->traits.keeps_state) history.clear();
  const bool was_given_up =
      call.mode == Mode::whole && last.extent == harness::Completion::abandoned;
  if (!last.undefined && !was_given_up) history.push_back(call);
  return last;
}

Outcome check(Engine& engine, const Search& search) {
  const Stopwatch watch;
  search(engine);
  Outcome& outcome = engine.outcome;
  outcome.unsupported = engine.last.unsupported;
  if (engine.last.failure) outcome.findings = {diagnose(engine)};
  outcome.verdict = verdict_on(outcome, engine.subject.options.needs_sensitivity);
  outcome.seconds = watch.seconds();
  return outcome;
}

Outcome check(const Executable& executable, const CheckOptions& options) {
  const std::unique_ptr<Executor> executor = plan_executor(executable, options);
  const Subject subject{executable.specification, *executor, options};
  Engine engine(subject);
  return check(engine, [&](Engine& running) { sweep_search(running, executable); });
}

}  // namespace assay
