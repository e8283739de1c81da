// The CPU backend on what the gate leaves out: products of many blocks, and random graphs.
#include "tests/common/conformance.h"

#include "backends/cpu/backend.h"
#include "support/text.h"

namespace assay::test {
namespace {

class Targets : public testing::TestWithParam<std::string> {};

TEST_P(Targets, MultiplyAcrossSeveralBlocksOfEveryAxis) {
  for (const char* operands :
       {"input a: f32[530, 2100]\ninput b: f32[2100, 270]\ny = matmul(a, b)",
        "input a: f16[1100, 200]\ninput b: f16[300, 1100]\ny = matmul(transpose(a), transpose(b))",
        "input a: f32[3, 1030]\ninput b: f32[1030, 4200]\ny = relu(matmul(a, b))"}) {
    EXPECT_TRUE(passes(check_text(std::string(operands) + "\noutput y: f32",
                                  {.target = GetParam(), .fallback = false, .cases = 3})));
  }
}

INSTANTIATE_TEST_SUITE_P(On, Targets, testing::ValuesIn(runnable_targets()),
                         [](const auto& each) { return each.param; });

class RandomGraphs : public testing::TestWithParam<int> {};

/// Whatever the planner fuses, and whatever rule it picks.
TEST_P(RandomGraphs, MatchTheOracle) {
  expect_random_graphs_to_pass(GetParam(), 4, is_full_run() ? 400 : 15, "cpu", runnable_targets());
}

INSTANTIATE_TEST_SUITE_P(Batch, RandomGraphs, testing::Range(0, 4));

}  // namespace
}  // namespace assay::test
