#include "validation/explanation/cause.h"

#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/conforming.h"
#include "validation/cases/random_cases.h"
#include "validation/explanation/permissions.h"

namespace assay {
namespace {

using Cause = Finding::Cause;

constexpr int scalings = 8;
constexpr size_t most_losses_named = 4;

/// What a run with shadow values says of the same output's mismatch.
std::optional<Failure> seen_by_shadows(const Subject& subject, std::vector<Case> calls) {
  if (!subject.executor.traits.variants.contains(Variant::shadowed) ||
      operations(subject.graph(), calls.back().dims) > 4 * usual_budget().usual)
    return std::nullopt;
  for (Case& call : calls) call.variants = {Variant::plain};
  calls.back().variants = {Variant::shadowed};
  std::optional<Failure> seen = run_afresh(subject, calls).result.failure;
  return seen && seen->cause != Cause::unknown ? seen : std::nullopt;
}

/// The same case with its floats a little smaller. That keeps ties, zeros and the conditioning.
Case scaled(const Subject& subject, Case call, long double factor) {
  const Graph& graph = subject.graph();
  const Ports ports = subject.executor.ports(call);
  call = with_inputs(graph, ports, call);
  for (auto& [position, tensor] : call.inputs) {
    if (!is_float(tensor.type) || has_structure(graph, position)) continue;
    const Allowed allowed = allowed_values(graph, ports[position], call.dims);
    for (int64_t at = 0; at < tensor.count(); ++at) {
      const long double value =
          oracle::cast_value(factor * oracle::value_at<long double>(tensor, at), tensor.type);
      if (!allowed.declared || (allowed.low <= value && value <= allowed.high))
        oracle::store_value(tensor, at, value);
    }
  }
  return call;
}

/// Of the failing element, on inputs that are scaled a little, as multiples of its own error.
std::vector<long double> nearby_errors(const Subject& subject, const Counterexample& found) {
  const Graph& graph = subject.graph();
  const Failure& failure = *found.result.failure;
  const oracle::Mismatch& element = *failure.element;
  const Judge judge(graph, subject.specification.contract, subject.options.threads);
  std::vector<long double> errors;
  for (int round = 1; round <= scalings; ++round) {
    std::vector<Case> calls = found.calls;
    Case& call = calls.back() = scaled(subject, calls.back(), 1 - std::sqrt(round * 1.1e-3L));
    const CaseResult result = run_afresh(subject, calls).result;
    const auto is_it = [&](const Port& port) { return port.output == failure.step; };
    if (result.outputs.empty()) return {};
    const Tensor& got = result.outputs[failure.step];
    const Ports ports = subject.executor.ports(call);
    const Tensor exact = judge.approximate(
        observe_output(graph, *std::ranges::find_if(ports, is_it), call,
                       laid_inputs(graph, subject.with_constants(call)), got, result.choices)
            .expected);
    errors.push_back(
        (oracle::value_at<long double>(got, got.offset_of(element.position)) -
         oracle::cast_value(oracle::value_at<long double>(exact, element.position), got.type)) /
        (element.got - element.expected));
  }
  return errors;
}

/// Rounding errors scatter when the inputs move a little, and a wrong function's stays as it is.
void find_cause_by_scatter(const Subject& subject, Counterexample& found) {
  Failure& failure = *found.result.failure;
  const long double error = std::abs(failure.element->got - failure.element->expected);
  if (!std::isfinite(error)) return;
  const std::vector<long double> errors = nearby_errors(subject, found);
  const auto count = [&](long double low, long double high) {
    return std::ranges::count_if(errors,
                                 [&](long double each) { return low <= each && each <= high; });
  };
  const auto along = count(1.0 / 16, HUGE_VALL);
  const auto against = count(-HUGE_VALL, -1.0 / 16);
  // A term that is lost beside 1 is lost every time, and so is what a narrow sum stalls at.
  const bool may_be_absorbed =
      error < 0x1p-17 * std::max(1.0L, std::abs(failure.element->expected)) ||
      is_within_some_permission(subject, found.calls.back(), found.result);
  if (count(0.5, 2) == scalings && !may_be_absorbed) {
    failure.cause = Cause::function;
    failure.evidence = "the error stays as it is when the inputs move a little";
  } else if (against > 0 && along + against >= scalings / 2 &&
             is_float(failure.observed->got.type)) {
    failure.cause = Cause::rounding;
    failure.evidence = "the error scatters to both sides when the inputs move a little";
  }
}

std::string loss_text(const harness::Loss& loss) {
  constexpr std::array ways = {"rounds to {}",        "overflows {}", "underflows {}",
                               "flushes a subnormal", "approximates", "cancels"};
  return fmt::format(fmt::runtime(ways.at(loss.way)), loss.type) + " at " + loss.place;
}

}  // namespace

void find_cause(const Subject& subject, Counterexample& found, const Case& first) {
  const Graph& graph = subject.graph();
  Failure& failure = *found.result.failure;
  if (failure.kind != Finding::Kind::mismatch || !failure.observed) return;
  const std::vector<bool> needed = graph.behind(failure.observed->expected.root);
  bool rounds = false;
  for (NodeId id = 0; id < std::ssize(needed); ++id)
    rounds = rounds || (needed[id] && is_float(graph[id].type) && !graph[id].literal);
  if (!rounds) {
    const auto& element = failure.element;
    const long double size = element ? std::abs(element->expected) : 0;
    const bool was_a_float = size > 0x1p24 &&
                             std::abs(element->got - element->expected) < size / 4096 &&
                             static_cast<float>(element->got) == element->got;
    failure.cause = was_a_float ? Cause::rounding : Cause::function;
    if (was_a_float)
      failure.evidence = "the result is an f32's, which holds integers only up to 2^24";
  }
  if (found.calls.back().mode != Mode::whole || failure.needs_random_values) return;
  const auto adopt = [&](const Failure& seen) {
    std::tie(failure.cause, failure.evidence, failure.losses) =
        std::tie(seen.cause, seen.evidence, seen.losses);
  };
  if (failure.cause == Cause::unknown) {
    if (const std::optional<Failure> seen = seen_by_shadows(subject, found.calls)) adopt(*seen);
  }
  // Shrinking may have left only a kernel's lesser fault, or too few elements to name a constant.
  if (first.mode == Mode::whole && found.calls.size() == 1) {
    const std::optional<Failure> seen = seen_by_shadows(subject, {first});
    if (seen && seen->names_a_constant) {
      adopt(*seen);
    } else if (seen && seen->cause == Cause::function && failure.cause != Cause::function) {
      failure.cause = Cause::function;
      failure.evidence = "where it was first seen, it is wrong without any rounding too";
      failure.losses.clear();
    }
  }
  if (failure.cause == Cause::unknown && failure.element) find_cause_by_scatter(subject, found);
}

std::vector<std::string> cause_lines(const Failure& failure) {
  std::vector<std::string> lines;
  if (failure.cause != Cause::unknown) {
    lines.push_back(fmt::format(
        "cause: {}{}{}", failure.cause == Cause::function ? "the function is wrong" : "rounding",
        failure.evidence.empty() ? "" : "; ", failure.evidence));
  }
  std::vector<harness::Loss> losses = failure.losses;
  losses.resize(std::min(losses.size(), most_losses_named));
  if (!losses.empty()) lines.push_back("the kernel " + join(losses, ", and ", loss_text));
  if (const auto& element = failure.element; element && failure.reference_value) {
    const auto error = [&](long double value) {
      return fmt::format("{:.2g}", static_cast<double>(std::abs(value - element->expected)));
    };
    lines.push_back(
        fmt::format("the reference gives {} in PyTorch: it is off by {}, and the kernel by {}",
                    oracle::value_text(*failure.reference_value, failure.observed->got.type),
                    error(*failure.reference_value), error(element->got)));
  }
  return lines;
}

}  // namespace assay
