#include "tests/common/helpers.h"

#include "oracle/encoding.h"
#include "support/process.h"

namespace assay::test {

bool is_full_run() { return environment("ASSAY_FULL") == "1"; }

std::vector<std::string> runnable_targets() {
  std::vector<std::string> names;
  for (const cpu::Target& target : cpu::all_targets()) {
    if (target.runs_here) names.push_back(target.name);
  }
  return names;
}

Tensor tensor_of(Type type, const Extents& shape, const Values& values) {
  Tensor tensor = allocate(type, shape);
  ensure(tensor.count() == static_cast<int64_t>(values.size()), "a test gives every element");
  int64_t offset = 0;
  for (const long double value : values)
    oracle::store_value(tensor, offset++, oracle::cast_value(value, type));
  return tensor;
}

Values values_of(const Tensor& tensor) {
  Values values;
  Cursor cursor(tensor.shape, tensor.strides);
  for (int64_t left = tensor.count(); left > 0; --left, cursor.advance())
    values.push_back(oracle::value_at<long double>(tensor, cursor.offset()));
  return values;
}

testing::AssertionResult same_values(const Values& got, const Values& expected) {
  if (got.size() != expected.size())
    return testing::AssertionFailure() << got.size() << " elements, not " << expected.size();
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == expected[i] || (std::isnan(got[i]) && std::isnan(expected[i]))) continue;
    return testing::AssertionFailure()
           << fmt::format("element {} is {}, not {}", i, got[i], expected[i]);
  }
  return testing::AssertionSuccess();
}

Specification parse(const std::string& text) { return parse_graph(text, "test.assay"); }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

GivenInputs given_of(const Graph& graph, const NamedValues& inputs) {
  GivenInputs given;
  for (const Input& input : graph.inputs) {
    const Node& node = graph[input.node];
    if (inputs.contains(input.name)) {
      give_input(given, graph, input.name,
                 tensor_of(node.type, evaluate(node.shape, {}), inputs.at(input.name)), "the test");
    }
  }
  return given;
}

Values compute(const std::string& text, const NamedValues& inputs, const std::string& backend) {
  Specification specification = parse(text);
  const GivenInputs given = given_of(specification.graph, inputs);
  Job job(std::move(specification), {.backend = backend, .fallback = false}, given, true);
  job.validate_first_run();
  if (!job.passes()) throw Bug(to_text(job.record));
  return values_of(job.run(given).front());
}

Record check_text(const std::string& text, const api::Options& options) {
  Job job(parse(text), options, {});
  job.check();
  return job.record;
}

testing::AssertionResult passes(const Record& record) {
  if (record.verdict != Verdict::pass) return testing::AssertionFailure() << to_text(record);
  for (const StepRecord& step : record.steps) {
    for (const RequiredEvidence& required : step.required_evidence) {
      const auto meets = [&](const Obligation& obligation) {
        return obligation.claim == required.claim && obligation.status == required.status;
      };
      if (std::none_of(step.obligations.begin(), step.obligations.end(), meets)) {
        return testing::AssertionFailure()
               << step.rule << " lacks " << name_of(required.claim) << '\n'
               << to_text(record);
      }
    }
  }
  return testing::AssertionSuccess();
}

oracle::Subgraph whole_subgraph(const Graph& graph, const GivenInputs& given) {
  oracle::Subgraph subgraph{&graph, DimValues(graph.dims.size()), graph.outputs[0].node,
                            graph.outputs[0].type};
  for (const auto& [position, tensor] : given)
    subgraph.leaves[graph.inputs[position].node] = tensor;
  return subgraph;
}

}  // namespace assay::test
