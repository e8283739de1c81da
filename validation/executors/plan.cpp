#include "validation/executors/plan.h"

#include "planner/passes/memory.h"
#include "runtime/session.h"
#include "support/stopwatch.h"
#include "validation/cases/guarded.h"
#include "validation/cases/late_inputs.h"
#include "validation/certificates/skips.h"
#include "validation/executors/symbolic_step.h"

namespace assay {
namespace {

using Kind = Finding::Kind;

/// On the host a plan runs at full speed, with no process between it and the judge.
constexpr double cost_on_host = 0.05;
/// Our rules compensate the sums of reductions and scans, and are held to that.
constexpr double longest_compensated_chain = 1024;

class PlanExecutor final : public Executor {
 public:
  PlanExecutor(const Executable& executable, const CheckOptions& options)
      : Executor({.steps = executable.plan.steps.size(),
                  .is_emulated = executable.execution_target() == ExecutionTarget::emulator,
                  .relative_cost = executable.execution_target() == ExecutionTarget::emulator
                                       ? 1
                                       : cost_on_host}),
        executable_(executable),
        graph_(executable.graph()),
        plan_(executable.plan),
        options_(options) {}

  [[nodiscard]] std::unique_ptr<Executor> fresh(double /*patience*/) const override {
    return plan_executor(executable_, options_);
  }

  [[nodiscard]] Ports ports(const Case& call) const override {
    return call.step ? step_ports(*call.step, call.dims) : ports_of(graph_, call.dims);
  }

  CaseResult run(const Case& call, const Judge& judge, std::vector<StepOutcome>& tallies) override {
    open_session(call);
    if (!timed_at_) timed_at_ = call.dims;
    Run current{call, judge, tallies};
    try {
      if (call.step) {
        const Port port = step_ports(*call.step, call.dims).back();
        run_alone(current, call, current.guards.poisoned(port, call.poison));
      } else {
        run_whole(current);
      }
    } catch (const Obstructed& error) {
      current.result.obstructions = error.entries();
    }
    if (!tallies.empty()) tallies.front().guessed = tallies.front().guessed || session_->guessed();
    return std::move(current.result);
  }

  SymbolicRun run_symbolically(const Case& call, const SymbolicRequest& request,
                               int64_t /*candidate*/, int64_t& /*candidates*/) override {
    open_session(call);
    const Ports own = step_ports(call.step.value(), call.dims);
    Guards guards;
    const std::vector<Tensor> operands = laid_inputs(graph_, own, call, guards);
    Leaves leaves;
    for (size_t position = 0; position < operands.size(); ++position)
      leaves[own[position].node] = operands[position];
    return run_step_symbolically(*executable_.accelerator, *session_->device(), *call.step, own,
                                 leaves, guards.poisoned(own.back(), call.poison), request);
  }

  [[nodiscard]] Origin origin() const override { return executable_.options; }
  [[nodiscard]] std::string source_hash() const override { return executable_.identity(); }

 private:
  struct Run {
    const Case& call;
    const Judge& judge;
    std::vector<StepOutcome>& tallies;
    Guards guards;
    CaseResult result;
  };

  void open_session(const Case& call) {
    if (session_ && session_->dims() == call.dims && weakly_aligned_ == call.at_end) return;
    session_.reset();
    session_.emplace(executable_, call.dims, options_.threads, weakly_aligned_ = call.at_end);
  }

  [[nodiscard]] Port port_for(size_t position, const DimValues& dims,
                              harness::Direction access) const {
    const Stored& value = plan_.values[position];
    return {value.name,
            value.type,
            evaluate(value.shape, dims),
            evaluate(value.strides, dims),
            byte_size(value.type),
            access};
  }

  [[nodiscard]] Ports step_ports(size_t number, const DimValues& dims) const {
    const Step& step = plan_.steps.at(number);
    Ports made;
    for (const auto& [node, position] : step.reads) {
      Port& port = made.emplace_back(port_for(position, dims, harness::Direction::read));
      port.node = node;
      port.stream = (number + 1) << 32 | position;
      if (position < graph_.inputs.size() && (!options_.beyond_ranges || step.offered))
        port.declared = &graph_.inputs[position];
    }
    Port& port = made.emplace_back(port_for(step.writes, dims, harness::Direction::write));
    port.output = number;
    port.result = step.region.root;
    return made;
  }

  [[nodiscard]] static Case of_one_step(Case call, size_t number) {
    call.step = number;
    call.inputs.clear();
    call.borrows_inputs = false;
    return call;
  }

  void run_alone(Run& current, const Case& call, const Tensor& result) {
    const size_t number = *call.step;
    const Ports own = step_ports(number, call.dims);
    const std::vector<Tensor> operands = laid_inputs(graph_, own, call, current.guards);
    Leaves leaves;
    for (size_t position = 0; position < operands.size(); ++position)
      leaves[own[position].node] = operands[position];
    run_and_judge(current, number, leaves, result, [&] {
      options_.substitute ? options_.substitute(number, leaves, result)
                          : session_->run_alone(number, leaves, result);
    });
  }

  void run_whole(Run& current) {
    const Case& call = current.call;
    const Ports own = ports_of(graph_, call.dims);
    LateInputs late(graph_, own, call,
                    options_.samples && executable_.execution_target() == ExecutionTarget::host);
    const std::vector<Tensor> inputs =
        laid_inputs(graph_, own, call, current.guards, late.positions());
    std::vector<Tensor> outputs(graph_.outputs.size());
    for (const Port& port : own) {
      if (!port.is_input()) outputs[*port.output] = current.guards.poisoned(port, call.poison);
    }
    std::vector<Tensor> values = session_->bind(inputs, outputs);

    // Steps are judged on what their operands were when they were made, not on what the buffers
    // hold now. Otherwise a buffer that is reused too early would go unseen.
    std::vector<Tensor> made(values.size());
    for (size_t position = 0; position < inputs.size(); ++position) {
      const bool borrowed =
          call.borrows_inputs && call.inputs.contains(position) && !graph_.is_overwritten(position);
      made[position] = borrowed || late.positions().contains(position)
                           ? inputs[position]
                           : dense_copy(inputs[position]);
    }
    for (size_t value = 0; value < values.size(); ++value) {
      if (plan_.values[value].home == Stored::Home::table) made[value] = values[value];
    }
    const auto draw_for = [&](size_t number) {
      for (const auto& [node, read] : plan_.steps[number].reads) {
        if (late.positions().contains(read)) made[read] = values[read] = late.draw(read);
      }
    };
    const auto release = [&](size_t number) {
      for (const size_t position : late.positions())
        made[position] = values[position] = inputs[position];
      const auto name = late.release();
      if (name)
        report(current,
               {Kind::input_modified,
                fmt::format("input '{}', or memory beside it, was changed", *name), number});
      return !name;
    };
    const std::vector<size_t> last = last_readers(plan_);
    auto group = plan_.groups.begin();
    for (size_t number = 0; number < plan_.steps.size(); ++number) {
      const Step& step = plan_.steps[number];
      draw_for(number);
      const Tensor result = run_in_plan(current, number, values, leaves_of(step, made));
      if (current.result.failure) return;
      if (!release(number)) return;
      if (Agreement& seen = current.tallies[number].agreement; compares_sections(graph_, step))
        ++(result.bits(0) == 0 ? seen.compatible : seen.incompatible);
      made[step.writes] = number + 1 == plan_.steps.size() ? result : dense_copy(result);
      for (const auto& [node, read] : step.reads) {
        if (last[read] == number && plan_.values[read].home == Stored::Home::slot) made[read] = {};
      }
      if (group == plan_.groups.end() || group->end != number + 1) continue;
      for (size_t each = group->first; each < group->end; ++each) draw_for(each);
      run_again_in_slices(current, *group++, values);
      if (current.result.failure || !release(number)) return;
    }
    session_->transfer_before(plan_.steps.size(), values);
    if (is_undamaged(current, plan_.steps.size() - 1)) look_for_changes(current, values, made);
    for (const size_t value : plan_.outputs) current.result.outputs.push_back(values[value]);
    current.result.values = std::move(made);
  }

  /// A group's steps have been judged one by one. Depth first, they must give the same bits.
  void run_again_in_slices(Run& current, const DepthFirstGroup& group,
                           const std::vector<Tensor>& values) {
    const Case& call = current.call;
    if (options_.substitute) return;
    std::map<size_t, Tensor> judged;
    for (size_t number = group.first; number < group.end; ++number) {
      const size_t value = plan_.steps[number].writes;
      if (!group.local_strides.contains(value)) judged[number] = dense_copy(values[value]);
    }
    for (size_t number = group.first; number < group.end; ++number) {
      const size_t value = plan_.steps[number].writes;
      fill_with_bits(
          values[value],
          port_for(value, call.dims, harness::Direction::write).poison_bits(call.poison));
    }
    session_->run_depth_first(group, std::max<int64_t>(group.batch.evaluate(call.dims) / 2, 1),
                              values);
    for (const auto& [number, result] : judged) {
      if (same_bits(values[plan_.steps[number].writes], result)) continue;
      report(current,
             {Kind::mismatch, "its result changed when the batch was taken in slices", number});
      current.result.failure->is_final = true;
      return;
    }
  }

  /// Returns the step's result, on the host.
  Tensor run_in_plan(Run& current, size_t number, const std::vector<Tensor>& values,
                     const Leaves& received) {
    const Case& call = current.call;
    const Step& step = plan_.steps[number];
    const bool is_new = plan_.values[step.writes].home != Stored::Home::input;
    // A result that overwrites an input has that input's poison in its gaps.
    const Port port = port_for(step.writes, call.dims,
                               is_new ? harness::Direction::write : harness::Direction::update);
    if (is_new) fill_with_bits(values[step.writes], port.poison_bits(call.poison));
    // What a GPU made is looked at in a copy, so that the plan's own transfers are checked too.
    Tensor result =
        step.on_device ? current.guards.poisoned(port, call.poison) : values[step.writes];
    try {
      run_and_judge(current, number, received, result, [&] {
        if (options_.substitute)
          return options_.substitute(number, leaves_of(step, values), result);
        session_->transfer_before(number, values);
        if (step.on_device && is_new) session_->device()->upload(step.writes, result);
        session_->run_step(number, values);
        if (step.on_device) session_->device()->download(step.writes, result);
      });
    } catch (const Obstructed&) {
      throw;
    } catch (const DomainError&) {
      // Among many residues that a graph computes, some divisor is nearly always no unit, and among
      // computed indices one is out of range. Unless the user gave the values, that step then takes
      // generated operands, so that the run can go on.
      const bool all_given =
          call.borrows_inputs && !call.inputs.empty() && call.inputs.size() == graph_.inputs.size();
      if (all_given || (step.region.domains.empty() && !options_.beyond_ranges)) throw;
      ++current.result.undefined_steps;
      run_alone(current, of_one_step(call, number), result);
      if (step.on_device && !current.result.failure)
        session_->device()->upload(step.writes, result);
      return result;
    }
    const auto has_handles = [&](const auto& leaf) {
      return graph_[leaf.first].domain.has_handles();
    };
    if (current.result.failure && plan_.steps.size() > 1 &&
        std::ranges::none_of(received, has_handles)) {
      Case& alone = current.result.failure->isolated.emplace(of_one_step(call, number));
      for (const auto& [node, operand] : received)
        alone.inputs.emplace(alone.inputs.size(), operand);
    }
    return result;
  }

  /// `run` fills `result`, and `received` is what the oracle reads.
  void run_and_judge(Run& current, size_t number, const Leaves& received, const Tensor& result,
                     const std::function<void()>& run) {
    const Step& step = plan_.steps[number];
    const DimValues& dims = current.call.dims;
    StepOutcome& tally = current.tallies[number];
    const Observation observed = observe(number, current.call, received, result);
    const Stopwatch watch;
    try {
      run();
    } catch (const KernelFault& fault) {
      report(current, {fault.kind, fault.what(), number});
      current.result.failure->is_final = step.on_device;
      return;
    } catch (const DomainError& error) {
      // These throw too, unless the step was handed other values than those that it should read.
      explain_obstructions(executable_, number, dims, received, options_.threads);
      std::ignore = current.judge.approximate(observed.expected);
      return report(current, {Kind::mismatch,
                              fmt::format("its operands were damaged:\n{}", error.what()), number});
    }
    // Around a GPU's step there are copies, and an emulator's time means nothing.
    if (dims == timed_at_ && executable_.execution_target() == ExecutionTarget::host)
      tally.seconds = std::min(watch.seconds(), tally.seconds.value_or(HUGE_VAL));
    if (!is_undamaged(current, number)) return;
    try {
      if (auto failure = current.judge(observed, current.call, tally))
        return report(current, std::move(*failure));
    } catch (const DomainError& error) {
      return report(
          current,
          {Kind::mismatch,
           fmt::format("the kernel gave a result where there is none:\n{}", error.what()), number});
    }
    if (options_.substitute) return;
    CertifiedSkips found =
        certify_skips(step, dims, received, result, session_->workspaces(number));
    if (!found.fault.empty()) return report(current, {Kind::mismatch, found.fault, number});
    if (tally.cases == 1) tally.skips = std::move(found.certificate);
  }

  [[nodiscard]] Observation observe(size_t number, const Case& call, const Leaves& received,
                                    const Tensor& result) const {
    const Step& step = plan_.steps[number];
    const Region& region = step.region;
    Observation made;
    made.step = number;
    made.name = plan_.values[step.writes].name;
    made.expected = subgraph_of(graph_, step, result.type, call.dims, received);
    made.got = result;
    made.poison =
        Port{.type = result.type, .access = harness::Direction::write}.poison_bits(call.poison);
    made.author = step.is_oracle() ? Observation::Author::oracle : Observation::Author::assay;
    if (step.lowered && !options_.substitute &&
        (region.pattern == Pattern::reduction ||
         (region.pattern == Pattern::scan && !region.reproducible)))
      made.longest_chain = longest_compensated_chain;
    return made;
  }

  /// Inputs must be as they were given, and outputs as they were judged.
  void look_for_changes(Run& current, const std::vector<Tensor>& values,
                        const std::vector<Tensor>& made) {
    const auto changed = [&](size_t value) {
      return values[value].data != made[value].data && !same_bits(values[value], made[value]);
    };
    const auto changed_on_device = [&](size_t value) {
      const auto copies = [&](const Transfer& transfer) { return transfer.value == value; };
      if (std::none_of(plan_.transfers.begin(), plan_.transfers.end(), copies)) return false;
      const Tensor held = allocate(values[value].type, values[value].shape, values[value].strides);
      session_->device()->download(value, held);
      return !same_bits(held, made[value]);
    };
    const size_t last = plan_.steps.size() - 1;
    for (size_t position = 0; position < graph_.inputs.size(); ++position) {
      if (!graph_.is_overwritten(position) && (changed(position) || changed_on_device(position))) {
        return report(current,
                      {Kind::input_modified,
                       fmt::format("input '{}' was changed", graph_.inputs[position].name), last});
      }
    }
    for (const size_t value : plan_.outputs) {
      if (changed(value))
        return report(current, {Kind::mismatch,
                                fmt::format("output '{}' was changed after it was made",
                                            plan_.values[value].name),
                                last});
    }
  }

  bool is_undamaged(Run& current, size_t number) const {
    const auto name = current.guards.damaged();
    if (name)
      report(current,
             {Kind::out_of_bounds,
              fmt::format("memory beside the elements of '{}' was written", *name), number});
    return !name;
  }

  void report(Run& current, Failure failure) const {
    failure.message.insert(
        0, fmt::format("step {} ({}): ", failure.step, plan_.steps[failure.step].rule.id));
    current.result.failure = std::move(failure);
  }

  const Executable& executable_;
  const Graph& graph_;
  const Plan& plan_;
  const CheckOptions& options_;
  std::optional<Session> session_;
  bool weakly_aligned_ = false;
  std::optional<DimValues> timed_at_;  ///< The sizes of the first case.
};

}  // namespace

std::unique_ptr<Executor> plan_executor(const Executable& executable, const CheckOptions& options) {
  return std::make_unique<PlanExecutor>(executable, options);
}

bool compares_sections(const Graph& graph, const Step& step) {
  return std::ranges::any_of(
      graph.gluings, [&](const auto& gluing) { return gluing->differences == step.region.root; });
}

}  // namespace assay
