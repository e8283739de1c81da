#include "validation/proof/proof.h"

#include <deque>

#include "oracle/encoding.h"
#include "prover/prover.h"
#include "runtime/inputs/promises.h"
#include "support/log.h"
#include "support/text.h"
#include "validation/cases/guarded.h"
#include "validation/proof/proof_sizes.h"

namespace assay {
namespace {

// In the prover's units, so that a record is the same on every machine.
constexpr int64_t quick_work = 32'000'000;      // For all sizes and steps.
constexpr int64_t thorough_work = 400'000'000;  // For each.
constexpr int64_t lane_step_work = 4;
constexpr int64_t symbolic_call_work = 100'000;
constexpr double least_operation_work = 12;
constexpr double work_in_a_second = 2e7;
/// A thorough proof goes no further once so many sizes have been too large.
constexpr size_t most_oversized = 2;
constexpr double most_quick_choices = 128;
constexpr double most_thorough_choices = 2048;

struct SizeProof {
  prover::ProofResult result;
  bool has_run = false;  ///< Every path, without a fault.
  std::string order;
  std::vector<Case> suspects;
};

class KernelProof {
 public:
  KernelProof(const Subject& subject, std::optional<size_t> step)
      : subject_(subject),
        graph_(subject.graph()),
        step_(step),
        executor_(subject.executor.fresh(1)) {}

  ProofOutcome outcome;

  /// Whether a further size is worth trying.
  bool try_size(const DimValues& dims, int64_t& work) {
    const Stopwatch watch;
    work_ = work;
    SizeProof found = at_size(dims);
    // A question that Z3 answered at a smaller size has only grown too large for it.
    if (found.result.solver_gave_up && has_needed_solver_) found.result.is_too_large = true;
    has_needed_solver_ |= found.result.used_solver && found.result.status == Status::proved;
    log_debug(fmt::format("the proof at {} took {} and {} units of work: {}",
                          dims_text(graph_, dims), duration_text(watch.seconds()), work - work_,
                          found.result.is_too_large ? "too large" : found.result.reason));
    work = std::max<int64_t>(work_, 0);
    outcome.seconds += watch.seconds();
    if (found.result.is_too_large) {
      outcome.left_out.push_back(dims);
      std::ranges::move(found.suspects, std::back_inserter(outcome.suspects));
      return outcome.left_out.size() < most_oversized;
    }
    outcome.is_safe = found.has_run;
    if (found.has_run) outcome.sizes.push_back(dims);
    if (outcome.order.empty()) outcome.order = found.order;
    if (outcome.exception.empty()) outcome.exception = found.result.exception;
    outcome.constants.merge(found.result.constants);
    if (outcome.reason.empty() && found.result.status != Status::proved) {
      outcome.reason = found.result.reason;
      if (!dims.empty()) outcome.reason += ", at " + dims_text(graph_, dims);
      if (found.result.differs) outcome.difference = found.result.reason;
      std::ranges::move(found.suspects, std::back_inserter(outcome.suspects));
    }
    return found.has_run && (!step_ || outcome.reason.empty());
  }

 private:
  [[nodiscard]] symbolic::InputValues values_of(const Port& port, const DimValues& dims) const {
    const Allowed allowed = allowed_values(graph_, port, dims);
    if (is_float(port.type)) {
      const long double greatest = oracle::greatest_finite(format_of(port.type));
      if (!allowed.declared) return {false, -greatest, greatest};
      symbolic::InputValues values{false, std::max(allowed.low, -greatest),
                                   std::min(allowed.high, greatest)};
      for (const long double special : allowed.specials) {
        if (std::isfinite(special))
          values = {false, std::min(values.least, special), std::max(values.greatest, special)};
      }
      return values;
    }
    const auto least = static_cast<long double>(least_value(port.type));
    const auto greatest = static_cast<long double>(greatest_value(port.type));
    if (!allowed.declared) return {true, least, greatest};
    return {true,
            std::max(std::ceil(allowed.low), least),
            std::min(std::floor(allowed.high), greatest),
            {allowed.specials.begin(), allowed.specials.end()}};
  }

  [[nodiscard]] Case with_values(Case call, const Ports& ports,
                                 const prover::Assignment& values) const {
    call = with_inputs(graph_, ports, std::move(call));
    for (const auto& [place, value] : values) {
      const auto [number, position] = place;
      if (!call.inputs.contains(number)) continue;
      const Tensor& tensor = call.inputs.at(number);
      const Allowed allowed = allowed_values(graph_, ports[number], call.dims);
      const long double near = oracle::cast_value(value, tensor.type);
      const bool is_allowed = !allowed.declared || contains(allowed.specials, near) ||
                              (near >= allowed.low && near <= allowed.high);
      if (is_allowed && std::isfinite(near))
        oracle::store_value(tensor, tensor.offset_of(position), near);
    }
    return call;
  }

  [[nodiscard]] static bool keeps_promises(const Case& call, const Ports& ports) {
    return std::ranges::all_of(call.inputs, [&](const auto& given) {
      const Input* declared = ports[given.first].declared;
      return declared == nullptr || broken_promise(*declared, given.second, call.dims).empty();
    });
  }

  [[nodiscard]] prover::ProofProblem problem_of(const Case& call, const Ports& ports,
                                                const SymbolicRequest& request,
                                                SymbolicRun run) const {
    prover::ProofProblem problem{
        graph_, call.dims, {}, {}, std::move(run.trace.nodes), std::move(run.trace.texts)};
    for (size_t number = 0; number < ports.size(); ++number) {
      const Port& port = ports[number];
      if (port.is_input()) {
        problem.inputs.push_back(
            {port.name, port.node, port.shape, port.strides, request.values[number]});
        if (request.fixed.contains(number)) problem.inputs.back().fixed = call.inputs.at(number);
      }
      if (!port.output) continue;
      const std::string& name = step_ ? port.name : graph_.outputs[*port.output].name;
      auto& output = problem.outputs.emplace_back(
          prover::ProofOutput{name, port.result, port.type, port.shape});
      run.terms[number].resize(port.span().last - port.span().first);
      Cursor cursor(port.shape, port.strides);
      for (int64_t left = element_count(port.shape); left > 0; --left, cursor.advance())
        output.terms.push_back(run.terms[number][cursor.offset() - port.span().first]);
    }
    return problem;
  }

  /// For each configuration that an autotuner could choose.
  SizeProof on_case(const Case& call, const Ports& ports, SymbolicRequest request) {
    SizeProof found;
    for (int64_t candidate = 0, candidates = 1; candidate < candidates; ++candidate) {
      work_ -= symbolic_call_work +
               static_cast<int64_t>(executor_->traits.call_seconds * work_in_a_second);
      request.most_steps = std::max<int64_t>(work_, 0) / lane_step_work;
      SymbolicRun run = executor_->run_symbolically(call, request, candidate, candidates);
      const bool is_too_large = run.lack.find(emulator::past_the_limit) != std::string::npos;
      work_ -= lane_step_work *
               static_cast<int64_t>(is_too_large ? request.most_steps : run.trace.steps);
      if (!run.lack.empty()) {
        return {
            {.is_too_large = is_too_large,
             .reason = (run.is_a_fault ? "on some path that is not ruled out, " : "") + run.lack},
            false,
            "",
            run.is_a_fault ? std::vector{call} : std::vector<Case>()};
      }
      found.has_run = true;
      if (found.order.empty()) found.order = run.trace.order;
      // Once equality is out of reach, only safety is still to be had.
      if (!outcome.reason.empty() || !found.result.reason.empty()) continue;
      std::set<std::string> constants = std::move(found.result.constants);
      found.result = prove_equal(problem_of(call, ports, request, std::move(run)), work_, cache_);
      found.result.constants.merge(constants);
      work_ -= found.result.work;
      if (found.result.is_too_large) return found;
    }
    if (found.result.reason.empty()) return found;
    for (const prover::Assignment& witness : found.result.witnesses) {
      const Case suspect = with_values(call, ports, witness);
      if (keeps_promises(suspect, ports)) found.suspects.push_back(suspect);
    }
    if (found.result.differs) found.suspects.push_back(call);
    return found;
  }

  /// Adds to `all`. False if there is no need to go on.
  bool merge_into(SizeProof& all, SizeProof own) const {
    all.has_run = own.has_run;
    if (all.order.empty()) all.order = own.order;
    own.result.constants.merge(all.result.constants);
    if (all.result.reason.empty() || own.result.is_too_large) {
      all.result = std::move(own.result);
      all.suspects = std::move(own.suspects);
    }
    return all.has_run && !all.result.is_too_large;
  }

  /// Once for each value of these inputs. Nothing if they have too many.
  std::optional<SizeProof> for_every_value(const Case& call, const Ports& ports,
                                           SymbolicRequest request,
                                           const std::vector<size_t>& numbers) {
    std::vector<std::pair<prover::Assignment::key_type, std::vector<long double>>> places;
    double count = 1;
    for (const size_t number : numbers) {
      const symbolic::InputValues& values = request.values[number];
      const auto elements = element_count(ports[number].shape);
      count *= std::pow(
          static_cast<double>(values.greatest - values.least + 1 + values.others.size()), elements);
      if (count > (subject_.options.proof_effort == ProofEffort::quick ? most_quick_choices
                                                                       : most_thorough_choices))
        return std::nullopt;
      std::vector<long double> all(values.others.begin(), values.others.end());
      for (int64_t at = 0; elements > 0 && at <= values.greatest - values.least; ++at)
        all.push_back(values.least + at);
      for (int64_t position = 0; position < elements; ++position)
        places.push_back({{number, position}, all});
      request.fixed.insert(number);
    }
    SizeProof all;
    for (size_t choice = 0; choice < static_cast<size_t>(count); ++choice) {
      prover::Assignment chosen;
      size_t rest = choice;
      for (const auto& [place, values] : places) {
        chosen[place] = values[rest % values.size()];
        rest /= values.size();
      }
      const Case own = with_values(call, ports, chosen);
      if (keeps_promises(own, ports) && !merge_into(all, on_case(own, ports, request))) break;
    }
    return all;
  }

  SizeProof at_addresses(const Case& call, const Ports& ports) {
    SymbolicRequest request;
    std::vector<size_t> integers;
    for (size_t number = 0; number < ports.size() && ports[number].is_input(); ++number) {
      request.values.push_back(values_of(ports[number], call.dims));
      if (call.inputs.contains(number)) {
        request.fixed.insert(number);
      } else if (request.values.back().are_integers) {
        integers.push_back(number);
      }
    }
    const int64_t kept = integers.empty() ? 0 : work_ / 2;
    work_ -= kept;
    SizeProof found = on_case(call, ports, request);
    work_ += kept;
    // A loop may end on a length, or a mask may choose an infinity. Small ranges are then taken
    // whole.
    std::vector<std::vector<size_t>> ways;
    ways.reserve(integers.size() + 1);
    for (const size_t number : integers) ways.push_back({number});
    if (integers.size() > 1) ways.push_back(integers);
    bool has_too_many = false;
    for (const std::vector<size_t>& numbers : ways) {
      if (found.result.reason.empty() || found.result.differs || work_ <= 0) return found;
      std::optional<SizeProof> other = for_every_value(call, ports, request, numbers);
      has_too_many = has_too_many || !other;
      if (other && (other->has_run || other->result.is_too_large || !other->suspects.empty()))
        found = std::move(*other);
    }
    // A size that went this way before has only grown too large for it.
    if (!found.result.reason.empty() && has_too_many && has_enumerated_)
      found.result.is_too_large = true;
    has_enumerated_ = has_enumerated_ || (!ways.empty() && found.result.reason.empty());
    return found;
  }

  SizeProof at_size(const DimValues& dims) {
    Case call{.dims = dims, .seed = subject_.options.seed, .step = step_};
    if (!step_) call = subject_.with_constants(call);
    const Ports ports = executor_->ports(call);
    std::vector<NodeId> roots;
    std::set<NodeId> leaves;
    double least_work = step_ ? 0 : operations(graph_, dims);
    for (const Port& port : ports) {
      if (port.is_input()) leaves.insert(port.node);
      if (port.output) roots.push_back(port.result);
      least_work += static_cast<double>(port.span().last - port.span().first);
    }
    if (std::string lack = prover::lack_of_terms(graph_, roots, leaves); !lack.empty())
      return {{.reason = std::move(lack)}};
    if (least_work * least_operation_work > static_cast<double>(work_))
      return {{.is_too_large = true}};

    SizeProof all;
    if (!merge_into(all, at_addresses(call, ports))) return all;
    // Then with each pointer no better aligned than it is declared to be.
    call.at_end = step_.has_value();
    for (const Port& port : ports) call.offsets.push_back(port.alignment % 256);
    const auto is_weak = [](const auto& end) { return end.layout.alignment < 256; };
    if (std::ranges::any_of(graph_.inputs, is_weak) || std::ranges::any_of(graph_.outputs, is_weak))
      merge_into(all, at_addresses(call, ports));
    return all;
  }

  const Subject& subject_;
  const Graph& graph_;
  std::optional<size_t> step_;
  std::unique_ptr<Executor> executor_;
  Cache cache_;
  int64_t work_ = 0;  ///< That is left.
  bool has_enumerated_ = false;
  bool has_needed_solver_ = false;
};

void conclude(ProofOutcome& outcome, const ProofSizes& wanted) {
  for (const DimValues& dims : wanted.sizes) {
    if (outcome.reason.empty() && !contains(outcome.sizes, dims) &&
        !contains(outcome.left_out, dims))
      outcome.left_out.push_back(dims);
  }
  outcome.is_every_size = wanted.is_every_size && outcome.sizes.size() == wanted.sizes.size();
  if (outcome.sizes.empty() && outcome.reason.empty())
    outcome.reason = "its least size takes more work than is allowed";
}

}  // namespace

void ProofSearch::try_all() {
  const bool is_thorough = subject_.options.proof_effort == ProofEffort::thorough;
  const ProofSizes wanted = proof_sizes(subject_.graph(), subject_.options.dims, is_thorough);
  std::deque<KernelProof> proofs;
  for (const std::optional<size_t>& step : steps) proofs.emplace_back(subject_, step);
  std::vector<bool> goes_on(steps.size(), true);
  int64_t work = quick_work;
  for (const DimValues& dims : wanted.sizes) {
    for (size_t at = 0; at < steps.size(); ++at) {
      if (subject_.options.between_cases) subject_.options.between_cases();
      if (is_thorough) work = thorough_work;
      goes_on[at] = goes_on[at] && proofs[at].try_size(dims, work);
    }
  }
  for (KernelProof& proof : proofs)
    conclude(outcomes.emplace_back(std::move(proof.outcome)), wanted);
}

ProofOutcome ProofSearch::try_at(const DimValues& dims, std::optional<size_t> step) const {
  KernelProof proof(subject_, step);
  int64_t work =
      subject_.options.proof_effort == ProofEffort::thorough ? thorough_work : quick_work;
  proof.try_size(dims, work);
  conclude(proof.outcome, {{dims}});
  return std::move(proof.outcome);
}

Search ProofSearch::after(Search search) {
  return [this, search = std::move(search)](Engine& engine) {
    search(engine);
    if (engine.is_over() || steps.empty()) return;
    if (outcomes.empty() && &engine.subject == &subject_) try_all();
    for (const ProofOutcome& proof : outcomes) {
      for (const Case& suspect : proof.suspects) {
        if (!engine.is_over()) engine.run(suspect);
      }
    }
  };
}

}  // namespace assay
