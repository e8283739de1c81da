// Long float sums keep their accuracy, by every rule of every backend. Equal terms are the hard
// case, since their roundings all go one way.
#include "support/text.h"
#include "tests/common/cuda.h"
#include "validation/recording/recording.h"

namespace assay::test {
namespace {

constexpr long double tenth = 0.1F;

/// The last result of a graph of one dim, whose inputs all hold a tenth.
long double on_tenths(const std::string& statements, int64_t length, CompileOptions options) {
  options.may_fall_back = false;
  Executable executable = planned("dim N = 1..100000000\n" + statements + "\noutput y", options);
  load_kernels(executable, Cache());
  const Graph& graph = executable.graph();
  const DimValues dims = {length};
  std::vector<Tensor> inputs;
  for (const Input& input : graph.inputs) {
    const Tensor& tensor =
        inputs.emplace_back(allocate(Type::f32, evaluate(graph[input.node].shape, dims)));
    std::fill_n(reinterpret_cast<float*>(tensor.data), tensor.count(), 0.1F);
  }
  const std::vector<Tensor> outputs = allocate_outputs(graph, dims);
  Session session(executable, dims, 1);
  session.run(session.bind(inputs, outputs));
  return outputs[0].read<float>(outputs[0].count() - 1);
}

struct LongSum {
  std::string statements;
  std::vector<std::string> rules;  ///< Without their backend.
  long double each_term = 0;       ///< If 0, the result is an average.
  double relative_error = 1e-6;
};

void expect_accuracy(const LongSum& sum, int64_t length, const std::string& backend) {
  const long double right = sum.each_term == 0 ? tenth : sum.each_term * length;
  for (const std::string& rule : sum.rules) {
    CompileOptions options{.backend = backend, .on = backend == "cpu" ? "" : "emulator"};
    options.preferences.forced = {backend + rule};
    EXPECT_NEAR(static_cast<double>(on_tenths(sum.statements, length, options) / right), 1,
                sum.relative_error)
        << rule << '\n'
        << sum.statements;
  }
}

const std::string vector_sum = "input x: f32[N]\ny = sum(x)";
const std::string column_sums = "input x: f32[N, 2]\ny = sum(x, axis=0)";
const std::string running_sums = "input x: f32[N]\ny = cumsum(x)";
const std::string long_product = "input a: f32[1, N]\ninput b: f32[N, 2]\ny = matmul(a, b)";
const std::string keys = "input q: f32[40, 4]\ninput k: f32[N, 4]\n";
const std::string plain_attention = keys + "y = attention(q, k, k)";
const std::string biased_attention =
    "input q: f32[130, 4]\ninput k: f32[N, 4]\ninput b: f32[1, N]\ny = attention(q, k, k, bias=b)";

TEST(LongSums, AreAccurateOnTheCpu) {
  for (const LongSum& sum : std::vector<LongSum>{
           {vector_sum, {".rows"}, tenth},
           {"input x: f32[N]\ny = mean(x)", {".rows"}},
           {column_sums, {".rows", ".columns"}, tenth},
           {running_sums, {".rows", ".columns"}, tenth},
           {long_product, {".matmul.dots"}, tenth * tenth},
           {long_product,
            {".matmul.streaming", ".matmul.packed", ".matmul.turned"},
            tenth * tenth,
            2e-5},
           {"contract reproducible\n" + vector_sum, {".rows"}, tenth, 2e-6},
           {"contract reproducible\n" + long_product, {".matmul.packed"}, tenth * tenth, 1e-4},
           {plain_attention, {".attention.flash"}, 0, 1e-5}})
    expect_accuracy(sum, 3'000'017, "cpu");
  expect_accuracy({biased_attention, {".chain"}, 0, 1e-5}, 200'003, "cpu");
}

TEST_F(Cuda, KeepsLongSumsAccurate) {
  for (const LongSum& sum :
       std::vector<LongSum>{{vector_sum, {".rows", ".rows.split"}, tenth},
                            {column_sums, {".columns", ".columns.split"}, tenth, 2e-6},
                            {running_sums, {".rows"}, tenth}})
    expect_accuracy(sum, 200'003, "cuda");
  expect_accuracy({long_product, {".matmul.tiled"}, tenth * tenth, 1e-5}, 20'003, "cuda");
  expect_accuracy({plain_attention, {".attention.tiled"}, 0, 1e-5}, 6'003, "cuda");
  if (is_full_run()) expect_accuracy({biased_attention, {".chain"}, 0, 1e-5}, 6'003, "cuda");
}

TEST(LongSums, KeepInfinitiesAndRescaledTotals) {
  for (const char* text :
       {"input x: f32[3, 9001] with inf, -inf, nan\ny = sum(x, axis=1)",
        "input x: f32[2, 3001] with inf, -inf, nan\ny = cumsum(x, axis=1)",
        "input a: f32[2, 1500] with inf, nan\ninput b: f32[1500, 20]\ny = matmul(a, b)",
        "input q: f32[3, 4] in -4..4\ninput k: f32[1500, 4]\ninput v: f32[1500, 3]\n"
        "y = attention(q, k, v)"})
    EXPECT_TRUE(passes(check_text(std::string(text) + "\noutput y", {.backend = "cpu"}))) << text;
}

TEST(LongSums, WithoutCompensationFailTheCheck) {
  const auto verdict = [](bool compensates) {
    CompileOptions options{.backend = "cpu", .only_rule = "cpu.columns"};
    options.change_backend = [=](Backend& backend) {
      for (Rule& rule : backend.rules) {
        rule.lower = [=, lower = rule.lower](Region region, const DimValues& typical) {
          if (!compensates) region.extreme_dims.clear();
          return lower(region, typical);
        };
      }
    };
    Executable executable = planned("input x: f32[100000, 2]\ny = mean(x, 0)\noutput y", options);
    load_kernels(executable, Cache());
    return check(executable, {}).verdict;
  };
  EXPECT_EQ(verdict(true), Verdict::pass);
  EXPECT_EQ(verdict(false), Verdict::fail);
}

}  // namespace
}  // namespace assay::test
