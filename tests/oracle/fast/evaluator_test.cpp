// The interval evaluator only saves time: with it or without it, results and verdicts are the same.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "oracle/encoding.h"
#include "tests/common/helpers.h"
#include "tests/common/random_graph.h"
#include "validation/cases/case.h"

namespace assay::test {
namespace {

/// A random graph on generated inputs, and its correctly rounded result.
struct Sample {
  Specification specification;
  oracle::ErrorModel error_model;
  oracle::Subgraph subgraph;
  Tensor result;

  Sample(uint64_t seed, Distribution distribution)
      : specification(parse(random_graph(seed, false))),
        error_model(specification.graph, specification.contract) {
    const Graph& graph = specification.graph;
    const DimValues dims =
        nearest_dims(graph, FixedDims(graph.dims.size()), DimValues(graph.dims.size()));
    GivenInputs given;
    for (const Tensor& tensor : laid_inputs(graph, {dims, distribution, seed}))
      given[given.size()] = tensor;
    subgraph = whole_subgraph(graph, given);
    result = allocate(subgraph.type, evaluate(graph[subgraph.root].shape, dims));
    RC_PRE(result.count() <= 600);
    RC_LOG() << graph.source.text << name_of(distribution) << '\n';
    try {
      oracle::compute(subgraph, error_model, result, {.evaluator = true});
    } catch (const DomainError&) {
      RC_DISCARD("an operator has no result");
    }
  }
};

Sample any_sample() {
  const auto seed = *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<uint32_t>()));
  return {seed, static_cast<Distribution>(seed % distribution_names.size())};
}

RC_GTEST_PROP(IntervalEvaluator, GivesTheResultsOfTheExactPath, ()) {
  const Sample sample = any_sample();
  const Tensor exact = allocate(sample.result.type, sample.result.shape);
  oracle::compute(sample.subgraph, sample.error_model, exact, {.evaluator = false});
  const testing::AssertionResult same = same_values(values_of(sample.result), values_of(exact));
  RC_LOG() << same.message();
  RC_ASSERT(static_cast<bool>(same));
}

RC_GTEST_PROP(IntervalEvaluator, AdmitsTheCorrectlyRoundedResult, ()) {
  const Sample sample = any_sample();
  RC_ASSERT(oracle::compare(sample.subgraph, sample.error_model, sample.result, {}).wrong == 0);
}

RC_GTEST_PROP(IntervalEvaluator, GivesTheVerdictsOfTheExactPath, ()) {
  const Sample sample = any_sample();
  // Each element moves by a few units in the last place, or by many, so some land near their bound.
  Random random(*rc::gen::arbitrary<uint64_t>());
  for (int64_t i = 0; i < sample.result.count() && sample.result.type != Type::boolean; ++i) {
    const int64_t reach = int64_t{1} << random.below(8);
    sample.result.set_bits(
        i, sample.result.bits(i) + static_cast<uint64_t>(random.below(2 * reach + 1) - reach));
  }
  const auto filtered =
      oracle::compare(sample.subgraph, sample.error_model, sample.result, {.evaluator = true});
  const auto exact =
      oracle::compare(sample.subgraph, sample.error_model, sample.result, {.evaluator = false});
  RC_CLASSIFY(filtered.wrong > 0);
  RC_ASSERT(filtered.wrong == exact.wrong);
  if (filtered.wrong > 0) RC_ASSERT(filtered.first_wrong->position == exact.first_wrong->position);
}

TEST(IntervalEvaluator, AgreesWithTheExactPathOnBothSidesOfABound) {
  const Specification specification = parse("input x: f64[7]\ny = sum(exp(x) / 3)\noutput y");
  const Graph& graph = specification.graph;
  const oracle::ErrorModel error_model(graph, specification.contract);
  const oracle::Subgraph subgraph =
      whole_subgraph(graph, given_of(graph, {{"x", {0.1, -2, 3, 0.7, 1.3, -0.4, 2.2}}}));
  const Tensor result = allocate(Type::f64, {});
  oracle::compute(subgraph, error_model, result, {});
  const uint64_t centre = result.bits(0);
  int rejected = 0;
  for (uint64_t bits = centre - 40; bits <= centre + 40; ++bits) {
    result.set_bits(0, bits);
    const auto exact = oracle::compare(subgraph, error_model, result, {.evaluator = false});
    EXPECT_EQ(exact.sent_to_exact, 1);
    EXPECT_EQ(oracle::compare(subgraph, error_model, result, {}).wrong, exact.wrong);
    rejected += static_cast<int>(exact.wrong);
  }
  EXPECT_THAT(rejected, testing::AllOf(testing::Gt(40), testing::Lt(78)));
}

TEST(IntervalEvaluator, GivesTheSameResultInChunksOnSeveralThreads) {
  const Specification specification = parse(
      "input a: f32[3, 150, 40]\ninput b: f32[40, 130]\nh = softmax(matmul(a, b), axis=1)\n"
      "y = cumsum(reshape(transpose(h), shape=[390, 150]), axis=0)\noutput y: f16");
  const Graph& graph = specification.graph;
  const std::vector<Tensor> inputs = laid_inputs(graph, {});
  const oracle::Subgraph subgraph = whole_subgraph(graph, {{0, inputs[0]}, {1, inputs[1]}});
  const oracle::ErrorModel error_model(graph, specification.contract);
  const Tensor filtered = allocate(Type::f16, {390, 150});
  const Tensor exact = allocate(Type::f16, {390, 150});
  oracle::compute(subgraph, error_model, filtered, {.threads = 3});
  oracle::compute(subgraph, error_model, exact, {.threads = 2, .evaluator = false});
  EXPECT_TRUE(same_values(values_of(filtered), values_of(exact)));
}

}  // namespace
}  // namespace assay::test
