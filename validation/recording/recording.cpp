#include "validation/recording/recording.h"

#include <cmath>
#include <filesystem>
#include <numeric>

#include "evidence/record/sources.h"
#include "evidence/reports/summary.h"
#include "graph/recurrence.h"
#include "planner/lowering/lowering.h"
#include "planner/passes/rewrites.h"
#include "support/text.h"
#include "validation/executors/plan.h"
#include "validation/recording/execution.h"

namespace assay {
namespace {

std::string memory_text(const Graph& graph, const Stored& value) {
  if (value.home == Stored::Home::slot) return fmt::format("slot {}", value.position);
  return value.home == Stored::Home::output ? "output"
                                            : "into " + graph.inputs[value.position].name;
}

/// What the oracle's verdicts on the region's floats rest on.
std::vector<std::string> theorems_behind(const Region& region) {
  const bool sums_blocks = region.pattern == Pattern::block_matmul;
  if (region.core == nullptr || !(is_float(region.core->type) || sums_blocks)) return {};
  std::vector<std::string> dots = {"dot_error_bound", "designed_dot_exact", "filter_dot_sound"};
  if (region.pattern == Pattern::attention) dots.emplace_back("online_softmax_equals_softmax");
  if (region.pattern == Pattern::attention || region.pattern == Pattern::matmul ||
      (region.has_window() && region.window.kind == WindowOperator::Kind::convolution))
    return dots;
  if (reductions_of(region).empty()) return {};
  return {"sum_error_bound", "designed_sum_exact"};
}

/// Steps are tied together by names, and one line may make several values that have none.
std::string distinct_name(const Plan& plan, size_t value) {
  const std::string& name = plan.values[value].name;
  if (!name.starts_with('(')) return name;
  const auto earlier = std::ranges::count(std::span(plan.values).first(value), name, &Stored::name);
  return earlier == 0 ? name : fmt::format("{}, {})", name.substr(0, name.size() - 1), earlier + 1);
}

StepRecord record_step(const Executable& executable, size_t number) {
  const Step& step = executable.plan.steps[number];
  const Stored& value = executable.plan.values[step.writes];
  StepRecord record{distinct_name(executable.plan, step.writes),
                    name_of(value.type, value.domain) + executable.graph().text(value.shape),
                    memory_text(executable.graph(), value),
                    step.region.operators,
                    step.rule.id,
                    step.backend};
  for (const Candidate& candidate : step.candidates)
    record.costs.emplace_back(candidate.rule, candidate.cost);
  for (const auto& [node, read] : step.reads) {
    const std::string name = distinct_name(executable.plan, read);
    if (!contains(record.reads, name)) record.reads.push_back(name);
  }
  record.line = executable.graph()[step.region.root].place.line;
  record.required_evidence = step.rule.required_evidence;
  for (const auto& [rewrite, type] : step.region.rewrites) {
    if (!contains(record.rewrites, rewrite->name)) record.rewrites.push_back(rewrite->name);
  }
  record.obligations = executable.plan.steps[number].obligations;
  for (const Claim claim : step.rule.obligations) {
    if (std::ranges::count(record.obligations, claim, &Obligation::claim) == 0)
      record.obligations.push_back({claim});
  }
  for (Obligation& obligation : record.obligations) {
    if (obligation.claim == Claim::matches_oracle)
      obligation = {obligation.claim, Status::not_run, "", theorems_behind(step.region)};
  }
  return record;
}

Finding::Kind fault_for(Claim refuted) {
  switch (refuted) {
    case Claim::in_bounds:
    case Claim::no_index_overflow: return Finding::Kind::out_of_bounds;
    case Claim::written_once: return Finding::Kind::unwritten_output;
    case Claim::aligned: return Finding::Kind::misaligned;
    case Claim::race_free: return Finding::Kind::race;
    case Claim::uniform_barriers: return Finding::Kind::barrier_divergence;
    default: return Finding::Kind::mismatch;
  }
}

void list_unproved(Record& record) {
  std::vector<std::string> unproved;
  for (const StepRecord& step : record.steps) {
    for (const Obligation& obligation : step.obligations) {
      std::string name(name_of(obligation.claim));
      if (!obligation.detail.empty()) name += " (" + obligation.detail + ')';
      const bool open =
          obligation.status == Status::not_run || obligation.status == Status::unknown;
      if (open && obligation.claim != Claim::matches_oracle && !contains(unproved, name))
        unproved.push_back(name);
    }
  }
  if (!unproved.empty()) record.non_claims.push_back("no proof of " + join(unproved));
}

void record_agreement(Record& record, size_t number, const Agreement& seen) {
  StepRecord& step = record.steps[number];
  step.agreement = seen;
  for (Obligation& obligation : step.obligations) {
    if (obligation.claim != Claim::matches_oracle) continue;
    obligation.theorems = {"compatible_sections_glue", "gluing_is_unique",
                           "only_compatible_sections_glue"};
  }
  if (seen.compatible > 0 && seen.incompatible > 0) return;
  record.non_claims.push_back(
      fmt::format("the whole plan where the sections of line {} are {}, which no case gave",
                  step.line, seen.compatible == 0 ? "compatible" : "incompatible"));
}

/// A rule whose required evidence, of this strength or more, is missing cannot pass.
void require_evidence(Record& record, const StepRecord& step, size_t number, Status strength) {
  for (const RequiredEvidence& required : step.required_evidence) {
    if (is_weaker(required.status, strength)) continue;
    for (const Obligation& obligation : step.obligations) {
      if (record.verdict != Verdict::pass || obligation.claim != required.claim ||
          !is_weaker(obligation.status, required.status))
        continue;
      record.verdict = Verdict::inconclusive;
      record.message =
          fmt::format("step {} ({}): {} must be {}, but {}", number, step.result,
                      name_of(required.claim), name_of(required.status), obligation.detail);
    }
  }
}

void list_untried_sizes(Record& record, const Graph& graph, const Outcome& outcome,
                        const FixedDims& fixed) {
  const DimValues tops = nearest_dims(graph, fixed, DimValues(fixed.size(), INT64_MAX));
  for (size_t dim = 0; dim < outcome.greatest.size(); ++dim) {
    const Dim& declared = graph.dims[dim];
    if (fixed[dim] && *fixed[dim] != outcome.greatest[dim]) {
      record.non_claims.push_back(
          fmt::format("values at {0} = {1}: the same kernels were compared at {0} = {2}",
                      declared.name, *fixed[dim], outcome.greatest[dim]));
    } else if (fixed[dim] && declared.low != declared.high) {
      record.non_claims.push_back(fmt::format("{} other than {}", declared.name, *fixed[dim]));
    } else if (outcome.greatest[dim] < tops[dim] && declared.high.constant()) {
      record.non_claims.push_back(fmt::format("{} above {}", declared.name, outcome.greatest[dim]));
    }
  }
  if (outcome.skipped_undefined_sizes)
    record.non_claims.emplace_back("sizes at which the graph has no meaning");
}

}  // namespace

Record record_graph(const Specification& specification) {
  const Graph& graph = specification.graph;
  Record record{
      .graph = graph.source.name, .graph_hash = graph.hash(), .contract = specification.contract};
  // A model may take seconds to hash, so that is left to whoever keeps the record.
  if (specification.model_files.empty())
    record.sources.push_back(source_of("graph", graph.source.name, graph.source.text));
  const std::filesystem::path folder = std::filesystem::path(graph.source.name).parent_path();
  for (const auto& [path, text] : specification.imports)
    record.sources.push_back(source_of("import", folder / path, text));
  for (const Input& input : graph.inputs) {
    const Node& node = graph[input.node];
    if (specification.weights.contains(input.name)) continue;
    record.inputs.emplace_back(input.name, node.type_name() + graph.text(node.shape));
  }
  return record;
}

Record record_plan(const Executable& executable, const Cache& cache) {
  const Graph& graph = executable.graph();
  const Plan& plan = executable.plan;
  Record record = record_graph(executable.specification);
  for (const Backend& backend : executable.backends) {
    std::vector<RuleDeclaration> rules;
    rules.reserve(backend.rules.size());
    for (const Rule& rule : backend.rules) rules.push_back(rule.declaration);
    record.support.push_back(support_of(backend.capabilities, rules));
  }
  record.support.push_back(support_of({std::string(scalar_backend)}, {scalar_rule()}));
  record.backend =
      executable.backends.empty() ? scalar_backend : executable.backends[0].capabilities.backend;
  if (!executable.backends.empty()) record.target = executable.backends[0].capabilities.target;
  if (executable.accelerator) {
    record.toolchain = executable.accelerator->toolchain();
  } else if (executable.host_toolchain) {
    record.toolchain = executable.host_toolchain->version(cache);
  }
  if (std::ranges::any_of(graph.nodes, [](const Node& node) {
        return node.op == Op::algebra && node.algebra() == Algebra::padic_div;
      }))
    record.non_claims.emplace_back(
        "any digit of padic_div's quotient past N - v(y), which is its second result");
  record.dims = named_dims(graph, executable.typical);
  record.unsupported = plan.unsupported;
  const Extents slots = slot_bytes(plan, executable.typical);
  record.temporary_bytes = std::accumulate(slots.begin(), slots.end(), int64_t{0});
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    for (const Obligation& obligation :
         record.steps.emplace_back(record_step(executable, number)).obligations) {
      if (obligation.status != Status::refuted) continue;
      record.findings.push_back(
          {fault_for(obligation.claim),
           fmt::format("step {} ({}): {}", number, plan.steps[number].rule.id, obligation.detail),
           executable.plan.steps[number].refuted_at, number});
    }
  }
  locate_findings(record);
  list_unproved(record);
  if (plan.complete && executable.plan.is_proved())
    record_execution(record, executable, executable.typical);
  if (!record.findings.empty()) {
    record.verdict = Verdict::fail;
    record.message = "an obligation is refuted";
  } else if (!plan.complete) {
    record.verdict = Verdict::unsupported;
    record.message = fmt::format("{} cannot run on {}", counted(plan.unsupported.size(), "step"),
                                 record.backend);
  } else if (!executable.plan.is_proved()) {
    for (size_t number = 0; number < plan.steps.size(); ++number)
      require_evidence(record, record.steps[number], number, Status::proved);
    record.verdict = Verdict::inconclusive;
  }
  return record;
}

void record_outcome(Record& record, const Executable& executable, const Outcome& outcome,
                    const FixedDims& fixed) {
  record.executed_on = executable.execution_target();
  record_execution(record, executable, outcome.dims);
  record.non_claims.emplace_back("values are tested on these cases, not proved for all");
  if (std::ranges::any_of(executable.plan.steps, [](const Step& step) {
        return (step.is_oracle() &&
                std::ranges::any_of(step.region.domains, &Domain::has_handles)) ||
               (step.region.core != nullptr && step.region.core->op == Op::algebra);
      }))
    record.non_claims.emplace_back(
        "a second opinion on elimination, or on values beyond a word: the oracle alone computes "
        "them");
  if (!needed_recurrences(executable.graph()).empty())
    record.non_claims.emplace_back(
        "a second opinion on a scan: the oracle alone computes it, in f64");
  for (const std::string& claim : execution_non_claims(executable))
    record.non_claims.push_back(claim);
  for (size_t number = 0; number < record.steps.size(); ++number) {
    record.steps[number].source_hash = executable.plan.steps[number].source_hash();
    if (outcome.findings.empty() &&
        compares_sections(executable.graph(), executable.plan.steps[number]))
      record_agreement(record, number, outcome.steps[number].agreement);
    const auto& offered = executable.plan.steps[number].offered;
    if (!offered) continue;
    const UserLowering& lowering = executable.lowerings[offered->offer];
    record.steps[number].source_hash = lowering.source_hash;
    if (lowering.execution_target != ExecutionTarget::emulator ||
        record.executed_on == ExecutionTarget::emulator)
      continue;
    record.executed_on = ExecutionTarget::emulator;
    record.non_claims.push_back(lowering.offer.id + " was not run on a GPU");
  }
  record_cases(record, executable.graph(), outcome, fixed);
  double compared = 0;
  double uncompared = 0;
  for (const StepOutcome& step : outcome.steps) {
    compared += static_cast<double>(step.elements);
    uncompared += static_cast<double>(step.uncompared);
  }
  if (uncompared > 0)
    record.non_claims.push_back(
        fmt::format("every element of these large cases: {:.2g}% were compared, others in each "
                    "case; --full-comparison or `assay check` compares them all",
                    100 * compared / (compared + uncompared)));
  if (!outcome.findings.empty() && outcome.findings.front().obstruction)
    record_obstructions(record, outcome.findings);
}

void record_obstructions(Record& record, const std::vector<Finding>& obstructions) {
  record.verdict = Verdict::fail;
  record.findings = obstructions;
  record.message = fmt::format("the sections on line {} do not glue: {}",
                               obstructions.front().locations.at(0).line,
                               counted(obstructions.size(), "obstruction"));
}

void record_cases(Record& record, const Graph& graph, const Outcome& outcome,
                  const FixedDims& fixed) {
  record.verdict = outcome.verdict;
  record.cases = outcome.cases;
  record.dims = named_dims(graph, outcome.dims);
  record.least_dims = named_dims(graph, outcome.least);
  record.greatest_dims = named_dims(graph, outcome.greatest);
  record.findings = outcome.findings;
  locate_findings(record);
  record.end_to_end = outcome.end_to_end;
  int64_t unbounded = 0;
  for (size_t number = 0; number < record.steps.size(); ++number) {
    const StepOutcome& found = outcome.steps[number];
    StepRecord& step = record.steps[number];
    step.elements_checked = found.elements;
    step.seconds = found.seconds;
    step.skips = found.skips;
    if (found.randomised.cases > 0) {
      step.randomised = found.randomised;
      record.non_claims.push_back(
          fmt::format("certainty about step {}: a randomised test judged {}, and would pass a "
                      "wrong result with "
                      "probability at most {:.2g}; --full-comparison compares every element",
                      number, counted(static_cast<size_t>(found.randomised.cases), "case"),
                      found.randomised.error_probability));
    }
    if (found.cases > 0 && step.backend != scalar_backend) step.bound_used = found.bound_used;
    step.errors.clear();
    for (const auto& [share, bound] : found.worst.entries) {
      if (std::isnormal(share * bound)) step.errors.push_back({share * bound, bound});
    }
    unbounded += found.unbounded;

    Obligation matches{Claim::matches_oracle, Status::tested};
    const std::vector<std::string> blind = found.surviving_mutants();
    if (!outcome.findings.empty()) {
      // A failure ends the check, so the other steps have not seen all its cases.
      const Finding& first = outcome.findings.front();
      matches.status =
          first.step == number && !first.obstruction ? Status::refuted : Status::not_run;
    } else if (!blind.empty() && outcome.verdict == Verdict::pass) {
      record.non_claims.push_back(fmt::format(
          "that step {}'s bounds would reject {}: no case's did", number, join(blind, ", or ")));
    } else if (!blind.empty()) {
      matches = {Claim::matches_oracle, Status::unknown,
                 "no case's bounds would reject " + join(blind, ", or ")};
      if (record.message.empty())
        record.message = fmt::format("step {} ({}): {}", number, step.result, matches.detail);
    }
    for (Obligation& obligation : step.obligations) {
      if (obligation.claim == matches.claim)
        std::tie(obligation.status, obligation.detail) = std::tie(matches.status, matches.detail);
    }
    if (found.elements > 0 && step.bound_used &&
        found.sensitivity.zeros == oracle::MutantStatus::no_change) {
      record.non_claims.push_back(
          fmt::format("any result of step {} but zero, which no case gave", number));
    }
    require_evidence(record, step, number, Status::tested);
  }
  for (size_t number = record.steps.size(); number-- > 0 && outcome.findings.empty();) {
    const std::string& doubt = outcome.steps[number].doubt;
    if (doubt.empty()) continue;
    record.message = doubt;
    for (Obligation& obligation : record.steps[number].obligations) {
      if (obligation.claim == Claim::matches_oracle)
        std::tie(obligation.status, obligation.detail) = std::tuple(Status::unknown, doubt);
    }
  }
  if (outcome.verdict != Verdict::fail) list_untried_sizes(record, graph, outcome, fixed);
  if (unbounded > 0)
    record.non_claims.push_back(fmt::format("{} for which the contract admits any number",
                                            counted(static_cast<size_t>(unbounded), "element")));
  if (outcome.undefined_cases > 0) {
    record.non_claims.push_back(counted(static_cast<size_t>(outcome.undefined_cases), "run") +
                                " whose values left an operator without a result");
  }
  if (std::ranges::any_of(outcome.steps, &StepOutcome::guessed))
    record.non_claims.emplace_back(undecided_note);
}

}  // namespace assay
