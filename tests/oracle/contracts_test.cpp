// Each algorithm that docs/reference/contracts.md admits, on the input that is worst for it; and
// beside each, a result that the same bound rejects.
#include <numbers>
#include <numeric>

#include "tests/common/algorithms.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

constexpr float unit = 0x1p-24F;

enum class Author : uint8_t { assay, user };

oracle::Comparison judge(const std::string& text, const NamedValues& inputs, const Values& got,
                         Author author = Author::assay) {
  const Specification specification = parse(text);
  const Graph& graph = specification.graph;
  const oracle::Subgraph subgraph = whole_subgraph(graph, given_of(graph, inputs));
  const oracle::ErrorModel model(graph, specification.contract);
  return oracle::compare(subgraph, author == Author::user ? model.for_a_user(graph) : model,
                         tensor_of(subgraph.type, evaluate(graph[subgraph.root].shape, {}), got),
                         {});
}

Values wide(const Floats& values) { return {values.begin(), values.end()}; }

/// For a graph of one f32 vector x.
bool admits(const std::string& expression, const Floats& x, const Floats& got,
            const std::string& more = "") {
  return judge(fmt::format("input x: f32[{}]\ny = {}\noutput y\n{}", x.size(), expression, more),
               {{"x", wide(x)}}, wide(got))
             .wrong == 0;
}

float ulps_away(float value, int count) {
  for (; count != 0; count += count > 0 ? -1 : 1)
    value = std::nextafter(value, count > 0 ? HUGE_VALF : -HUGE_VALF);
  return value;
}

TEST(Bounds, ASumInTheWorstOrderUsesNearlyAllOfIts) {
  // Each small term is a tie, and is lost.
  Floats x(1000, unit);
  x[0] = 1;
  const auto found =
      judge("input x: f32[1000]\ny = sum(x)\noutput y", {{"x", wide(x)}}, {sequential_sum(x)});
  EXPECT_EQ(found.wrong, 0);
  EXPECT_GT(found.bound_used, 0.99);
  EXPECT_FALSE(admits("sum(x)", x, {1 - 4 * unit}));
}

TEST(Bounds, ANarrowSumRoundsItsComputedTerms) {
  const std::string text =
      "input x: f16[2]\ny = sum(tanh(x))\noutput y: f32\nallow narrow_accumulate";
  const auto wrong = [&](long double got) {
    return judge(text, {{"x", {1, -0.96875}}}, {got}).wrong;
  };
  EXPECT_EQ(wrong(0.76171875L - 0.748046875L), 0);
  EXPECT_EQ(wrong(0.015L), 1);
}

TEST(Bounds, SmallIntegersHaveNoTolerance) {
  const Floats x(4096, 3);
  EXPECT_TRUE(admits("matmul(x, x) * 0.25 + 1", x, {9217}));
  EXPECT_FALSE(admits("matmul(x, x) * 0.25 + 1", x, {ulps_away(9217, 1)}));
  EXPECT_FALSE(admits("sum(x * x)", x, {ulps_away(36864, -1)}));
}

TEST(Bounds, AScaleOrABiasMayBeFoldedIntoTheSum) {
  const Floats x(4096, 3);
  EXPECT_TRUE(admits("sum(x) * 0.1", x, {sequential_sum(Floats(4096, 3 * 0.1F))}));
  EXPECT_TRUE(admits("sum(x) / 7", x, {sequential_sum(Floats(4096, 3 * (1 / 7.0F)))}));
  EXPECT_TRUE(admits("sum(x) + 0.1", x, {std::accumulate(x.begin(), x.end(), 0.1F)}));
  EXPECT_FALSE(admits("sum(x) * 0.1", x, {1228.8F * 1.001F}));
}

TEST(Bounds, ProductsMayBeFusedOrNot) {
  const float a = 1 + 0x1p-12F;
  EXPECT_TRUE(admits("x * x - 1", {a}, {a * a - 1}));
  EXPECT_TRUE(admits("x * x - 1", {a}, {std::fma(a, a, -1.0F)}));
  EXPECT_FALSE(admits("x * x - 1", {a}, {0x1p-11F - 4 * unit}));
}

TEST(Bounds, LibraryFunctionsMayErrByFourUlp) {
  // Just above a power of two, an ulp is at its largest.
  const float x = 0.6932F;
  const auto exact = static_cast<float>(std::exp(static_cast<double>(x)));
  EXPECT_TRUE(admits("exp(x)", {x, x}, {ulps_away(exact, 3), ulps_away(exact, -3)}));
  EXPECT_FALSE(admits("exp(x)", {x}, {ulps_away(exact, 6)}));
  EXPECT_FALSE(admits("tanh(x)", {1e-4F}, {2 / (1 + std::exp(-2e-4F)) - 1}));
}

TEST(Bounds, OnlineSoftmaxMayRescaleAtEveryElement) {
  Floats x(1000);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i) * 0x1p-20F;
  const auto low_exp = [](float value) {
    return value == 0 ? 1 : ulps_away(static_cast<float>(std::exp(double{value})), -3);
  };
  const auto high_exp = [](float value) {
    return value == 0 ? 1 : ulps_away(static_cast<float>(std::exp(double{value})), 3);
  };
  const auto bad_exp = [](float value) { return std::exp(value) * (1 + 40 * unit); };
  EXPECT_TRUE(admits("softmax(x)", x, online_softmax(x, low_exp)));
  EXPECT_TRUE(admits("softmax(x)", x, online_softmax(x, high_exp)));
  EXPECT_FALSE(admits("softmax(x)", x, online_softmax(x, bad_exp)));
}

TEST(Bounds, SoftmaxMayScaleItsArgumentsFirst) {
  const Floats x = {900.1F, 900.7F};
  const float gap =
      std::exp2(x[0] * std::numbers::log2e_v<float> - x[1] * std::numbers::log2e_v<float>);
  EXPECT_TRUE(admits("softmax(x)", x, {gap / (gap + 1), 1 / (gap + 1)}));
  EXPECT_FALSE(admits("softmax(x)", x, {NAN, NAN}));
}

TEST(Bounds, RunningMeansMayStall) {
  // The steps fall below half an ulp of the mean, and Welford's never moves again.
  Floats x(4096, 1000.1F);
  std::fill_n(x.begin(), 2048, 1000.04F);
  EXPECT_TRUE(admits("mean(x)", x, {welford(x).mean}));
  EXPECT_FALSE(admits("mean(x)", x, {1001}));
  for (const auto algorithm : {two_pass, welford, chan})
    EXPECT_TRUE(admits("layer_norm(x)", x, normalised(x, algorithm(x))));
}

TEST(Bounds, HaveAFloorForUnderflow) {
  EXPECT_TRUE(admits("x / (1 + exp(-x))", {-89}, {0}));
  EXPECT_FALSE(admits("x / (1 + exp(-x))", {-80}, {0}));
  EXPECT_TRUE(admits("sum(x)", {1e-40F, 1e-40F}, {0}));
  EXPECT_TRUE(admits("sum(x)", {1e-40F, 0}, {0}));
  EXPECT_FALSE(admits("sum(x)", {2e-38F, 0}, {0}));
  EXPECT_FALSE(admits("x", {1e-40F}, {0}));
}

TEST(Bounds, AdmitEitherOutcomeOnlyAtAThreshold) {
  const std::string choice = "where(x * 0.1 < 0.3, 10, 20)";
  EXPECT_TRUE(admits(choice, {3, 3}, {10, 20}));
  EXPECT_FALSE(admits(choice, {3}, {15}));
  EXPECT_FALSE(admits(choice, {3.001F}, {10}));
  for (const float index : {0.0F, 1.0F, 2.0F}) {
    EXPECT_EQ(admits("argmax(exp(x))", {1, 0, ulps_away(1, 1)}, {index}), index != 1);
    EXPECT_EQ(admits("argmax(x)", {1, 0, 1}, {index}), index == 0);
  }
  EXPECT_TRUE(admits("1 / x", {0}, {-HUGE_VALF}));
  EXPECT_FALSE(admits("1 / x", {0}, {0}));
}

TEST(Bounds, OutputsRoundToNearest) {
  const std::string text = "input x: f32[1]\ny = x / 3\noutput y: f16";
  EXPECT_EQ(judge(text, {{"x", {5}}}, {1707 * 0x1p-10L}).wrong, 0);
  EXPECT_EQ(judge(text, {{"x", {5}}}, {1706 * 0x1p-10L}).wrong, 1);
}

TEST(Bounds, AnF64AnywhereAsksForF64) {
  const std::string text = "input x: f32[1]\ny = x / 3\noutput y: f64";
  EXPECT_EQ(judge(text, {{"x", {1}}}, {1 / 3.0}).wrong, 0);
  EXPECT_EQ(judge(text, {{"x", {1}}}, {1 / 3.0F}).wrong, 1);
}

TEST(Bounds, AComputedOperandMayTakeTheOthersSixteenBits) {
  const auto wrong = [](const std::string& type) {
    const long double rounded = with_bits(std::exp(0.5F), 11);
    return judge("input x: f32[1]\ninput w: " + type + "[1]\ny = matmul(exp(x), w)\noutput y: f32",
                 {{"x", {0.5}}, {"w", {1}}}, {rounded})
        .wrong;
  };
  EXPECT_EQ(wrong("f16"), 0);
  EXPECT_EQ(wrong("f32"), 1);
}

TEST(Bounds, SixteenBitProductsMayTruncateAsTheyAccumulate) {
  // Every small term is just under an ulp of the sum, and is cut off.
  Values a(200, 0x1.ffcp-12L);
  Values b(200, 0x1p-12L);
  a[0] = b[0] = 1;
  const auto wrong = [&](const std::string& type) {
    return judge(fmt::format(
                     "input a: {0}[200]\ninput b: {0}[200]\ny = matmul(a, b)\noutput y: f32", type),
                 {{"a", a}, {"b", b}}, {1})
        .wrong;
  };
  EXPECT_EQ(wrong("f16"), 0);
  EXPECT_EQ(wrong("f32"), 1);
}

TEST(Bounds, EachPermissionAdmitsWhatItNames) {
  struct Loose {
    std::string permission, graph;
    Values x;
    long double got;
  };
  const std::vector<Loose> cases = {
      {"tf32", "input x: f32[1]\ny = matmul(x, x)", {1 + 0x1.fp-11L}, 1},
      {"ftz", "input x: f16[1]\ny = x * 1e30", {0x1p-20L}, 0},
      {"approx", "input x: f32[1]\ny = exp(x)", {60}, std::exp(60.0L) * (1 + 100 * unit)},
      {"approx", "input x: f32[1]\ny = log(x)", {1}, 3e-7L},
      {"approx", "input x: f32[1]\ny = sin(x)", {0x1p-10L}, std::sin(0x1p-10L) + 4e-7L},
      {"approx", "input x: f32[1]\ny = cos(x)", {1000}, std::cos(1000 * (1 + 0x1p-23L))},
      {"approx", "input x: f32[1]\ny = tan(x)", {0x1p-10L}, std::tan(0x1p-10L) + 4e-7L},
      {"approx", "input x: f32[1]\ny = log2(x)", {1}, 2.3e-7L},
      {"approx", "input x: f32[1]\ny = pow(x, 50.5)", {1}, std::exp2(50.5L * 0x1p-22L)},
      {"narrow", "input x: f16[1]\ny = exp(x) - 1", {0x1p-12L}, 0},
      {"narrow_accumulate", "input x: f16[3000]\ny = sum(x)", Values(3000, 1), 2048},
      // Hopper keeps 13 bits below the greatest product, so it loses the second whole.
      {"narrow_accumulate", "input x: f8e4m3[2]\ny = matmul(x, x)", {128, 1.375}, 16384}};
  for (const Loose& each : cases) {
    for (const Permission permission : all_permissions) {
      const std::string text =
          fmt::format("{}\noutput y: f32\nallow {}", each.graph, name_of(permission));
      EXPECT_EQ(judge(text, {{"x", each.x}}, {each.got}).wrong == 0,
                name_of(permission) == each.permission)
          << text;
    }
  }
}

TEST(Bounds, ASumOfFp8ProductsKeepsThirteenBits) {
  const auto admits = [](long double got) {
    return judge("input x: f8e4m3[2]\ny = matmul(x, x)\noutput y: f32\nallow narrow_accumulate",
                 {{"x", {448, 1.375}}}, {got})
               .wrong == 0;
  };
  EXPECT_TRUE(admits(448 * 448));
  EXPECT_FALSE(admits(448 * 448 * (1 + 0x1p-10L)));
  EXPECT_FALSE(admits(HUGE_VALL));
}

TEST(Bounds, NoOtherSumIsLoosenedByFp8) {
  for (const std::string sum : {"sum(x)", "matmul(x, cast(w, f32))"}) {
    const std::string graph = "input x: f32[4]\ninput w: f8e4m3[4]\ny = " + sum +
                              "\noutput y: f32\nallow narrow_accumulate";
    const auto wrong = [&](long double got) {
      return judge(graph, {{"x", {1, 1, 1, 0x1p-20L}}, {"w", {1, 1, 1, 1}}}, {got}).wrong;
    };
    EXPECT_EQ(wrong(3 + 0x1p-20L), 0) << sum;
    EXPECT_EQ(wrong(3 + 0x1p-13L), 1) << sum;
  }
}

/// One element that a user's kernel may give, and one a little further off that it may not.
struct UsersFreedom {
  std::string graph;
  NamedValues inputs;
  long double admitted, rejected;
};

void expect_only_of_a_user(const UsersFreedom& freedom) {
  const auto admits_of = [&](Author author, long double got) {
    return judge(freedom.graph, freedom.inputs, {got}, author).wrong == 0;
  };
  EXPECT_TRUE(admits_of(Author::user, freedom.admitted)) << freedom.graph;
  EXPECT_FALSE(admits_of(Author::assay, freedom.admitted)) << freedom.graph;
  EXPECT_FALSE(admits_of(Author::user, freedom.rejected)) << freedom.graph;
}

TEST(Bounds, AUsersResultMayBeBackwardStable) {
  // The sum cancels, so all that is left is the rounding of a term that the graph does not have.
  const long double a = 1 + 0x1p-23L;
  expect_only_of_a_user({"input a: f32[1]\ninput b: f32[1]\ny = a - b\noutput y",
                         {{"a", {a}}, {"b", {a}}},
                         7 * unit,
                         10 * unit});
}

TEST(Bounds, SmallIntegersAreNotPerturbed) {
  const std::string graph = "input a: f32[1]\ninput b: f32[1]\ny = a - b\noutput y";
  EXPECT_EQ(judge(graph, {{"a", {4095}}, {"b", {4095}}}, {unit}, Author::user).wrong, 1);
}

TEST(Bounds, AUsersLogsumexpMayBeAChain) {
  // Each term adds less than half a unit to a running result of 1024, and so is lost.
  Values x(200, 1024 - 9.8L);
  x[0] = 1024;
  expect_only_of_a_user(
      {"input x: f32[200]\ny = logsumexp(x)\noutput y", {{"x", x}}, 1024, 1023.9});
}

TEST(Bounds, AUsersCompensatedSumMayOverflowToNaN) {
  expect_only_of_a_user(
      {"input x: f32[3]\ny = sum(x)\noutput y", {{"x", {3e38L, 3e38L, 1}}}, NAN, -HUGE_VAL});
}

TEST(Bounds, AUsersAttentionMayDivideLast) {
  const std::string graph =
      "input s: f32[1, 2]\ninput v: f32[2, 1]\ny = matmul(softmax(s), v)\noutput y";
  const auto wrong = [&](long double v, Author author) {
    return judge(graph, {{"s", {0, 0}}, {"v", {v, v}}}, {HUGE_VAL}, author).wrong;
  };
  EXPECT_EQ(wrong(2e38L, Author::user), 0);
  EXPECT_EQ(wrong(2e38L, Author::assay), 1);
  EXPECT_EQ(wrong(5e37L, Author::user), 1);
}

TEST(Bounds, NarrowReachesInsideAnOperator) {
  // The square is 1 + 2^-9 + 2^-20, which f16 rounds down.
  const long double x = 1 + 0x1p-10L;
  expect_only_of_a_user({"input x: f16[1]\ny = rms_norm(x, eps=0)\noutput y: f32\nallow narrow",
                         {{"x", {x}}},
                         x / std::sqrt(1 + 0x1p-9L) + 0x1p-10L,
                         1.01L});
}

TEST(Bounds, NarrowCoversASubnormalIntermediate) {
  const std::string graph = "input x: f16[1]\ny = x * x * 4096\noutput y: f32\nallow narrow";
  const NamedValues inputs = {{"x", {0x1.8p-13L}}};
  EXPECT_EQ(judge(graph, inputs, {0x1p-12L}, Author::user).wrong, 0);
  EXPECT_EQ(judge(graph, inputs, {1}, Author::user).wrong, 1);
}

TEST(Bounds, EagerAdmitsEachOperatorsRoundingAndNone) {
  expect_only_of_a_user({"input x: f16[1]\ny = exp(x) - 1\noutput y: f32\nallow eager",
                         {{"x", {0x1p-12L}}},
                         0,
                         -0x1p-10L});
  const long double x = 1 + 0x1p-12L;
  expect_only_of_a_user({"input x: f32[1]\ny = cast(cast(x, f16), f32) * 3\noutput y\nallow eager",
                         {{"x", {x}}},
                         3 * x,
                         3 + 0x1p-9L});
}

}  // namespace
}  // namespace assay::test
