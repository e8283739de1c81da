// A call of a user's kernel whose inputs are symbols.
#include "validation/executors/user_kernel.h"

namespace assay {

SymbolicRun KernelExecutor::run_symbolically(const Case& call, const SymbolicRequest& wanted,
                                             int64_t candidate, int64_t& candidates) {
  if (!built_.source.waivers.empty()) return {"a finding is waived, and no term says what it does"};
  const Ports own = ports(call);
  harness::CallRequest request{.most_symbolic_steps = std::max<size_t>(wanted.most_steps, 1)};
  for (size_t number = 0; number < wanted.values.size(); ++number) {
    const auto& [are_integers, least, greatest, others] = wanted.values[number];
    const bool is_symbolic = !wanted.fixed.contains(number);
    if (is_symbolic && number < built_.passing.size() &&
        static_cast<harness::Passing>(built_.passing[number]) != harness::Passing::pointer)
      return {fmt::format("the launcher takes {} by value, and host code has no terms",
                          own[number].name)};
    request.symbols.push_back({is_symbolic, are_integers, least, greatest, others});
  }
  candidate_ = candidate;
  CaseResult result;
  outputs_of(call, Variant::symbolic, laid_inputs(graph_, call), result, std::move(request));
  candidates = candidates_;
  if (result.unsupported) return {result.unsupported->message};
  // What the host does with values that mean nothing is no fault.
  if (!result.symbolic.lack.empty()) return {result.symbolic.lack};
  if (result.failure) return {result.failure->message, true};
  return std::move(result.symbolic);
}

SymbolicRun KernelExecutor::terms_in(const harness::Reply& reply) {
  SymbolicRun run{reply.leak};
  run.trace = {{}, reply.texts, "", reply.order, reply.symbolic_steps};
  run.trace.nodes.resize(reply.nodes.size() / sizeof(symbolic::TermNode));
  reply.nodes.copy(reinterpret_cast<char*>(run.trace.nodes.data()),
                   run.trace.nodes.size() * sizeof(symbolic::TermNode));
  for (const harness::Contents& contents : reply.buffers) run.terms.push_back(contents.terms);
  return run;
}

}  // namespace assay
