// The CPU's products in their rarer forms: on dot-product instructions, turned, and past the cache.
#include "backends/cpu/backend.h"
#include "support/text.h"
#include "tests/common/conformance.h"
#include "validation/cases/case.h"

namespace assay::test {
namespace {

class CpuProducts : public testing::TestWithParam<std::string> {
 protected:
  static testing::AssertionResult passes_by(const std::string& rule, const std::string& text) {
    Executable executable =
        planned(text + "\noutput y",
                {.target = GetParam(), .may_fall_back = false, .preferences = {.forced = {rule}}});
    return passes(checked(executable, 3));
  }
};

TEST_P(CpuProducts, OfBytesAreExactInEveryLayout) {
  for (const char* type : {"i8", "u8"}) {
    for (const char* form :
         {"input a: {0}[19, 4301]\ninput b: {0}[4301, 20]\ny = matmul(cast(a, i32), cast(b, i32))",
          "input a: {0}[131, 37]\ninput b: {0}[50, 131]\n"
          "y = matmul(transpose(cast(a, i32)), transpose(cast(b, i32)))",
          "input a: {0}[9, 150]\ninput b: {0}[75, 70]\n"
          "y = matmul(slice(a, axis=1, step=2), slice(b, axis=1, step=3))"})
      EXPECT_TRUE(passes_by("cpu.matmul.narrow", fmt::format(fmt::runtime(form), type))) << form;
  }
}

TEST_P(CpuProducts, TurnedGiveTheSameInEitherLayoutOfTheResult) {
  const std::string operands = "input a: f32[70, 1100]\ninput b: f32[1100, 21]\ninput c: f32[21]\n";
  for (const char* result :
       {"y = tanh(matmul(a, b) / 64 + c)", "y = transpose(matmul(a, b) + c)"}) {
    for (const char* rule : {"cpu.matmul.turned", "cpu.matmul.packed"})
      EXPECT_TRUE(passes_by(rule, operands + result)) << rule << ": " << result;
  }
}

TEST_P(CpuProducts, OfFewRowsAreCutForTheThreadsWithoutChangingABit) {
  for (const int rows : {1, 11}) {
    const Specification product = parse(fmt::format(
        "input a: f32[{}, 131]\ninput b: f32[131, 301]\ny = matmul(a, b)\noutput y", rows));
    const std::vector<Tensor> inputs = laid_inputs(product.graph, {});
    const auto on = [&](int threads) {
      Job job(product, {.backend = "cpu", .target = GetParam(), .threads = threads},
              {{0, inputs[0]}, {1, inputs[1]}}, true);
      const Tensor result = job.check().at(0);
      EXPECT_TRUE(passes(job.record)) << rows << " rows, " << threads << " threads";
      return std::pair(result, job.record.steps[0].source_hash);
    };
    const auto [alone, whole_rows] = on(1);
    const auto [together, half_rows] = on(2);
    EXPECT_EQ(whole_rows != half_rows, cpu::target_named("").cores > 1) << rows;
    EXPECT_TRUE(same_bits(alone, together)) << rows;
  }
}

TEST_P(CpuProducts, OfOneRowOrColumnReadRaggedOperandsInLongStreams) {
  const std::string operands = "input a: f32[301, 523]\ninput v: f32[523]\ninput u: f32[301]\n";
  EXPECT_TRUE(passes_by("cpu.matmul.dots", operands + "y = matmul(a, v) + u"));
  EXPECT_TRUE(passes_by("cpu.matmul.dots",
                        operands + "y = matmul(slice(a, axis=0, stop=3), transpose(a))"));
  EXPECT_TRUE(passes_by("cpu.matmul.streaming", operands + "y = matmul(u, a) + v"));
}

TEST_P(CpuProducts, AndRowsAreWrittenPastASmallCache) {
  cpu::Target target = cpu::target_named(GetParam());
  target.last_level_bytes = 1024;
  for (const char* result : {"x * 2", "softmax(x)", "matmul(x, transpose(x))"}) {
    // Every other row of 200 is aligned for a whole cache line.
    Executable executable = planned(fmt::format("input x: f32[200, 200]\ny = {}\noutput y", result),
                                    {.target = GetParam(), .change_backend = [&](Backend& backend) {
                                       backend = cpu::make_backend(target);
                                     }});
    EXPECT_TRUE(passes(checked(executable, 3))) << result;
  }
}

INSTANTIATE_TEST_SUITE_P(On, CpuProducts, testing::ValuesIn(runnable_targets()),
                         [](const auto& each) { return each.param; });

class Bf16Products : public testing::Test {
 protected:
  void SetUp() override {
    if (!cpu::target_named("").adds_bf16_products) GTEST_SKIP() << "the processor has none";
  }
};

TEST_F(Bf16Products, PassInEveryLayout) {
  for (const char* text :
       {"input a: bf16[19, 2301]\ninput b: bf16[2301, 70]\ny = matmul(a, b)",
        "input a: bf16[131, 37]\ninput b: bf16[50, 131]\ny = matmul(transpose(a), transpose(b))",
        "input a: bf16[40, 77]\ninput b: bf16[77, 64]\ny = matmul(tanh(a), b)"}) {
    Executable executable = planned(std::string(text) + "\noutput y: f32",
                                    {.preferences = {.forced = {"cpu.matmul.narrow"}}});
    EXPECT_TRUE(passes(checked(executable))) << text;
  }
}

/// The instruction itself would give 0, and NaN.
TEST_F(Bf16Products, KeepSubnormalsOnEitherSide) {
  constexpr int64_t side = 64;
  const std::string text =
      "input a: bf16[64, 64] with inf\ninput b: bf16[64, 64] with inf\ny = matmul(a, b)\noutput y: "
      "f32";
  ASSERT_EQ(planned(text, {}).plan.steps[0].rule.id, "cpu.matmul.narrow");
  for (const int64_t k : {0, 1, 63}) {
    for (const long double large : {0x1p100L, HUGE_VALL}) {
      for (const bool is_left : {true, false}) {
        Values a(side * side, 0);
        Values b(side * side, 0);
        a[40 * side + k] = is_left ? 0x1p-130L : large;
        b[k * side + 50] = is_left ? large : 0x1p-130L;
        EXPECT_EQ(compute(text, {{"a", a}, {"b", b}}, "cpu")[40 * side + 50], large * 0x1p-130L);
      }
    }
  }
}

}  // namespace
}  // namespace assay::test
