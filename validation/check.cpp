#include "validation/check.h"

#include "evidence/record/wrong_map.h"
#include "oracle/algebra/domains.h"
#include "oracle/algebra/freivalds.h"
#include "oracle/encoding.h"
#include "oracle/factorisations/factors.h"
#include "oracle/reference/exact.h"
#include "planner/passes/memory.h"
#include "runtime/obstructions.h"
#include "support/log.h"
#include "validation/cases/arena.h"
#include "validation/cases/equivalent_steps.h"
#include "validation/cases/sections.h"
#include "validation/certificates/skips.h"
#include "validation/recording/end_to_end.h"

namespace assay {
namespace {

using Kind = Finding::Kind;

/// What the bounds have rejected for a step, they would for its twin. Its nodes are others.
void share_sensitivity(const oracle::Sensitivity& first, oracle::Sensitivity& twin) {
  using oracle::MutantStatus;
  const auto is_rejected = [](const auto& reduction) {
    return reduction.second == MutantStatus::killed;
  };
  if (first.zeros == MutantStatus::killed) twin.zeros = MutantStatus::killed;
  if (first.shifted_index == MutantStatus::killed) twin.shifted_index = MutantStatus::killed;
  if (first.dropped_term.size() != twin.dropped_term.size() ||
      !std::ranges::all_of(first.dropped_term, is_rejected))
    return;
  for (auto& [node, status] : twin.dropped_term) status = MutantStatus::killed;
}

class Checker {
 public:
  Checker(const Executable& executable, const CheckOptions& options)
      : executable_(executable),
        graph_(executable.graph()),
        plan_(executable.plan),
        options_(options),
        error_model_(graph_, executable.specification.contract),
        all_given_(!graph_.inputs.empty() && options.inputs.size() == graph_.inputs.size()) {
    outcome_.steps.resize(plan_.steps.size());
  }

  Outcome run() {
    const Stopwatch watch;
    const Sweep sweep = sweep_cases(graph_, plan_,
                                    {options_.dims, options_.seed, options_.cases,
                                     executable_.execution_target() == ExecutionTarget::emulator,
                                     options_.samples && !options_.full_comparison});
    outcome_.skipped_undefined_sizes = sweep.skips_undefined_sizes;
    outcome_.dims = sweep.cases.front().dims;
    progress_.emplace("checking", static_cast<int64_t>(sweep.cases.size() * plan_.steps.size()));
    for (const Case& each : sweep.cases) {
      const bool repeats_given = all_given_ && outcome_.cases > 0 && each.dims == outcome_.dims;
      if (repeats_given && !options_.cases && outcome_.is_sensitive() && !saw_only_zeros()) break;
      run_case(each, !repeats_given);
      if (!outcome_.findings.empty()) break;
    }
    for (const Case& spare : sweep.spares) {
      if (outcome_.findings.empty() && (!outcome_.is_sensitive() || saw_only_zeros()))
        run_case(spare, !all_given_);
    }
    progress_.reset();
    if (outcome_.findings.empty() && whole_runs_ == 0 && first_undefined_)
      throw Error(*first_undefined_);
    settle_verdict(sweep);
    outcome_.seconds = watch.seconds();
    return outcome_;
  }

 private:
  void settle_verdict(const Sweep& sweep) {
    outcome_.settle_verdict();
    if (outcome_.verdict == Verdict::fail) return;
    const auto was_reached = [](const StepOutcome& step) { return step.cases > 0; };
    if (!options_.needs_sensitivity && std::ranges::all_of(outcome_.steps, was_reached))
      outcome_.verdict = Verdict::pass;
    if (outcome_.verdict != Verdict::pass) return;
    if (saw_only_zeros())
      outcome_.shortfall = "every expected value was zero, so a kernel that gives zeros would pass";
    for (const size_t dim : options_.cases ? sweep.varying : std::vector<size_t>{}) {
      if (outcome_.least[dim] == outcome_.greatest[dim])
        outcome_.shortfall = fmt::format("too few cases: {} was only ever {}",
                                         graph_.dims[dim].name, outcome_.least[dim]);
    }
    if (!outcome_.shortfall.empty()) outcome_.verdict = Verdict::inconclusive;
  }

  /// Whether there are kernels that read something, and none of them ever had to give more.
  [[nodiscard]] bool saw_only_zeros() const {
    bool any = false;
    for (size_t number = 0; number < plan_.steps.size() && options_.needs_sensitivity; ++number) {
      const Step& step = plan_.steps[number];
      if (step.is_oracle() || step.reads.empty()) continue;
      if (outcome_.steps[number].sensitivity.zeros != oracle::MutantStatus::no_change) return false;
      any = true;
    }
    return any;
  }

  /// Our rules compensate the sums of reductions and scans, and are held to that.
  [[nodiscard]] oracle::ErrorModel error_model_for(const Step& step) const {
    constexpr double longest_chain = 1024;
    const Region& region = step.region;
    oracle::ErrorModel error_model = error_model_;
    if (step.lowered && !options_.substitute &&
        (region.pattern == Pattern::reduction ||
         (region.pattern == Pattern::scan && !region.reproducible)))
      error_model.accumulating.longest_chain = longest_chain;
    return error_model;
  }

  void run_case(const Case& each, bool whole) {
    case_ = &each;
    // A kernel may take another path for addresses that happen to be aligned.
    Session session(executable_, each.dims, options_.threads, outcome_.cases % 2 == 1);
    session_ = &session;
    const bool by_twins = takes_one_of_twins(each);
    whole = whole && !(by_twins && whole_runs_ > 0 && each.dims == outcome_.dims);
    bool ran = whole && defined([&] { run_whole(session); });
    whole_runs_ += ran ? 1 : 0;
    for (size_t number = 0; number < plan_.steps.size() && outcome_.findings.empty(); ++number) {
      if (by_twins && twins_[number] != number) {
        share_sensitivity(outcome_.steps[twins_[number]].sensitivity,
                          outcome_.steps[number].sensitivity);
      } else if (by_twins && !whole ? !plan_.steps[number].is_oracle()
                                    : needs_own_case(number, whole)) {
        ran = defined([&] { run_alone(session, number); }) || ran;
      }
    }
    outcome_.guessed = outcome_.guessed || session.guessed();
    if (ran) outcome_.count_case(each.dims);
  }

  /// Once a deep model has run whole at its size, a long case goes to each distinct step alone.
  bool takes_one_of_twins(const Case& each) {
    if (!options_.samples || options_.full_comparison || each.seconds < 2) return false;
    if (twins_.empty()) twins_ = first_equivalent_steps(executable_);
    return 3 * std::set(twins_.begin(), twins_.end()).size() <= 2 * twins_.size();
  }

  /// Returns false if the case's values left an operator without a result.
  template <class Run>
  bool defined(Run run) {
    try {
      run();
      return true;
    } catch (const Obstructed& error) {
      // Generated sections are meant to disagree at times, and the kernels were right to say so.
      for (const auto& [finding, sections] : error.entries()) {
        if (options_.reports_obstructions && are_given(graph_, sections, options_.inputs))
          outcome_.findings.push_back(finding);
      }
      return true;
    } catch (const DomainError& error) {
      if (all_given_ && whole_runs_ == 0) throw;
      if (!first_undefined_) first_undefined_ = error;
      ++outcome_.undefined_cases;
      return false;
    }
  }

  /// The whole plan's run served as a step's own case if all that it read was designed.
  [[nodiscard]] bool needs_own_case(size_t number, bool ran_whole) const {
    const Step& step = plan_.steps[number];
    if (step.is_oracle() || case_->costly) return false;
    const bool blind = !outcome_.steps[number].surviving_mutants().empty();
    if (all_given_) return !ran_whole && (blind || options_.cases);
    return (options_.beyond_ranges && blind) ||
           std::any_of(step.reads.begin(), step.reads.end(), [&](const auto& read) {
             return read.second >= graph_.inputs.size() || options_.inputs.contains(read.second);
           });
  }

  void run_whole(Session& session) {
    Arena arena(graph_, *case_);
    const std::vector<Tensor> inputs = arena.inputs(options_.inputs);
    std::vector<Tensor> outputs;
    for (const Output& output : graph_.outputs) {
      const Layout& layout = output.layout;
      outputs.push_back(output.into
                            ? Tensor{}
                            : arena.blank(output.name, output.type, graph_[output.node].shape,
                                          layout.strides, layout.alignment));
    }
    const std::vector<Tensor> values = session.bind(inputs, outputs);

    // Steps are judged on what their operands were when they were made, not on what the buffers
    // hold now. Otherwise a buffer that is reused too early would go unseen.
    std::vector<Tensor> made(values.size());
    for (size_t position = 0; position < inputs.size(); ++position) {
      const bool safe = options_.inputs.contains(position) && !graph_.is_overwritten(position);
      made[position] = safe ? inputs[position] : dense_copy(inputs[position]);
    }
    for (size_t value = 0; value < values.size(); ++value) {
      if (plan_.values[value].home == Stored::Home::table) made[value] = values[value];
    }
    const std::vector<size_t> last = last_readers(plan_);
    for (size_t number = 0; number < plan_.steps.size(); ++number) {
      const Step& step = plan_.steps[number];
      const Stored& value = plan_.values[step.writes];
      const bool fresh = value.home != Stored::Home::input;
      if (fresh) poison(values[step.writes]);
      // What a GPU made is looked at in a copy, so that the plan's own transfers are checked too.
      const Tensor result = step.on_device ? arena.blank(value.name, value.type, value.shape,
                                                         value.strides, byte_size(value.type))
                                           : values[step.writes];
      const auto run = [&] {
        if (options_.substitute)
          return options_.substitute(number, leaves_of(step, values), result);
        session.transfer_before(number, values);
        if (step.on_device && fresh) session.device()->upload(step.writes, result);
        session.run_step(number, values);
        if (step.on_device) session.device()->download(step.writes, result);
      };
      try {
        if (!run_and_judge(number, run, leaves_of(step, made), result, arena)) return;
      } catch (const Obstructed&) {
        throw;
      } catch (const DomainError&) {
        if (all_given_ || (step.region.domains.empty() && !options_.beyond_ranges)) throw;
        if (!runs_on_own_operands(session, number, result, arena)) return;
        if (step.on_device) session.device()->upload(step.writes, result);
      }
      if (Agreement& seen = outcome_.steps[number].agreement; compares_sections(graph_, step))
        ++(result.bits(0) == 0 ? seen.compatible : seen.incompatible);
      made[step.writes] = number + 1 == plan_.steps.size() ? result : dense_copy(result);
      for (const auto& [node, read] : step.reads) {
        if (last[read] == number && plan_.values[read].home == Stored::Home::slot) made[read] = {};
      }
      progress_->advance();
    }
    session.transfer_before(plan_.steps.size(), values);
    if (is_undamaged(arena, plan_.steps.size() - 1)) look_for_changes(session, values, made);
    if (whole_runs_ > 0 || !outcome_.findings.empty()) return;
    // Two right factorisations may differ by any amount.
    const auto is_exact = [&](const Output& output) {
      return graph_[output.node].domain.is_exact();
    };
    if (options_.measures_end_to_end && plan_.steps.size() > 1 && !graph_.has(Op::factor) &&
        !std::ranges::all_of(graph_.outputs, is_exact))
      outcome_.end_to_end =
          measure_end_to_end(executable_, error_model_, case_->dims, made, options_.threads);
    if (all_given_) {
      for (const size_t value : plan_.outputs)
        outcome_.outputs.push_back(as_delivered(graph_, outcome_.outputs.size(), values[value]));
    }
  }

  /// Inputs must be as they were given, and outputs as they were judged.
  void look_for_changes(Session& session, const std::vector<Tensor>& values,
                        const std::vector<Tensor>& made) {
    const auto changed = [&](size_t value) {
      return values[value].data != made[value].data && !same_bits(values[value], made[value]);
    };
    const auto changed_on_device = [&](size_t value) {
      const auto copies = [&](const Transfer& transfer) { return transfer.value == value; };
      if (std::none_of(plan_.transfers.begin(), plan_.transfers.end(), copies)) return false;
      const Tensor held = allocate(values[value].type, values[value].shape, values[value].strides);
      session.device()->download(value, held);
      return !same_bits(held, made[value]);
    };
    const size_t last = plan_.steps.size() - 1;
    for (size_t position = 0; position < graph_.inputs.size(); ++position) {
      if (!graph_.is_overwritten(position) && (changed(position) || changed_on_device(position))) {
        return report(Kind::input_modified, last,
                      fmt::format("input '{}' was changed", graph_.inputs[position].name));
      }
    }
    for (const size_t value : plan_.outputs) {
      if (changed(value))
        return report(
            Kind::mismatch, last,
            fmt::format("output '{}' was changed after it was made", plan_.values[value].name));
    }
  }

  Leaves generated_leaves(size_t number, Arena& arena) const {
    const Step& step = plan_.steps[number];
    std::set<NodeId> edge;
    for (const auto& [node, value] : step.reads) edge.insert(node);
    std::map<NodeId, InputRole> roles = roles_of(graph_, {step.region.root}, edge, case_->dims);
    Leaves leaves;
    for (const auto& [node, position] : step.reads) {
      const bool bounded =
          position < graph_.inputs.size() && (!options_.beyond_ranges || step.offered);
      const Stored& value = plan_.values[position];
      leaves[node] =
          arena.generated(value, bounded ? &graph_.inputs[position] : nullptr,
                          byte_size(value.type), roles[node], (number + 1) << 32 | position);
    }
    return leaves;
  }

  /// Among many residues that a graph computes, some divisor is nearly always no unit, and
  /// among computed indices one is out of range. Unless the user gave the values, that step then
  /// takes generated operands, so that the run can go on.
  bool runs_on_own_operands(Session& session, size_t number, const Tensor& result, Arena& arena) {
    const Leaves leaves = generated_leaves(number, arena);
    ++outcome_.undefined_cases;
    return run_and_judge(
        number, [&] { session.run_alone(number, leaves, result); }, leaves, result, arena);
  }

  void run_alone(Session& session, size_t number) {
    const Step& step = plan_.steps[number];
    Arena arena(graph_, *case_);
    const Leaves leaves = generated_leaves(number, arena);
    const Stored& value = plan_.values[step.writes];
    const Tensor result =
        arena.blank(value.name, value.type, value.shape, value.strides, byte_size(value.type));
    const auto run = [&] {
      options_.substitute ? options_.substitute(number, leaves, result)
                          : session.run_alone(number, leaves, result);
    };
    run_and_judge(number, run, leaves, result, arena);
  }

  bool is_undamaged(const Arena& arena, size_t number) {
    const auto name = arena.damaged();
    if (name)
      report(Kind::out_of_bounds, number,
             fmt::format("memory beside the elements of '{}' was written", *name));
    return !name;
  }

  /// `run` fills `result`, and `received` is what the oracle reads. False on a finding.
  bool run_and_judge(size_t number, const std::function<void()>& run, const Leaves& received,
                     const Tensor& result, const Arena& arena) {
    const Step& step = plan_.steps[number];
    StepOutcome& tally = outcome_.steps[number];
    const oracle::Subgraph subgraph = subgraph_of(graph_, step, result.type, case_->dims, received);
    const Stopwatch watch;
    try {
      run();
    } catch (const KernelFault& fault) {
      report(fault.kind, number, fault.what());
      return false;
    } catch (const DomainError& error) {
      // This throws too, unless the step was handed other values than those that it should read.
      explain_obstructions(executable_, number, case_->dims, received, options_.threads);
      oracle::approximate(subgraph, error_model_, options_.threads);
      report(Kind::mismatch, number, fmt::format("its operands were damaged:\n{}", error.what()));
      return false;
    }
    // Around a GPU's step there are copies, and an emulator's time means nothing.
    if (case_->dims == outcome_.dims && executable_.execution_target() == ExecutionTarget::host)
      tally.seconds = std::min(watch.seconds(), tally.seconds.value_or(HUGE_VAL));
    if (!is_undamaged(arena, number)) return false;
    ++tally.cases;
    try {
      oracle::is_factorisation(subgraph) ? judge_factors(number, subgraph, result)
      : step.is_oracle()                 ? judge_oracle(number, subgraph, result)
                                         : judge_kernel(number, subgraph, result);
    } catch (const DomainError& error) {
      report(Kind::mismatch, number,
             fmt::format("the kernel gave a result where there is none:\n{}", error.what()));
    }
    if (outcome_.findings.empty() && !options_.substitute) {
      CertifiedSkips found =
          certify_skips(step, case_->dims, received, result, session_->workspaces(number));
      if (!found.fault.empty()) report(Kind::mismatch, number, found.fault);
      if (tally.cases == 1 && found.fault.empty()) tally.skips = std::move(found.certificate);
    }
    return outcome_.findings.empty();
  }

  /// False if the test does not apply, or fails: the comparison then says what is wrong, and where.
  bool passes_at_random(StepOutcome& tally, const oracle::Subgraph& subgraph,
                        const Tensor& result) {
    if (options_.full_comparison) return false;
    const auto test = oracle::test_product(subgraph, error_model_, result, options_.threads);
    if (!test || !test->passed) return false;
    tally.elements += result.count();
    tally.randomised = {tally.randomised.cases + 1, test->rounds, test->error_probability};
    if (test->saw_nonzero) tally.sensitivity.zeros = oracle::MutantStatus::killed;
    return true;
  }

  void judge_kernel(size_t number, const oracle::Subgraph& subgraph, const Tensor& result) {
    StepOutcome& tally = outcome_.steps[number];
    if (passes_at_random(tally, subgraph, result)) return;
    oracle::CompareOptions settings{.threads = options_.threads, .lists_wrong = true};
    if (options_.samples && !options_.full_comparison) {
      settings.one_in = case_->seconds;
      settings.turn = outcome_.cases;
    }
    const oracle::ErrorModel error_model = error_model_for(plan_.steps[number]);
    oracle::Comparison found =
        oracle::compare(subgraph, error_model, result, settings, &tally.sensitivity);
    if (found.first_wrong && std::exchange(settings.one_in, 1) > 1)
      found = oracle::compare(subgraph, error_model, result, settings, &tally.sensitivity);
    tally.elements += found.compared;
    tally.uncompared += result.count() - found.compared;
    tally.unbounded += found.unbounded;
    tally.bound_used = std::max(tally.bound_used, found.bound_used);
    tally.worst.add(found.worst);
    outcome_.guessed = outcome_.guessed || found.guessed;
    if (options_.measures_end_to_end && plan_.steps.size() == 1 && !outcome_.end_to_end)
      outcome_.end_to_end = {found.greatest_error, found.greatest_value};
    if (!found.first_wrong) return;
    report_wrong(number, result, *found.first_wrong, found.wrong);
    Finding& finding = outcome_.findings.back();
    finding.wrong_map = map_wrong(plan_.values[plan_.steps[number].writes].name, finding.dims,
                                  result.shape, found.all_wrong);
  }

  void judge_factors(size_t number, const oracle::Subgraph& subgraph, const Tensor& result) {
    StepOutcome& tally = outcome_.steps[number];
    const oracle::Residuals found =
        oracle::judge_factors(subgraph, error_model_, result, &tally.sensitivity);
    tally.elements += result.count();
    tally.bound_used = std::max(tally.bound_used, found.bound_used);
    if (!found.fault.empty()) report(Kind::mismatch, number, found.fault);
  }

  /// The oracle's own steps mostly come from its interval evaluator, so a sample is held to its
  /// exact path.
  void judge_oracle(size_t number, const oracle::Subgraph& subgraph, const Tensor& result) {
    constexpr int64_t sample = 8;
    oracle::Exact exact(
        oracle::with_domains_computed(subgraph, options_.threads, oracle::Portion::factors));
    // Neighbours share most of their work.
    const int64_t count = std::min(result.count(), sample);
    const int64_t first = Random(case_->seed).below(result.count() - count + 1);
    for (int64_t position = first; position < first + count; ++position) {
      const auto got = oracle::value_at<long double>(result, result.offset_of(position));
      const long double expected = exact.result(position);
      ++outcome_.steps[number].elements;
      if (got == expected || (std::isnan(got) && std::isnan(expected))) continue;
      return report_wrong(number, result, {position, got, expected, expected, expected}, 1);
    }
  }

  void report_wrong(size_t number, const Tensor& result, const oracle::Mismatch& wrong,
                    int64_t count) {
    const std::string element = plan_.values[plan_.steps[number].writes].name +
                                extents_text(indices_of(wrong.position, result.shape));
    const std::string extent = fmt::format("{} of {} elements are wrong", count, result.count());
    if (result.bits(result.offset_of(wrong.position)) == poison_bits(result.type)) {
      return report(Kind::unwritten_output, number,
                    fmt::format("{} was not written; {}", element, extent));
    }
    report(Kind::mismatch, number,
           fmt::format("{}{}; {}", element, mismatch_text(wrong, result.type), extent));
  }

  void report(Kind kind, size_t number, const std::string& what) {
    const std::string_view inputs =
        all_given_ && whole_runs_ == 0 ? "given" : name_of(case_->distribution);
    outcome_.findings.push_back({kind,
                                 fmt::format("step {} ({}), on {} inputs: {}", number,
                                             plan_.steps[number].rule.id, inputs, what),
                                 named_dims(graph_, case_->dims), number});
  }

  const Executable& executable_;
  const Graph& graph_;
  const Plan& plan_;
  const CheckOptions& options_;
  oracle::ErrorModel error_model_;
  bool all_given_;
  const Case* case_ = nullptr;
  const Session* session_ = nullptr;
  int64_t whole_runs_ = 0;
  std::vector<size_t> twins_;
  std::optional<Error> first_undefined_;
  std::optional<Progress> progress_;
  Outcome outcome_;
};

}  // namespace

std::vector<std::string> StepOutcome::surviving_mutants() const {
  using oracle::MutantStatus;
  if (cases == 0) return {"anything, since no case reached it"};
  std::vector<std::string> missed;
  if (sensitivity.zeros == MutantStatus::survived) missed.emplace_back("a result of zeros");
  if (sensitivity.shifted_index == MutantStatus::survived) missed.emplace_back("a shifted index");
  const auto is_missed = [](const auto& reduction) {
    return reduction.second == MutantStatus::survived;
  };
  if (std::any_of(sensitivity.dropped_term.begin(), sensitivity.dropped_term.end(), is_missed))
    missed.emplace_back("a dropped term");
  return missed;
}

void Outcome::count_case(const DimValues& at) {
  if (cases++ == 0) least = greatest = at;
  for (size_t dim = 0; dim < at.size(); ++dim) {
    least[dim] = std::min(least[dim], at[dim]);
    greatest[dim] = std::max(greatest[dim], at[dim]);
  }
}

bool Outcome::is_sensitive() const {
  return std::all_of(steps.begin(), steps.end(),
                     [](const StepOutcome& step) { return step.surviving_mutants().empty(); });
}

void Outcome::settle_verdict() {
  verdict = !findings.empty() ? Verdict::fail
            : is_sensitive()  ? Verdict::pass
                              : Verdict::inconclusive;
}

bool compares_sections(const Graph& graph, const Step& step) {
  return std::ranges::any_of(
      graph.gluings, [&](const auto& gluing) { return gluing->differences == step.region.root; });
}

std::string mismatch_text(const oracle::Mismatch& wrong, Type type) {
  const auto text = [&](long double value) { return oracle::value_text(value, type); };
  return fmt::format(
      " is {}, but should be {} ({})", text(wrong.got), text(wrong.expected),
      wrong.least < wrong.greatest
          ? fmt::format("{} to {} is admitted", text(wrong.least), text(wrong.greatest))
          : "exactly");
}

Outcome check(const Executable& executable, const CheckOptions& options) {
  return Checker(executable, options).run();
}

NamedDims named_dims(const Graph& graph, const DimValues& dims) {
  NamedDims named;
  for (size_t dim = 0; dim < dims.size(); ++dim)
    named.emplace_back(graph.dims[dim].name, dims[dim]);
  return named;
}

}  // namespace assay
