// `contract reproducible` gives the same bits on every backend, target, thread count and batch
// size.
#include "tests/common/conformance.h"
#include "validation/cases/case.h"

namespace assay::test {
namespace {

const std::string layers = R"(contract reproducible
input x: f32[M, 1100] in -3..3
input w: f32[1100, 70] in -1..1
h = tanh(matmul(rms_norm(x), w) / 30)
s = cumsum(softmax(h), axis=1) + sum(x, axis=1, keepdims=true)
y = s - attention(h, transpose(slice(w, stop=[70])), slice(w, stop=[70]), causal=true)
output y
)";

Tensor first_rows(const api::Options& options, int64_t rows, const std::vector<Tensor>& inputs) {
  Tensor x = inputs[0];
  x.shape[0] = rows;
  Job job(parse(fmt::format("dim M = {}\n{}", rows, layers)), options, {{0, x}, {1, inputs[1]}},
          true);
  const std::vector<Tensor> outputs = job.check();
  EXPECT_TRUE(passes(job.record));
  for (const StepRecord& step : job.record.steps) EXPECT_NE(step.backend, "scalar");
  return outputs.at(0);
}

TEST(Reproducible, GivesTheSameBitsEverywhere) {
  const Specification whole = parse("dim M = 41\n" + layers);
  const std::vector<Tensor> inputs = laid_inputs(whole.graph, {{41}});
  Tensor expected = first_rows({.backend = "cpu", .threads = 1}, 41, inputs);
  for (const BackendRecord& backend : survey_backends(Cache())) {
    const Capabilities& can = backend.capabilities;
    if (can.unavailable || can.target.empty() ||
        !(backend.is_default || can.backend == "cpu" || is_full_run()))
      continue;
    EXPECT_TRUE(
        same_bits(first_rows({can.backend, can.target, true, {}, 0, {}, 3}, 41, inputs), expected))
        << can.target;
  }
  expected.shape[0] = 1;
  EXPECT_TRUE(same_bits(first_rows({.backend = "cpu"}, 1, inputs), expected));
}

TEST(Reproducible, CarriesLongSumsAtTheSamePlacesEverywhere) {
  const Specification specification = parse(R"(contract reproducible
input x: f32[3, 9001] in -3..3
input w: f32[9001, 5] in -1..1
y = matmul(x, w) + sum(x, axis=1, keepdims=true)
output y)");
  const std::vector<Tensor> inputs = laid_inputs(specification.graph, {});
  const auto result = [&](const std::string& backend, const std::vector<std::string>& rules) {
    Job job(specification, {.backend = backend}, {{0, inputs[0]}, {1, inputs[1]}}, true,
            {.forced_rules = rules});
    return job.check().at(0);
  };
  const Tensor expected = result("cpu", {"cpu.matmul.packed"});
  EXPECT_TRUE(same_bits(result("cpu", {"cpu.matmul.turned"}), expected));
  EXPECT_TRUE(same_bits(result("cpu", {"cpu.matmul.streaming"}), expected));
  for (const BackendRecord& backend : survey_backends(Cache(), "cuda")) {
    if (backend.capabilities.backend == "cuda" && backend.is_default &&
        !backend.capabilities.unavailable) {
      EXPECT_TRUE(same_bits(result("cuda", {}), expected));
    }
  }
}

TEST(Reproducible, SumsInTheDocumentedTree) {
  Values terms;
  std::array<float, reproducible_sums> sums{};
  for (int k = 0; k < 301; ++k) {
    terms.push_back(std::ldexp(1.0F / static_cast<float>(k + 3), k * 7 % 13));
    sums[k % reproducible_sums] += static_cast<float>(terms.back());
  }
  for (int half = reproducible_sums / 2; half > 0; half /= 2) {
    for (int k = 0; k < half; ++k) sums[k] += sums[k + half];
  }
  EXPECT_TRUE(same_values(compute("contract reproducible\ninput x: f32[301]\ny = sum(x)\noutput y",
                                  {{"x", terms}}, "cpu"),
                          {sums[0]}));
}

}  // namespace
}  // namespace assay::test
