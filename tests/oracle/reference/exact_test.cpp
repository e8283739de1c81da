// The scalar backend rounds once, at the end, however hard that is to decide.
#include "oracle/reference/exact.h"

#include "oracle/encoding.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

Values scalar(const std::string& declaration, const std::string& expression, const Values& x) {
  return compute("input x: " + declaration + "\ny = " + expression + "\noutput y", {{"x", x}});
}

TEST(Exact, SurvivesCancellation) {
  EXPECT_TRUE(
      same_values(scalar("f64[3]", "sum(x)", {0x1p1000L, 0x1p-1000L, -0x1p1000L}), {0x1p-1000L}));
  EXPECT_TRUE(same_values(scalar("f32[1]", "(exp(x) - 1) / x", {0x1p-120L}), {1}));
  EXPECT_TRUE(same_values(scalar("f32[1]", "log(exp(x))", {-3e15F}), {-3e15F}));
  EXPECT_TRUE(same_values(scalar("f16[2]", "x * x / x", {60000, 0x1p-24L}), {60000, 0x1p-24L}));
}

TEST(Exact, BreaksTiesToEven) {
  EXPECT_TRUE(
      same_values(scalar("f32[2, 2]", "sum(x, axis=1)", {1, 0x1p-24L, 1 + 0x1p-23L, 0x1p-24L}),
                  {1, 1 + 0x1p-22L}));
  EXPECT_TRUE(same_values(scalar("f32[3]", "sum(x)", {1, 0x1p-24L, 0x1p-140L}), {1 + 0x1p-23L}));
}

TEST(Exact, DecidesWithRationalsWhatNoPrecisionCould) {
  const Specification specification =
      parse("input x: f32[2]\ny = sum(x / 3) * 0.3 * 10 + (sum(x * 0.1) * 10 == sum(x))\noutput y");
  const oracle::Subgraph subgraph =
      whole_subgraph(specification.graph, given_of(specification.graph, {{"x", {1, 0x1p-23L}}}));
  oracle::Exact exact(subgraph);
  EXPECT_EQ(exact.result(0), 2);
  EXPECT_FALSE(exact.guessed());
}

TEST(Exact, SaysWhenItHadToGuess) {
  const Specification specification =
      parse("input x: f32[1]\ny = cast(sqrt(x) * sqrt(x), to=i32)\noutput y");
  const oracle::Subgraph subgraph =
      whole_subgraph(specification.graph, given_of(specification.graph, {{"x", {2}}}));
  oracle::Exact exact(subgraph);
  EXPECT_EQ(exact.result(0), 2);
  EXPECT_TRUE(exact.guessed());
}

TEST(Exact, FollowsAGraphDeeperThanTheStack) {
  std::string text = "input v0: f32[1]\n";
  constexpr int depth = 30000;
  for (int i = 0; i < depth; ++i) text += fmt::format("v{} = v{} + 1\n", i + 1, i);
  const Specification specification = parse(text + fmt::format("output v{}", depth));
  const oracle::Subgraph subgraph =
      whole_subgraph(specification.graph, given_of(specification.graph, {{"v0", {0.5}}}));
  EXPECT_EQ(oracle::Exact(subgraph).result(0), depth + 0.5L);
}

TEST(Encoding, KeepsEverySixteenBitPatternAndRoundsBetweenThem) {
  for (const Type type : {Type::f16, Type::bf16}) {
    const Tensor pair = allocate(type, {2});
    for (uint64_t bits = 0; bits < 0xffff; ++bits) {
      pair.set_bits(0, bits);
      pair.set_bits(1, bits + 1);
      const auto value = oracle::value_at<double>(pair, 0);
      const auto next = oracle::value_at<double>(pair, 1);
      if (!std::isfinite(value) || !std::isfinite(next)) continue;
      ASSERT_LT(std::abs(value), std::abs(next));
      const double middle = (value + next) / 2;
      ASSERT_EQ(oracle::cast_value(middle, type), bits % 2 == 0 ? value : next);
      ASSERT_EQ(oracle::cast_value(std::nextafter(middle, next), type), next);
      oracle::store_value(pair, 1, value);
      ASSERT_EQ(pair.bits(1), bits);
    }
  }
}

}  // namespace
}  // namespace assay::test
