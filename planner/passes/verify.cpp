#include "planner/lowering/lowering.h"
#include "planner/passes/passes.h"
#include "planner/passes/rewrites.h"
#include "support/parallel.h"
#include "support/text.h"

namespace assay {
namespace {

/// Adds the sizes to the refutation's text, and returns those that are dims.
auto explain(Obligation& refuted, const Graph& graph, const Lowered& lowered,
             const std::map<int, int64_t>& extents) {
  decltype(Step::refuted_at) dims;
  std::vector<std::string> sizes;
  for (const auto& [symbol, value] : extents) {
    const Size part = lowered.in_dims(Size::symbol(symbol));
    std::string name = graph.text(part);
    int64_t whole = value;
    // A kernel counts a dim that has steps in a larger unit.
    for (size_t dim = 0; dim < graph.dims.size(); ++dim) {
      for (int64_t unit = 1; graph.dims[dim].step % unit == 0; unit *= 2) {
        if (part * unit != graph.size_of_dim(dim)) continue;
        dims.emplace_back(name = graph.dims[dim].name, whole = value * unit);
      }
    }
    sizes.push_back(fmt::format("{}={}", name, whole));
  }
  if (!sizes.empty()) refuted.detail += " at " + join(sizes);
  return dims;
}

/// The verifier speaks only of the reductions that a kernel declares.
Obligation declares_every_reduction(const Step& step) {
  for (const auto& [which, name] : reductions_of(step.region)) {
    const auto declares = [&wanted = name](const Lowered* each) {
      return std::ranges::count(each->kernel.reductions, wanted, &kernel::ReductionDomain::name) >
             0;
    };
    if (std::ranges::none_of(step.kernels(), declares))
      return {Claim::terms_taken_once, Status::refuted, "no kernel takes the terms of " + name};
  }
  return {Claim::terms_taken_once, Status::proved};
}

void verify_step(const Graph& graph, Step& step, const Cache& cache) {
  step.generated = {};
  step.obligations = {};
  step.refuted_at = {};
  if (!step.lowered) return;
  for (const Lowered* lowered : step.kernels()) {
    GeneratedKernel& built =
        step.generated.emplace_back(GeneratedKernel{kernel::verify(lowered->kernel, cache)});
    for (Obligation answer : built.proof.obligations) {
      if (answer.status == Status::refuted) {
        auto dims = explain(answer, graph, *lowered, built.proof.counterexamples[answer.claim]);
        if (step.refuted_at.empty()) step.refuted_at = std::move(dims);
      }
      record_answer(step.obligations, answer);
    }
  }
  record_answer(step.obligations, declares_every_reduction(step));
  record_answer(step.obligations, {Claim::rewrites_hold, Status::proved});
  for (const auto& [rewrite, type] : step.region.rewrites)
    record_answer(step.obligations, prove(*rewrite, type, cache));
}

}  // namespace

void verify(Planning& planning) {
  std::vector<Step>& steps = planning.plan.steps;
  for_each_job("proving", steps.size(), [&](size_t number) {
    verify_step(planning.graph, steps[number], planning.options.cache);
  });
}

}  // namespace assay
