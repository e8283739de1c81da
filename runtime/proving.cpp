#include "runtime/proving.h"

#include "backends/gpu/printer.h"
#include "planner/lowering/lowering.h"
#include "planner/passes/rewrites.h"
#include "support/text.h"

namespace assay {
namespace {

/// Adds the sizes to the refutation's text, and returns those that are dims.
NamedDims explain(Obligation& refuted, const Graph& graph, const Lowered& lowered,
                  const std::map<int, int64_t>& extents) {
  NamedDims dims;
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

void print(const Step& step, GeneratedKernel& built) {
  if (step.on_device) {
    const gpu::PrintedKernel printed = gpu::print_kernel(*built.proof.kernel, step.rule.id);
    built.symbol = printed.symbol;
    built.source = translation_unit(step.backend, printed.text);
  } else {
    built.symbol = cpu::entry_point;
    built.source = cpu::library_source(*built.proof.kernel);
  }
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

}  // namespace

CompiledStep prove_and_print(const Graph& graph, const Step& step, const Cache& cache) {
  CompiledStep made;
  if (!step.lowered) return made;
  for (const Lowered* lowered : step.kernels()) {
    GeneratedKernel& built =
        made.kernels.emplace_back(GeneratedKernel{kernel::check(lowered->kernel, cache)});
    for (Obligation answer : built.proof.obligations) {
      if (answer.status == Status::refuted) {
        NamedDims dims =
            explain(answer, graph, *lowered, built.proof.counterexamples[answer.claim]);
        if (made.refuted_at.empty()) made.refuted_at = std::move(dims);
      }
      record_answer(made.obligations, answer);
    }
    if (built.proof.kernel) print(step, built);
  }
  record_answer(made.obligations, declares_every_reduction(step));
  record_answer(made.obligations, {Claim::rewrites_hold, Status::proved});
  for (const auto& [rewrite, type] : step.region.rewrites)
    record_answer(made.obligations, prove(*rewrite, type, cache));
  return made;
}

}  // namespace assay
