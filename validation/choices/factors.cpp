// Puts a user's factors together again as the core packs them, and judges their residuals.
#include "oracle/factorisations/factors.h"

#include "oracle/copies.h"
#include "oracle/encoding.h"
#include "runtime/inputs/promises.h"
#include "support/text.h"
#include "validation/choices/choices.h"

namespace assay {
namespace {

/// What the results show of one node.
struct Shown {
  Tensor values;  ///< f64, and dense.
  std::vector<bool> is_seen;
  std::vector<size_t> outputs;
};

Shown shown_of(NodeId id, const std::vector<Observation>& results, const Judge& judge) {
  const oracle::Subgraph& first = results[0].expected;
  Shown shown{allocate(Type::f64, evaluate((*first.graph)[id].shape, first.dims))};
  shown.is_seen.resize(static_cast<size_t>(shown.values.count()));
  for (const Observation& result : results) {
    const auto positions = oracle::copied_positions(result.expected, id, judge.model());
    if (!positions) continue;
    shown.outputs.push_back(result.step);
    for (int64_t at = 0; at < std::ssize(*positions); ++at) {
      const int64_t position = (*positions)[at];
      if (position < 0 || shown.is_seen[position]) continue;
      shown.is_seen[position] = true;
      shown.values.write(position, oracle::value_at<double>(result.got, result.got.offset_of(at)));
    }
  }
  return shown;
}

bool is_permutation_of(const Graph& graph, NodeId id, NodeId packed) {
  if (graph[id].op != Op::cast || graph[id].origin != "lu") return false;
  const Node& comparison = graph[graph[id].operands[0]];
  return !comparison.operands.empty() &&
         &graph.underlying(comparison.operands[0]) == &graph[packed];
}

/// An LU's pivots are shown by P, or by the positions of its ones.
void read_pivots(NodeId packed, const std::vector<Observation>& results, const Judge& judge,
                 Shown& shown) {
  const Graph& graph = *results[0].expected.graph;
  const int64_t width = shown.values.shape.back();
  const int64_t height = shown.values.shape.end()[-2];
  for (NodeId id = packed; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph[id];
    const bool is_index = node.op == Op::reduce && node.reduction() == Reduction::argmax &&
                          node.axis() + 1 == std::ssize(node.shape) &&
                          is_permutation_of(graph, node.operands[0], packed);
    if (!is_index && !is_permutation_of(graph, id, packed)) continue;
    const Shown own = shown_of(id, results, judge);
    if (contains(own.is_seen, false)) continue;
    shown.outputs.insert(shown.outputs.end(), own.outputs.begin(), own.outputs.end());
    for (int64_t row = 0; row * width < shown.values.count(); ++row) {
      const auto* line =
          reinterpret_cast<const double*>(own.values.data) + row * (is_index ? 1 : height);
      const double pivot =
          is_index ? *line : static_cast<double>(std::max_element(line, line + height) - line);
      shown.values.write(row * width + width - 1, pivot);
      shown.is_seen[row * width + width - 1] = true;
    }
  }
}

/// The row of the packed matrix that holds the eigenvalues or the singular values.
std::optional<int64_t> spectrum_row(const Graph& graph, const Node& node, const DimValues& dims) {
  if (node.factorisation() == Factorisation::eigh) return 0;
  if (node.factorisation() != Factorisation::svd) return std::nullopt;
  return graph[node.operands[0]].shape.end()[-2].evaluate(dims);
}

/// The oracle's own stand in for a triangle of zeros, and for the vectors beside a spectrum that is
/// shown alone: a small residual then bounds its distance from the true one.
void fill_in_the_rest(const oracle::Subgraph& problem, const Judge& judge, Shown& shown) {
  if (!contains(shown.is_seen, false)) return;
  const Graph& graph = *problem.graph;
  const Node& node = graph[problem.root];
  const int64_t width = shown.values.shape.back();
  const int64_t height = shown.values.shape.end()[-2];
  const std::optional<int64_t> spectrum = spectrum_row(graph, node, problem.dims);
  const int64_t rows = graph[node.operands[0]].shape.end()[-2].evaluate(problem.dims);
  bool is_enough = true;
  for (int64_t at = 0; at < shown.values.count(); ++at) {
    const int64_t row = at / width % height;
    const bool is_zero =
        node.factorisation() == Factorisation::cholesky
            ? at % width > row
            : node.factorisation() == Factorisation::qr && row >= rows && at % width > row - rows;
    is_enough = is_enough &&
                (spectrum ? shown.is_seen[at] == (row == *spectrum) : shown.is_seen[at] || is_zero);
  }
  if (!is_enough) {
    throw Error(graph.source, node.place,
                fmt::format("{}: a kernel of your own is judged by its residual, so all the "
                            "results must be outputs{}",
                            node.origin, spectrum ? ", or else the values alone" : ""));
  }
  const Tensor own = judge.approximate(problem);
  for (int64_t at = 0; at < own.count(); ++at) {
    if (!shown.is_seen[at]) shown.values.write(at, own.read<double>(at));
  }
}

/// LAPACK and its kin leave the signs of R's diagonal as they come.
Tensor with_positive_diagonal(const Tensor& packed, int64_t rows) {
  const Tensor turned = dense_copy(packed);
  const int64_t width = turned.shape.back();
  const int64_t height = turned.shape.end()[-2];
  for (int64_t batch = 0; batch * height * width < turned.count(); ++batch) {
    for (int64_t k = 0; k < width; ++k) {
      const auto at = [&](int64_t row) { return matrix_offset(turned, batch, row, k); };
      if (!(turned.read<double>(at(rows + k)) < 0)) continue;
      for (int64_t row = 0; row < height; ++row)
        turned.write(at(row), -turned.read<double>(at(row)));
    }
  }
  return turned;
}

void require_given_operands(const oracle::Subgraph& problem) {
  const Graph& graph = *problem.graph;
  for (const NodeId operand : graph[problem.root].operands) {
    oracle::Subgraph before = problem;
    before.root = operand;
    for (const oracle::Vertex& vertex : oracle::vertices_of(before)) {
      const Op op = vertex.node->op;
      if (vertex.leaf != nullptr ||
          !contains(std::array{Op::contract, Op::reduce, Op::scan, Op::scatter_add, Op::recurrence},
                    op))
        continue;
      throw Error(graph.source, graph[problem.root].place,
                  fmt::format("{}: its residual leaves no room for the rounding of a {} before it; "
                              "make that result an input",
                              graph[problem.root].origin, vertex.node->origin));
    }
  }
}

}  // namespace

void read_factors(NodeId packed, const std::vector<Observation>& results, const Judge& judge,
                  std::vector<StepOutcome>& tallies, KernelChoices& found) {
  oracle::Subgraph problem = results[0].expected;
  problem.root = packed;
  problem.type = Type::f64;
  const Graph& graph = *problem.graph;
  const Node& node = graph[packed];
  require_given_operands(problem);
  Shown shown = shown_of(packed, results, judge);
  if (node.factorisation() == Factorisation::lu) read_pivots(packed, results, judge, shown);
  fill_in_the_rest(problem, judge, shown);
  found.values[packed] = shown.values;
  if (shown.outputs.empty()) return;

  const oracle::ErrorModel& model = judge.model();
  oracle::Precision stored{.largest = model.working.largest};
  for (const size_t output : shown.outputs) {
    const Type type = graph.outputs[output].type;
    if (is_float(type) && format_of(type).precision < model.working.format.precision) {
      const oracle::Precision own = oracle::Precision::of(type, type == Type::bf16);
      stored.unit = std::max(stored.unit, own.unit);
      stored.floor = std::max(stored.floor, own.floor);
      stored.largest = std::min(stored.largest, own.largest);
    }
  }
  const int64_t rows = graph[node.operands[0]].shape.end()[-2].evaluate(problem.dims);
  const Tensor judged = node.factorisation() == Factorisation::qr
                            ? with_positive_diagonal(shown.values, rows)
                            : shown.values;
  // Each output is a copy of what the kernel chose, so only the residual can reject a mutant.
  oracle::Sensitivity& sensitivity = tallies[shown.outputs[0]].residual_sensitivity;
  const oracle::Residuals residuals =
      oracle::judge_factors(problem, model, judged, &sensitivity, stored);
  for (const size_t output : shown.outputs)
    tallies[output].bound_used = std::max(tallies[output].bound_used, residuals.bound_used);
  if (residuals.fault.empty()) return;
  // An elimination may break down where the matrix is singular to the kernel's own precision.
  const auto* numbers = reinterpret_cast<const double*>(judged.data);
  if (!std::all_of(numbers, numbers + judged.count(),
                   [](double each) { return std::isfinite(each); })) {
    const Tensor own = allocate(Type::f64, judged.shape);
    oracle::factorise(problem, model, own, oracle::Wariness::working);
    for (int64_t at = 0; at < own.count(); ++at) {
      if (std::abs(own.read<double>(at)) > stored.largest / 2)
        throw DomainError(graph.source, node.place,
                          node.origin + ": the result may overflow its type");
    }
  }
  found.failure = {Finding::Kind::mismatch, node.origin + ": " + residuals.fault, shown.outputs[0]};
}

}  // namespace assay
