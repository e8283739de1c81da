#include "validation/cases/sweep_search.h"

#include "support/log.h"
#include "validation/cases/equivalent_steps.h"
#include "validation/cases/sections.h"
#include "validation/cases/sweep.h"
#include "validation/recording/end_to_end.h"

namespace assay {
namespace {

/// What the bounds have rejected for a step, they would for an equivalent one. Its nodes are
/// others.
void share_sensitivity(const oracle::Sensitivity& first, oracle::Sensitivity& other) {
  using oracle::MutantStatus;
  const auto is_rejected = [](const auto& reduction) {
    return reduction.second == MutantStatus::killed;
  };
  if (first.zeros == MutantStatus::killed) other.zeros = MutantStatus::killed;
  if (first.shifted_index == MutantStatus::killed) other.shifted_index = MutantStatus::killed;
  if (first.dropped_term.size() != other.dropped_term.size() ||
      !std::ranges::all_of(first.dropped_term, is_rejected))
    return;
  for (auto& [node, status] : other.dropped_term) status = MutantStatus::killed;
}

class SweepSearch {
 public:
  SweepSearch(Engine& engine, const Executable& executable)
      : engine_(engine),
        outcome_(engine.outcome),
        options_(engine.subject.options),
        executable_(executable),
        graph_(executable.graph()),
        plan_(executable.plan),
        all_given_(!graph_.inputs.empty() && options_.inputs.size() == graph_.inputs.size()),
        samples_(options_.samples && !options_.full_comparison) {}

  void run() {
    const Sweep sweep = sweep_cases(graph_, plan_,
                                    {options_.dims, options_.seed, options_.cases,
                                     engine_.subject.executor.traits.is_emulated, samples_});
    outcome_.skipped_undefined_sizes = sweep.skips_undefined_sizes;
    outcome_.dims = sweep.cases.front().dims;
    Progress progress("checking", std::ssize(sweep.cases));
    const auto needs_more = [&] { return !outcome_.is_sensitive() || saw_only_zeros(); };
    for (const SweepCase& each : sweep.cases) {
      const bool repeats_given = all_given_ && outcome_.cases > 0 && each.dims == outcome_.dims;
      if (engine_.is_over() || (repeats_given && !options_.cases && !needs_more())) break;
      run_case(each, !repeats_given);
      progress.advance();
    }
    for (const SweepCase& spare : sweep.spares) {
      if (!engine_.is_over() && needs_more()) run_case(spare, !all_given_);
    }
    if (engine_.is_over()) return;
    if (whole_runs_ == 0 && engine_.first_undefined) throw Error(*engine_.first_undefined);
    note_doubts(sweep);
  }

 private:
  void note_doubts(const Sweep& sweep) {
    if (options_.needs_sensitivity && !outcome_.is_sensitive()) return;
    std::string doubt;
    if (saw_only_zeros())
      doubt = "every expected value was zero, so a kernel that gives zeros would pass";
    for (const size_t dim :
         options_.cases&& outcome_.cases > 0 ? sweep.varying : std::vector<size_t>{}) {
      if (outcome_.least[dim] == outcome_.greatest[dim])
        doubt = fmt::format("too few cases: {} was only ever {}", graph_.dims[dim].name,
                            outcome_.least[dim]);
    }
    for (StepOutcome& step : outcome_.steps) step.doubt = doubt;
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

  void run_case(const SweepCase& each, bool whole) {
    Case call = static_cast<const Case&>(each);
    // A kernel may take another path for addresses that happen to be aligned.
    call.at_end = outcome_.cases % 2 == 1;
    call.one_in = samples_ ? each.seconds : 1;
    call.rotates_lines = samples_;
    call.turn = outcome_.cases;
    const bool skips_repeats = skips_repeated_layers(each);
    whole = whole &&
            !(skips_repeats && whole_runs_ > 0 && (each.dims == outcome_.dims || whole_runs_ > 1));
    bool ran = whole && run_whole(call);
    for (size_t number = 0; number < plan_.steps.size() && !engine_.is_over(); ++number) {
      call.step = number;
      if (skips_repeats && equivalents_[number] != number) {
        share_sensitivity(outcome_.steps[equivalents_[number]].sensitivity,
                          outcome_.steps[number].sensitivity);
      } else if (skips_repeats && !whole ? !plan_.steps[number].is_oracle()
                                         : needs_own_case(each, number, whole)) {
        ran = is_defined(call) || ran;
      }
    }
    if (ran) outcome_.count_case(graph_, call);
  }

  bool run_whole(Case call) {
    call.inputs = options_.inputs;
    call.borrows_inputs = true;
    if (!is_defined(call)) return false;
    const CaseResult& result = engine_.last;
    if (whole_runs_++ > 0 || engine_.is_over() || result.values.empty()) return true;
    if (options_.measures_end_to_end)
      outcome_.end_to_end =
          plan_.steps.size() == 1
              ? outcome_.steps[0].first_error
              : measure_end_to_end(executable_, call.dims, result.values, options_.threads);
    for (size_t output = 0; output < result.outputs.size() && all_given_; ++output)
      outcome_.outputs.push_back(as_delivered(graph_, output, result.outputs[output]));
    return true;
  }

  /// Runs the case. Returns false if its values left an operator without a result.
  bool is_defined(const Case& call) {
    const CaseResult& result = engine_.run(call);
    if (result.undefined && all_given_ && whole_runs_ == 0) throw DomainError(*result.undefined);
    // Generated sections are meant to disagree at times, and the kernels were right to say so.
    for (const auto& [finding, sections] : result.obstructions) {
      if (options_.reports_obstructions && are_given(graph_, sections, options_.inputs))
        outcome_.findings.push_back(finding);
    }
    return !result.undefined;
  }

  /// Once a deep model has run whole at its size and at one other, a long case goes to each
  /// distinct step alone.
  bool skips_repeated_layers(const SweepCase& each) {
    if (!samples_ || each.seconds < 2) return false;
    if (equivalents_.empty()) equivalents_ = first_equivalent_steps(executable_);
    // That pays if a third of the steps are repeats.
    return 3 * std::set(equivalents_.begin(), equivalents_.end()).size() <= 2 * equivalents_.size();
  }

  /// The whole plan's run served as a step's own case if all that it read was generated.
  [[nodiscard]] bool needs_own_case(const SweepCase& each, size_t number, bool ran_whole) const {
    const Step& step = plan_.steps[number];
    if (step.is_oracle() || each.costly) return false;
    const bool blind = !outcome_.steps[number].surviving_mutants().empty();
    if (all_given_) return !ran_whole && (blind || options_.cases);
    return (options_.beyond_ranges && blind) ||
           std::any_of(step.reads.begin(), step.reads.end(), [&](const auto& read) {
             return read.second >= graph_.inputs.size() || options_.inputs.contains(read.second);
           });
  }

  Engine& engine_;
  Outcome& outcome_;
  const CheckOptions& options_;
  const Executable& executable_;
  const Graph& graph_;
  const Plan& plan_;
  bool all_given_;
  bool samples_;
  int64_t whole_runs_ = 0;
  std::vector<size_t> equivalents_;
};

}  // namespace

void sweep_search(Engine& engine, const Executable& executable) {
  SweepSearch(engine, executable).run();
}

}  // namespace assay
