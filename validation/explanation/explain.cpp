#include "validation/explanation/explain.h"

#include "evidence/record/wrong_map.h"
#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/explanation/cause.h"
#include "validation/explanation/inputs.h"
#include "validation/explanation/pattern.h"

namespace assay {
namespace {

using Kind = Finding::Kind;

bool passes(const Subject& subject, const std::vector<Case>& calls) {
  const CaseResult result = run_afresh(subject, calls).result;
  return !result.failure && !result.unsupported && !result.undefined;
}

std::string history_text(const Graph& graph, const std::vector<Case>& calls) {
  const Case& before = calls.front();
  const Case& last = calls.back();
  const auto same = [](const auto& one, const auto& other) {
    return same_bits(one.second, other.second);
  };
  const std::string earlier =
      calls.size() > 2           ? counted(calls.size() - 1, "earlier call")
      : before.dims != last.dims ? "a call at " + dims_text(graph, before.dims)
      : std::ranges::equal(before.inputs, last.inputs, same) ? "the same call"
                                                             : "a call on other values";
  return fmt::format("stale state: this call passes in a fresh process, and fails after {}",
                     earlier);
}

void add_circumstances(Finding& finding, const Subject& subject, const Counterexample& found) {
  const Case& call = found.calls.back();
  const Ports ports = subject.executor.ports(call);
  std::vector<std::string>& details = finding.details;
  if (call.mode != Mode::whole) {
    details.emplace_back(call.mode == Mode::sparse ? "on sparse memory"
                         : call.mode == Mode::sampled
                             ? "a sampled case, on inputs that repeat a pattern"
                             : "a partial case, on sparse memory");
    for (const Port& port : ports) {
      const int64_t span = port.span().last - port.span().first;
      if (span > INT32_MAX)
        details.push_back(fmt::format("{} spans {} elements, which a 32-bit {}index cannot reach",
                                      port.name, span, span >> 32 == 0 ? "signed " : ""));
    }
    return;
  }
  for (size_t port = 0; port < call.offsets.size(); ++port) {
    if (call.offsets[port] % 256 != 0)
      details.push_back(fmt::format("{} is {} past a multiple of 256, as `align {}` allows",
                                    ports[port].name, counted(call.offsets[port] % 256, "byte"),
                                    ports[port].alignment));
  }
  for (const Port& port : call.views != 0 ? ports : Ports{}) {
    if (port.declared != nullptr && port.declared->layout.is_free &&
        port.strides != dense_strides(port.shape))
      details.push_back(fmt::format("{} has the strides {}, as `strides any` allows", port.name,
                                    extents_text(port.strides)));
  }
  std::ranges::copy(input_lines(subject, found), std::back_inserter(details));
}

/// Whether the wrong values come from memory whose contents the graph does not promise.
void add_memory_causes(Finding& finding, const Subject& subject, const Counterexample& found) {
  if (found.calls.back().mode != Mode::whole ||
      (finding.kind != Kind::mismatch && finding.kind != Kind::uninitialized_read &&
       finding.kind != Kind::unwritten_output))
    return;
  std::vector<Case> calls = found.calls;
  const bool all_zeros = std::ranges::all_of(calls.back().inputs, [](const auto& input) {
    return dense_copy(input.second).bytes().find_first_not_of('\0') == std::string_view::npos;
  });
  // On zeros, an output that starts as zeros may be right by chance.
  if (all_zeros) calls.back().inputs.clear();
  calls.back().distribution = Distribution::typical;
  const bool fails = !all_zeros || !passes(subject, calls);
  calls.back().clears_outputs = true;
  if (fails && passes(subject, calls)) {
    if (finding.kind == Kind::mismatch) finding.kind = Kind::unwritten_output;
    finding.details.emplace_back(
        "it passes if the outputs start as zeros, but they start uninitialised");
    return;
  }
  if (finding.kind != Kind::mismatch || found.result.outputs.empty()) return;
  calls = found.calls;
  calls.back().poison = calls.back().poison == Poison::high ? Poison::low : Poison::high;
  const CaseResult other = run_afresh(subject, calls).result;
  const size_t output = found.result.failure->step;
  const auto repeats = [&] {
    const CaseResult again = run_afresh(subject, found.calls).result;
    return !again.outputs.empty() && same_bits(again.outputs[output], found.result.outputs[output]);
  };
  if (!other.outputs.empty() && !same_bits(other.outputs[output], found.result.outputs[output]) &&
      repeats())
    finding.details.emplace_back(
        "the result depends on memory that holds no input's element: a gap, a neighbour, or the "
        "output's old contents");
}

}  // namespace

std::string pattern_in(const Failure& failure) {
  return failure.wrong.empty() ? "" : pattern_of(failure.observed->got.shape, failure.wrong);
}

std::optional<WrongMap> wrong_map_of(const Graph& graph, const Case& call, const Failure& failure) {
  // Of a partial case, most elements were never looked at.
  if (failure.wrong.empty() || call.mode != Mode::whole) return std::nullopt;
  return map_wrong(failure.observed->name, named_dims(graph, call.dims),
                   failure.observed->got.shape, failure.wrong);
}

Finding explain(const Subject& subject, const Counterexample& found, bool experiments) {
  const Graph& graph = subject.graph();
  const Failure& failure = *found.result.failure;
  const Case& call = found.calls.back();
  Finding finding{failure.kind, failure.message, named_dims(graph, call.dims), failure.step};
  finding.pattern = pattern_in(failure);
  finding.wrong_map = wrong_map_of(graph, call, failure);
  if (const auto& wrong = failure.element) {
    const Tensor& got = failure.observed->got;
    const auto text = [&](long double value) { return oracle::value_text(value, got.type); };
    finding.element = {failure.observed->name, indices_of(wrong->position, got.shape),
                       text(wrong->got),       text(wrong->expected),
                       text(wrong->least),     text(wrong->greatest)};
  }
  if (call.step) finding.details.emplace_back("the step fails alone, on these operands");
  if (found.calls.size() > 1) finding.details.push_back(history_text(graph, found.calls));
  add_circumstances(finding, subject, found);
  if (experiments && subject.executor.traits.is_isolated)
    add_memory_causes(finding, subject, found);
  if (finding.kind != Kind::mismatch) return finding;
  finding.cause = failure.cause;
  std::ranges::copy(cause_lines(failure), std::back_inserter(finding.details));
  return finding;
}

}  // namespace assay
