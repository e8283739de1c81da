#include "validation/outcome.h"

#include "graph/recurrence.h"

namespace assay {

std::vector<std::string> StepOutcome::surviving_mutants() const {
  using oracle::MutantStatus;
  if (cases == 0) return {"anything, since no case reached it"};
  std::vector<std::string> missed;
  if (sensitivity.zeros == MutantStatus::survived) missed.emplace_back("a result of zeros");
  if (sensitivity.shifted_index == MutantStatus::survived) missed.emplace_back("a shifted index");
  if (sensitivity.scale == MutantStatus::survived) missed.emplace_back("a scale that is 3% off");
  const auto is_missed = [](const auto& reduction) {
    return reduction.second == MutantStatus::survived;
  };
  if (std::any_of(sensitivity.dropped_term.begin(), sensitivity.dropped_term.end(), is_missed))
    missed.emplace_back("a dropped term");
  return missed;
}

void Outcome::count_case(const Graph& graph, const Case& call) {
  const DimValues& at = call.dims;
  if (cases++ == 0) least = greatest = largest = at;
  if (at != largest && operations(graph, at) > operations(graph, largest)) largest = at;
  for (const Variant variant : call.variants) ++cases_by_variant[variant];
  for (size_t dim = 0; dim < at.size(); ++dim) {
    least[dim] = std::min(least[dim], at[dim]);
    greatest[dim] = std::max(greatest[dim], at[dim]);
  }
}

bool Outcome::is_sensitive() const {
  return std::all_of(steps.begin(), steps.end(),
                     [](const StepOutcome& step) { return step.surviving_mutants().empty(); });
}

double operations(const Graph& graph, const DimValues& dims) {
  double total = 0;
  for (const Node& node : graph.nodes) {
    if (node.is_index_map() || node.op == Op::call) continue;
    if (node.op == Op::factor)
      total += elements(node.shape, dims) * elements({node.shape.back()}, dims);
    total += elements(node.shape, dims) *
             (node.op == Op::contract ? elements({graph[node.operands[0]].shape.back()}, dims) : 1);
  }
  for (const NodeId id : needed_recurrences(graph))
    total +=
        elements({graph[id].recurrence().steps}, dims) * work_of_a_step(graph, graph[id], dims);
  return total;
}

NamedDims named_dims(const Graph& graph, const DimValues& dims) {
  NamedDims named;
  for (size_t dim = 0; dim < dims.size(); ++dim)
    named.emplace_back(graph.dims[dim].name, dims[dim]);
  return named;
}

}  // namespace assay
