#include "validation/recording/covered.h"

#include "oracle/encoding.h"
#include "support/text.h"

namespace assay {
namespace {

std::string limit_text(const Graph& graph, const Limit& limit) {
  return limit.number.empty() ? graph.text(limit.size) : limit.number;
}

std::string values_text(const Graph& graph, const Input& input, double magnitude) {
  const Node& node = graph[input.node];
  std::string text;
  if (input.range) {
    text = fmt::format("in {}..{}", limit_text(graph, input.range->first),
                       limit_text(graph, input.range->second));
  } else if (!is_float(node.type)) {
    text = "any " + node.type_name();
  } else if (!takes_any_magnitude(input, node.type)) {
    text = "in 2^-40..2^40";
  } else if (magnitude >= oracle::greatest_finite(format_of(node.type))) {
    text = "any finite " + node.type_name();
  } else {
    text = fmt::format("in -{0:g}..{0:g}", magnitude);
  }
  if (!input.specials.empty())
    text +=
        " with " + join(input.specials, ", ", [](double each) { return fmt::format("{}", each); });
  for (const std::string& promise : input.promises.words()) text += ", " + promise;
  return text;
}

std::string layout_text(const Graph& graph, const Input& input, const DimValues& dims) {
  const Layout& layout = input.layout;
  const bool is_dense =
      evaluate(layout.strides, dims) == dense_strides(evaluate(graph[input.node].shape, dims));
  return fmt::format("{}, aligned to {}",
                     layout.is_free ? "any strides"
                     : is_dense     ? "dense"
                                    : "strides " + graph.text(layout.strides),
                     counted(static_cast<size_t>(layout.alignment), "byte"));
}

}  // namespace

void record_covered(Record& record, const Specification& specification, const Outcome& outcome,
                    const GivenInputs& given) {
  const Graph& graph = specification.graph;
  if (outcome.cases == 0 || !outcome.findings.empty()) return;
  record.exhaustive = outcome.exhaustive;
  const double magnitude = std::max(usual_magnitude, outcome.magnitude);
  std::vector<std::string> cut;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    if (specification.weights.contains(input.name) || is_traced_weight(input.name)) continue;
    const Type type = graph[input.node].type;
    const bool is_given = given.contains(position);
    record.covered.push_back({input.name,
                              is_given ? "as given" : values_text(graph, input, magnitude),
                              layout_text(graph, input, outcome.greatest)});
    if (!is_given && takes_any_magnitude(input, type) &&
        magnitude < oracle::greatest_finite(format_of(type)))
      cut.push_back(input.name);
  }
  if (!cut.empty())
    record.non_claims.push_back(
        fmt::format("magnitudes above {:g} in {}", magnitude, printable(join(cut), 100)));
}

}  // namespace assay
