// Any valid graph runs, after a check of bounded cost that says what it left out.
#include "support/text.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

Record admitted(const std::string& text, const api::Options& options = {.backend = "cpu"}) {
  Job job(parse(text + "\noutput y"), options, {});
  job.validate_first_run();
  return job.record;
}

TEST(Admission, TakesGraphsWhoseBoundsCannotBeSharp) {
  const std::string by_hand = "input x: f32[40000]\nd = x - mean(x)\ny = mean(d * d)";
  EXPECT_EQ(check_text(by_hand + "\noutput y").verdict, Verdict::inconclusive);
  // The second comes from the cache.
  for (int time = 0; time < 2; ++time) {
    const Record record = admitted(by_hand);
    EXPECT_TRUE(passes(record));
    EXPECT_THAT(join(record.non_claims), HasSubstr("would reject a dropped term"));
  }
  EXPECT_TRUE(passes(admitted("input x: f32[9]\ny = x - x")));
  EXPECT_EQ(admitted(by_hand, {.backend = "cpu", .cases = 1}).verdict, Verdict::inconclusive);
}

TEST(Admission, ChecksALongFreeAxisAtAShorterLengthWithItsTail) {
  const Record record = admitted("dim N = 1..1000000000\ninput x: f32[N]\ny = sum(x)",
                                 {.backend = "cpu", .dims = {{"N", 900'000'037}}});
  EXPECT_TRUE(passes(record));
  const int64_t checked = record.greatest_dims.at(0).second;
  EXPECT_LE(checked, 1 << 18);
  EXPECT_EQ(checked % 64, 900'000'037 % 64);
  EXPECT_THAT(join(record.non_claims), HasSubstr("values at N = 900000037"));
}

TEST(Admission, HasFewerCasesOfALongFixedAxis) {
  const Record record = admitted("input x: f32[11000000]\ny = sum(x)");
  EXPECT_TRUE(passes(record));
  EXPECT_EQ(record.cases, 3);
}

/// The interval evaluator works along these rows a part at a time.
TEST(LongRows, AreJudgedAsSharplyAsShortOnes) {
  constexpr int64_t length = 300'001;
  Values terms(length, 0);
  terms.front() = 1;
  terms[length / 2] = 2;
  terms.back() = 3;
  for (const char* value : {"sum(x * x + x)", "matmul(x, x) + 6", "sum(abs(x * x)) + sum(-(-x))"}) {
    const Specification specification =
        parse(fmt::format("input x: f32[{}]\ny = {}\noutput y", length, value));
    const oracle::ErrorModel error_model(specification.graph, specification.contract);
    const oracle::Subgraph subgraph =
        whole_subgraph(specification.graph, {{0, tensor_of(Type::f32, {length}, terms)}});
    const auto wrong = [&](long double result) {
      return oracle::compare(subgraph, error_model, tensor_of(Type::f32, {}, {result}), {}).wrong;
    };
    EXPECT_EQ(wrong(20), 0) << value;
    EXPECT_EQ(wrong(20.001), 1) << value;
  }
}

TEST(Check, OfALongVarianceIsConclusive) {
  EXPECT_TRUE(passes(check_text("input x: f32[20000]\ny = var(x)\noutput y")));
}

TEST(Check, NeedsAResultThatIsNotZero) {
  const Record record = check_text("input x: f32[9] in -2..-1\ny = relu(x)\noutput y");
  EXPECT_EQ(record.verdict, Verdict::inconclusive);
  EXPECT_THAT(record.message, HasSubstr("every expected value was zero"));
}

TEST(Check, MovesEveryDimWithTwoCasesAndNeedsThem) {
  const std::string text =
      "dim M = 1..8\ndim N = 8192..16384\ninput x: f32[M, N]\ny = -x\noutput y";
  EXPECT_THAT(check_text(text, {.cases = 1}).message, HasSubstr("too few cases"));
  const Record record = check_text(text, {.cases = 2});
  EXPECT_TRUE(passes(record));
  EXPECT_EQ(record.least_dims.at(1).second % 2, 1);
}

}  // namespace
}  // namespace assay::test
