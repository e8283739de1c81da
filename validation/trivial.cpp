#include "validation/trivial.h"

#include "oracle/encoding.h"
#include "support/text.h"

namespace assay {
namespace {

bool reads_an_input(const Graph& graph, NodeId root) {
  const std::vector<bool> needed = graph.behind(root);
  return std::ranges::any_of(graph.inputs, [&](const Input& input) { return needed[input.node]; });
}

/// One element, seen at every index.
Tensor filled_with(const Port& port, long double value) {
  const Tensor element = allocate(port.type, {});
  oracle::store_value(element, 0, value);
  return dense_copy(
      {port.type, port.shape, Extents(port.shape.size(), 0), element.data, element.owner});
}

}  // namespace

TrivialKernels::TrivialKernels(const Subject& subject)
    : graph_(subject.graph()),
      judge_(graph_, subject.specification.contract, subject.options.threads) {
  // Where the graph itself asks for a constant, or for no change, that is the right kernel.
  for (const Output& output : graph_.outputs) {
    standing_.push_back(
        {.constant = reads_an_input(graph_, output.node),
         .unchanged = output.into && graph_.inputs[*output.into].node != output.node});
  }
}

std::optional<long double> TrivialKernels::first_number(const Observation& observed) const {
  const Tensor& got = observed.got;
  const Tensor expected = judge_.approximate(observed.expected);
  for (int64_t position = 0; position < got.count(); ++position) {
    const auto value = oracle::value_at<long double>(expected, expected.offset_of(position));
    // The kernel's own is rounded in a way that the contract admits.
    if (!std::isnan(value))
      return value == 0 ? 0 : oracle::value_at<long double>(got, got.offset_of(position));
  }
  return std::nullopt;
}

void TrivialKernels::try_on(const Case& call, const CaseResult& seen) {
  const auto stands = [](const Standing& each) {
    return each.empty || each.constant || each.unchanged;
  };
  if (std::ranges::none_of(standing_, stands)) return;
  const std::vector<Tensor> inputs = laid_inputs(graph_, call);
  for (const Port& port : ports_of(graph_, call.dims)) {
    if (!port.output || element_count(port.shape) == 0) continue;
    const auto passes = [&](const Tensor& result) {
      StepOutcome uncounted;
      return !judge_(observe_output(graph_, port, call, inputs, result, seen.choices), call,
                     uncounted);
    };
    Standing& standing = standing_[*port.output];
    standing.empty = false;
    if (standing.constant && !standing.value)
      standing.value = first_number(
          observe_output(graph_, port, call, inputs, seen.outputs[*port.output], seen.choices));
    if (standing.constant && standing.value)
      standing.constant = passes(filled_with(port, *standing.value));
    if (standing.unchanged) standing.unchanged = passes(inputs[*graph_.outputs[*port.output].into]);
  }
}

std::string TrivialKernels::doubt_about(size_t output) const {
  const Standing& standing = standing_[output];
  const Output& declared = graph_.outputs[output];
  if (standing.empty) {
    const bool is_never_filled = std::ranges::any_of(
        graph_[declared.node].shape, [](const Size& extent) { return extent.constant() == 0; });
    if (is_never_filled && !std::ranges::all_of(standing_, &Standing::empty)) return "";
    return declared.name + " had no elements in any case";
  }
  if (!standing.constant && !standing.unchanged) return "";
  return (!standing.constant ? fmt::format("a kernel that left {} as it was would pass too",
                                           graph_.inputs[*declared.into].name)
          : standing.value
              ? fmt::format("a kernel that filled {} with {} would pass too", declared.name,
                            oracle::value_text(*standing.value, declared.type))
              : fmt::format("{} was undefined or NaN in every case", declared.name)) +
         "; declare ranges and sizes at which the result varies";
}

}  // namespace assay
