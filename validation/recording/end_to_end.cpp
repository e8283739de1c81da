#include "validation/recording/end_to_end.h"

#include "oracle/encoding.h"
#include "planner/passes/memory.h"

namespace assay {

std::optional<EndToEnd> measure_end_to_end(const Executable& executable, const DimValues& dims,
                                           const std::vector<Tensor>& values, int threads) {
  const Graph& graph = executable.graph();
  const auto is_exact = [&](const Output& output) { return graph[output.node].domain.is_exact(); };
  // Two right factorisations may differ by any amount.
  if (graph.has(Op::factor) || std::ranges::all_of(graph.outputs, is_exact)) return std::nullopt;
  const oracle::ErrorModel error_model(graph, executable.specification.contract);
  const Plan& plan = executable.plan;
  const std::vector<size_t> last = last_readers(plan);
  std::vector<Tensor> reference = values;
  try {
    for (size_t number = 0; number < plan.steps.size(); ++number) {
      const Step& step = plan.steps[number];
      const Type type = plan.values[step.writes].type;
      reference[step.writes] = oracle::approximate(
          subgraph_of(executable.graph(), step, type, dims, leaves_of(step, reference)),
          error_model, threads);
      for (const auto& [node, value] : step.reads) {
        if (last[value] == number && plan.values[value].home == Stored::Home::slot)
          reference[value] = {};
      }
    }
  } catch (const DomainError&) {
    return std::nullopt;  // An index came out differently in f64, and out of range.
  }
  EndToEnd measured;
  for (const size_t output : plan.outputs) {
    const Tensor& got = values[output];
    Cursor cursor(got.shape, got.strides);
    for (int64_t i = 0, count = got.count(); i < count; ++i, cursor.advance()) {
      const auto expected = oracle::value_at<double>(reference[output], i);
      const double error = std::abs(oracle::value_at<double>(got, cursor.offset()) - expected);
      if (!std::isfinite(error)) continue;
      measured = {std::max(measured.greatest_error, error),
                  std::max(measured.greatest_value, std::abs(expected))};
    }
  }
  return measured;
}

}  // namespace assay
