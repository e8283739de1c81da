#include "validation/function/bias.h"

#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/sizes.h"
#include "validation/choices/choices.h"

namespace assay {
namespace {

constexpr double shortest_row = 128;
/// So many must be wrong, or else half of all.
constexpr int64_t enough_wrong_elements = 16;
/// In standard deviations of n independent roundings, it is about ten.
constexpr double roundings_for_each_root = 3;
constexpr int64_t lines_tried = 8;

/// The most by which adding the terms in turn ever errs, in roundings of their magnitudes' total.
template <class Real>
double drift_of(const std::vector<double>& terms) {
  Real rounded = 0;
  long double exact = 0;
  long double mass = 0;
  long double drift = 0;
  for (const double term : terms) {
    rounded += static_cast<Real>(term);
    exact += term;
    mass += std::abs(term);
    drift = std::max(drift, std::abs(rounded - exact));
  }
  return mass > 0 ? static_cast<double>(drift / mass / (std::numeric_limits<Real>::epsilon() / 2))
                  : 0;
}

/// One of a few lines that are spread over the tensor.
std::vector<double> line_of(const Tensor& tensor, size_t axis, int64_t number) {
  Extents indices = indices_of((tensor.count() - 1) * number / (lines_tried - 1), tensor.shape);
  std::vector<double> line;
  for (indices[axis] = 0; indices[axis] < tensor.shape[axis]; ++indices[axis])
    line.push_back(oracle::value_at<double>(tensor, offset_at(indices, tensor.strides)));
  return line;
}

/// Roundings are not independent where terms are alike, or tiny beside their sum. So the sums are
/// tried, to see how far they really drift.
double greatest_drift(const oracle::Subgraph& whole, const Judge& judge) {
  double greatest = 0;
  for (const oracle::Vertex& vertex : oracle::vertices_of(whole)) {
    const Node& node = *vertex.node;
    const bool is_a_product = node.op == Op::contract;
    if (vertex.leaf != nullptr || !is_float(node.type) ||
        !(is_a_product || node.op == Op::scan ||
          (node.op == Op::reduce && node.reduction() == Reduction::sum)))
      continue;
    const auto operand = [&](size_t which) {
      return judge.approximate(
          {whole.graph, whole.dims, node.operands[which], Type::f64, whole.leaves});
    };
    const Tensor left = operand(0);
    const Tensor right = is_a_product ? operand(1) : left;
    const size_t last = left.shape.size() - 1;
    for (int64_t number = 0; number < lines_tried && left.count() * right.count() > 0; ++number) {
      std::vector<double> terms = line_of(left, is_a_product ? last : vertex.axis(), number);
      if (is_a_product)
        std::ranges::transform(terms, line_of(right, last - 1, number), terms.begin(),
                               std::multiplies());
      greatest =
          std::max(greatest, judge.model().wide ? drift_of<double>(terms) : drift_of<float>(terms));
    }
  }
  return greatest;
}

/// Tensor cores truncate, so their errors all go one way.
double truncations(const Graph& graph, const oracle::ErrorModel& model, const DimValues& dims) {
  double most = 0;
  const bool may_use_them = model.contract.allows(Permission::tf32) ||
                            std::ranges::any_of(graph.nodes, [](const Node& node) {
                              return is_float(node.type) && bit_size(node.type) <= 16;
                            });
  for (const Node& node : graph.nodes) {
    if (node.op == Op::contract && may_use_them)
      most = std::max(most, 2 * elements({graph[node.operands[0]].shape.back()}, dims));
  }
  return most;
}

}  // namespace

bool may_hide_a_bias(const Graph& graph, const Contract& contract, const DimValues& dims) {
  const auto is_untried = [](const Node& node) {
    return node.op == Op::scatter_add || node.op == Op::recurrence || node.domain.is_exact();
  };
  return longest_row(graph, dims) >= shortest_row &&
         !contract.allows(Permission::narrow_accumulate) && !leaves_choices(graph) &&
         std::ranges::none_of(graph.nodes, is_untried);
}

std::optional<Failure> find_bias(const Observation& observed, const Judge& judge,
                                 StepOutcome& tally) {
  const oracle::Subgraph& expected = observed.expected;
  if (!is_float(observed.got.type) || observed.got.count() == 0) return std::nullopt;
  const int64_t least_wrong_elements =
      std::min(enough_wrong_elements, (observed.got.count() + 1) / 2);
  oracle::ErrorModel model = judge.users_model();
  double chain = roundings_for_each_root * std::sqrt(longest_row(*expected.graph, expected.dims)) +
                 truncations(*expected.graph, model, expected.dims);
  const auto compare = [&](oracle::Sensitivity* sensitivity) {
    model.accumulating.longest_chain = model.most_rescales = chain;
    return oracle::compare(expected, model, observed.got,
                           {.threads = judge.threads(), .lists_wrong = true}, sensitivity);
  };
  oracle::Sensitivity sensitivity = tally.sensitivity;
  const bool is_suspect = compare(&sensitivity).wrong >= least_wrong_elements;
  tally.sensitivity.slight_scale = sensitivity.slight_scale;
  if (!is_suspect) return std::nullopt;
  chain += 2 * greatest_drift(expected, judge);
  oracle::Comparison found = compare(nullptr);
  if (found.wrong < least_wrong_elements || std::isnan(found.first_wrong.value().expected))
    return std::nullopt;
  Failure failure = wrong_elements(observed, *found.first_wrong, std::move(found.all_wrong));
  failure.cause = Finding::Cause::function;
  failure.evidence = fmt::format(
      "the error is systematic: in {}, it is more than sums of such random values drift",
      counted(static_cast<size_t>(found.wrong), "element"));
  failure.needs_random_values = true;
  return failure;
}

}  // namespace assay
