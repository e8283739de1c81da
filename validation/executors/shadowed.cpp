// A call that keeps shadow values, and the further ones that judging it may need.
#include "validation/executors/user_kernel.h"

namespace assay {
namespace {

OutputShadows shadows_in(const harness::Contents& contents, const Port& port) {
  OutputShadows made;
  Cursor cursor(port.shape, port.strides);
  for (int64_t left = contents.shadows.empty() ? 0 : element_count(port.shape); left > 0;
       --left, cursor.advance()) {
    const auto at = static_cast<size_t>(cursor.offset() - port.span().first);
    made.values.push_back(contents.shadows.at(at));
    made.losses.push_back(contents.losses.at(at));
  }
  return made;
}

}  // namespace

ShadowRun KernelExecutor::shadows_of(const Case& call, const harness::Reply& reply) const {
  ShadowRun run{std::vector<OutputShadows>(graph_.outputs.size()), reply.losses, reply.literals};
  const Ports own = ports(call);
  for (size_t position = 0; position < own.size(); ++position) {
    if (own[position].output)
      run.outputs[*own[position].output] = shadows_in(reply.buffers.at(position), own[position]);
  }
  return run;
}

void KernelExecutor::judge_shadows(const Case& call, const std::vector<Tensor>& inputs,
                                   const Judge& judge, std::vector<StepOutcome>& tallies,
                                   CaseResult& result) {
  const ShadowJudge shadow_judge(specification_, judge.threads());
  std::map<std::pair<double, double>, ShadowRun> nudged;
  const Nudge nudge = [&](double constant, double share) -> const ShadowRun& {
    const auto [entry, is_new] = nudged.try_emplace({constant, share});
    if (is_new) {
      CaseResult again;
      outputs_of(call, Variant::shadowed, inputs, again, {.nudging = {constant, share}});
      result.shadow_work += again.shadow_work;
      entry->second = std::move(again.shadows);
    }
    return entry->second;
  };
  for (const Port& port : ports(call)) {
    if (!port.output || (result.failure && result.failure->step != *port.output)) continue;
    std::optional<Failure> wrong =
        shadow_judge(observe_output(graph_, port, call, inputs, result.outputs[*port.output]),
                     result.shadows, nudge, tallies[*port.output]);
    if (!result.failure) {
      result.failure = std::move(wrong);
      if (result.failure) return;
      continue;
    }
    // The result's own error makes the plainer message.
    Failure& failure = *result.failure;
    if (failure.cause == Finding::Cause::unknown) shadow_judge.find_cause(failure, result.shadows);
    if (!wrong) continue;
    if (!wrong->evidence.empty() || failure.cause != wrong->cause)
      failure.evidence = wrong->evidence.empty() ? wrong->message : wrong->evidence;
    failure.cause = wrong->cause;
    failure.losses = wrong->losses;
    failure.names_a_constant = wrong->names_a_constant;
  }
}

}  // namespace assay
