// Shapes, types and edge cases of the operators. tests/cli holds their values against NumPy.
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

constexpr long double inf = HUGE_VALL;
constexpr long double nan = NAN;

std::string type_of(const std::string& expression) {
  const Graph graph =
      parse(
          "dim M = 2..9\ndim N = 4..8\ninput h: f16[M, N]\ninput b: bf16[N]\ninput f: f32[M, 1]\n"
          "input i: i8[M, N]\ninput u: u8[N]\ninput k: i64[3]\ny = " +
          expression + "\noutput y")
          .graph;
  return std::string(name_of(graph.outputs[0].type)) +
         graph.text(graph[graph.outputs[0].node].shape);
}

TEST(Operators, PromoteAndBroadcast) {
  const std::map<std::string, std::string> expected = {
      {"h + b", "f32[M, N]"},
      {"h * 0.5 / sqrt(N)", "f16[M, N]"},
      {"h * (f > 0)", "f16[M, N]"},
      {"i + u", "i16[M, N]"},
      {"i * 3 + N", "i8[M, N]"},
      {"i * b", "bf16[M, N]"},
      {"where(f > 0, 1, 0)", "f32[M, 1]"},
      {"sum(f > 0)", "i64[]"},
      {"argmax(h, axis=0)", "i64[N]"},
      {"mean(h, axis=[0, 1], keepdims=true)", "f16[1, 1]"},
      {"matmul(h, b)", "f32[M]"},
      {"index_select(h, k, axis=1)", "f16[M, 3]"},
      {"concat(h, f, axis=1)", "f32[M, N + 1]"},
      {"slice(h, start=[1, -3])", "f16[M - 1, 3]"},
      {"slice(h, axis=1, stop=6)", "f16[M, min(N, 6)]"},
      {"reshape(h, shape=[-1, M])", "f16[N, M]"}};
  for (const auto& [expression, type] : expected)
    EXPECT_EQ(type_of(expression), type) << expression;
}

TEST(Operators, ContractTheSmallestPairFirst) {
  const Graph graph = parse(
                          "dim N = 2..900\ninput a: f32[N, N]\ninput v: f32[N]\n"
                          "y = einsum(\"ij,jk,k->i\", a, a, v)\noutput y")
                          .graph;
  const auto product = std::ranges::find(graph.nodes, Op::contract, &Node::op);
  EXPECT_EQ(graph.text(product->shape), "[N, 1]");
}

TEST(Operators, KeepAttentionWholeWhereFlashKernelsCanTakeIt) {
  const auto is_whole = [](const std::string& options) {
    const Graph graph = parse(
                            "dim T = 1..9\ninput q: f32[6, T, 8]\ninput k: f32[2, T, 8]\n"
                            "y = attention(q, k, k, " +
                            options + ")\noutput y")
                            .graph;
    return graph.underlying(graph.outputs[0].node).is(Composite::attention);
  };
  for (const char* options : {"causal=true", "scale=0.5", "causal=bottom_right"})
    EXPECT_TRUE(is_whole(options)) << options;
}

TEST(Graph, HashIgnoresNamesAndOrder) {
  const std::string inputs = "dim N = 1..4\ninput a: f32[N]\ninput b: f32[N]\n";
  const std::string hash =
      parse(inputs + "p = exp(a)\nq = tanh(b)\ny = p - q\noutput y").graph.hash();
  EXPECT_EQ(hash, parse("dim K = 1..4\ninput u: f32[K]\ninput v: f32[K]\nt = tanh(v)\nw = "
                        "abs(t)\nz = exp(u) - t\noutput z")
                      .graph.hash());
  for (const char* other : {"y = exp(b) - tanh(a)\noutput y", "y = exp(a) - tanh(b)\noutput y: f16",
                            "y = exp(a) - tanh(b)\noutput y into a"}) {
    EXPECT_NE(hash, parse(inputs + other).graph.hash()) << other;
  }
}

/// Under `allow narrow` each operator's result may be rounded, but no step inside an operator.
TEST(Graph, HashTellsAnOperatorFromItsParts) {
  Graph graph = parse("input x: f16[4]\ny = exp(x * 2)\noutput y").graph;
  const std::string hash = graph.hash();
  Node& product = graph.nodes[static_cast<size_t>(graph[graph.outputs[0].node].operands[0])];
  product.rounding = RoundingPoint::none;
  EXPECT_NE(graph.hash(), hash);
  product.rounding = RoundingPoint::operator_result;
  EXPECT_EQ(graph.hash(), hash);
  product.origin = "attention";
  EXPECT_NE(graph.hash(), hash);
}

TEST(Dims, KnowWhatTheirStepsDivide) {
  for (const char* expression :
       {"slice(x, axis=1, stop=N/2) * slice(x, axis=1, start=N/2)",
        "slice(x, axis=1, step=2) * slice(x, axis=1, start=1, step=2)",
        "concat(-slice(x, axis=1, start=N/2), slice(x, axis=1, stop=N/2), axis=1) + x",
        "reshape(reshape(x, shape=[3, 2, N/2]), shape=[3, -1]) + x"}) {
    EXPECT_TRUE(passes(check_text(
        fmt::format("dim N = 4..48 step 4\ninput x: f32[3, N]\ny = {}\noutput y", expression))))
        << expression;
  }
  const Graph odd = parse("dim N = 3..9 step 2\ninput x: f32[N, N*N]\noutput x").graph;
  EXPECT_EQ(odd.text(odd[odd.inputs[0].node].shape), "[N, N*N]");
  EXPECT_EQ(fix_dims(odd, {}, {{0, {5, 25}}}), FixedDims{5});
}

TEST(Dims, FollowFromShapes) {
  const Graph graph =
      parse("dim A = 1..9\ndim B = 0..40 step 4\ninput x: f32[A + B, 2*B + 1]\noutput x").graph;
  EXPECT_EQ(fix_dims(graph, {}, {{0, {11, 17}}}), (FixedDims{3, 8}));
  EXPECT_THAT(error_of([&] {
                fix_dims(graph, {}, {{0, {11, 16}}});
              }),
              HasSubstr("must have shape [A + B, 2*B + 1]"));
  EXPECT_THAT(error_of([&] {
                fix_dims(graph, {}, {{0, {11, 13}}});
              }),
              HasSubstr("B=6 is outside its range 0..40 step 4"));
  EXPECT_THAT(error_of([&] {
                fix_dims(graph, {{"A", 2}}, {{0, {11, 17}}});
              }),
              HasSubstr("with A=2, B=9"));
}

struct Meaning {
  std::string declaration;
  std::string expression;
  Values x;
  Values expected;
};

class Meanings : public testing::TestWithParam<std::string> {
 protected:
  static void expect(const std::vector<Meaning>& meanings) {
    for (const auto& [declaration, expression, x, expected] : meanings) {
      const std::string text =
          fmt::format("input x: {}\ny = {}\noutput y", declaration, expression);
      EXPECT_TRUE(same_values(compute(text, {{"x", x}}, GetParam()), expected)) << text;
    }
  }
};

TEST_P(Meanings, OfEmptyTensors) {
  expect({{"f32[2, 0]", "sum(x, axis=1)", {}, {0, 0}},
          {"f32[2, 0]", "logsumexp(x, axis=1)", {}, {-inf, -inf}},
          {"f32[2, 0]", "matmul(x, transpose(x))", {}, {0, 0, 0, 0}},
          {"f32[2, 0]", "softmax(x) + layer_norm(x) + cumsum(x, axis=1)", {}, {}},
          {"f32[1, 2]", "attention(x, slice(x, stop=0), slice(x, stop=0))", {1, 2}, {0, 0}}});
  EXPECT_THAT(error_of([] { parse("input x: f32[2, 0]\ny = max(x, axis=1)"); }),
              HasSubstr("max: the axis is empty"));
}

TEST_P(Meanings, OfNanAndInfinities) {
  expect({{"f32[3]", "relu(x)", {nan, -inf, inf}, {nan, 0, inf}},
          {"f32[2, 3]", "max(x, axis=1)", {1, nan, 2, -inf, -inf, -inf}, {nan, -inf}},
          {"f32[3, 3]", "argmax(x, axis=1)", {inf, nan, nan, 5, 7, 7, -inf, -inf, -inf}, {1, 1, 0}},
          {"f32[3, 2]", "softmax(x)", {-inf, 3, -inf, -inf, inf, 0}, {0, 1, nan, nan, nan, nan}},
          {"f32[2, 2]", "logsumexp(x, axis=1)", {-inf, -inf, inf, 1}, {-inf, inf}},
          {"f32[4]", "1 / x", {0, -0.0L, inf, nan}, {inf, -inf, 0, nan}},
          {"f32[4]", "log(x)", {0, -1, inf, 1}, {-inf, nan, inf, 0}},
          {"f32[2]", "(x != x) + 2 * (x < 1)", {nan, 0}, {1, 2}},
          {"f32[2]", "sigmoid(x) + softplus(x)", {-inf, inf}, {0, inf}}});
}

TEST_P(Meanings, OfIntegersAndCasts) {
  expect({{"i8[3]", "x * 2 + 100", {100, -128, 14}, {44, 100, -128}},
          {"i32[3]", "x / -1 + x / 2", {-7, -0x1p31L, 7}, {4, 0x1p30L, -4}},
          {"i32[2, 2]", "mean(x, axis=1)", {-1, -2, 0x1p31L - 1, 0x1p31L - 2}, {-2, 0x1p31L - 2}},
          {"u64[1]", "x * x + 18446744073709551615", {0x1p63L + 3}, {8}},
          {"f32[6]",
           "cast(x, to=i8)",
           {nan, 1e9, -inf, -1.9, 126.99, -128.5},
           {0, 127, -128, -1, 126, -128}},
          {"f64[3]", "cast(x, to=u64)", {0x1p64L, -1, 0x1p63L}, {0x1p64L - 1, 0, 0x1p63L}},
          {"f32[3]", "cast(x, to=bool)", {nan, -0.0L, 0x1p-149L}, {1, 0, 1}},
          {"f32[4]",
           "cast(x, to=f16)",
           {65519.9, 65520, 0x1p-25L, 0x1.8p-24L},
           {65504, inf, 0, 0x1p-23L}},
          // Rounding twice, through f32 or f64, would give the even neighbour below.
          {"f64[1]", "cast(x, to=f16)", {1 + 0x1p-11L + 0x1p-40L}, {1 + 0x1p-10L}},
          {"i64[1]", "cast(x, to=bf16)", {0x1p60L + 0x1p52L + 1}, {0x1p60L + 0x1p53L}},
          {"i64[1]", "cast(x, to=f32)", {-0x1p60L - 0x1p36L - 1}, {-0x1p60L - 0x1p37L}}});
}

TEST_P(Meanings, OfMaskedKeys) {
  const std::string text =
      "input q: f32[2, 1]\ninput k: f32[2, 1]\ninput v: f32[2, 1]\ny = attention(q, k, v, "
      "causal=true)\noutput y";
  EXPECT_TRUE(same_values(
      compute(text, {{"q", {1, 1}}, {"k", {0, 0}}, {"v", {3, nan}}}, GetParam()), {3, nan}));
  EXPECT_TRUE(same_values(
      compute(text, {{"q", {1, 1}}, {"k", {-inf, 0}}, {"v", {3, 5}}}, GetParam()), {0, 5}));
}

TEST_P(Meanings, OfValuesWithoutAResult) {
  const auto message = [](const std::string& expression, const Values& k) {
    return error_of([&] {
      compute("input x: i32[3]\ninput k: i32[2]\ny = " + expression + "\noutput y",
              {{"x", {1, 2, 3}}, {"k", k}}, GetParam());
    });
  };
  EXPECT_THAT(message("index_select(x, k)", {0, 3}),
              HasSubstr("test.assay:3:5: index_select: index 3 is out of range for an axis of 3"));
  EXPECT_THAT(message("index_add(x, k, k)", {-1, 0}), HasSubstr("index -1 is out of range"));
  EXPECT_THAT(message("dynamic_slice(x, start=sum(k), size=2)", {1, 1}),
              HasSubstr("index 3 is out of range"));
  EXPECT_THAT(message("masked_scatter(x, k, k, k < 0)", {9, -1}),
              HasSubstr("test.assay:3:5: take: index -1 is out of range for an axis of 3"));
  EXPECT_THAT(message("sum(x) / k", {1, 0}),
              HasSubstr("test.assay:3:12: an integer is divided by zero"));
}

INSTANTIATE_TEST_SUITE_P(On, Meanings, testing::Values("scalar", "cpu"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace assay::test
