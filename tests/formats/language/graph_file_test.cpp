#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support/files.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

constexpr std::string_view sample = R"(# Every kind of statement.
dim V = 2..50
dim K = 8..64 step 8
dim LD = K..K+8
input x: f16[V, K] in -1.5..1e1 with -inf, nan strides [LD, 1] align 16 from "a # b"
input k: i32[] in 0..V-1
import "activations"
def scaled(x, by=sqrt(K)) = x / by, by
z, root = scaled(x)
y = softmax(z, axis=-1)
output y: f16 into x
output k align 4
contract reproducible
allow tf32, narrow
)";

TEST(GraphFile, ReadsEveryClause) {
  const auto [graph, contract, imports, weights, model_files] = parse(std::string(sample));
  EXPECT_EQ(range_of(graph.dims[2], {2, 16, 0}).high, 24);
  EXPECT_EQ(graph.dims[1].step, 8);
  const Input& x = graph.inputs[0];
  EXPECT_EQ(graph.text(x.layout.strides), "[LD, 1]");
  EXPECT_EQ(x.layout.alignment, 16);
  EXPECT_EQ(x.specials.size(), 2);
  EXPECT_EQ(x.weight_name, "a # b");
  EXPECT_EQ(x.range.value().first.value({}), -1.5);
  EXPECT_EQ(graph.inputs[1].range.value().second.value({7, 8, 8}), 6);
  EXPECT_EQ(graph.outputs[0].into, 0);
  EXPECT_TRUE(contract.reproducible);
  EXPECT_EQ(contract.permissions, (std::set{Permission::tf32, Permission::narrow}));
}

TEST(GraphFile, ReadsTextAsPeopleSaveIt) {
  const std::string hash = parse(std::string(sample)).graph.hash();
  for (const auto& [from, to] : std::vector<std::pair<char, std::string>>{
           {'\n', "\r\n"}, {'\n', "\r"}, {'\n', " \t\n\n\t"}, {' ', "\t"}, {' ', "\xc2\xa0"}}) {
    std::string text = "\xef\xbb\xbf";
    for (const char letter : sample) text += letter == from ? to : std::string(1, letter);
    EXPECT_EQ(parse(text).graph.hash(), hash) << to;
  }
}

TEST(GraphFile, ShowsTheLineAndACaret) {
  EXPECT_EQ(
      error_of([] { parse("input x: f32[2, 3]\r\n\ty = 1 + matmul(x, x)\r\n"); }),
      "test.assay:2:10: matmul: cannot multiply [2, 3] by [2, 3]: the inner sizes 3 and 2 differ\n"
      "   y = 1 + matmul(x, x)\n"
      "           ^");
}

TEST(GraphFile, NamesTheCause) {
  const std::map<std::string, std::string> causes = {
      {"y = sofmax(x)", "3:5: there is no operator 'sofmax'; did you mean 'softmax'?"},
      {"y = sum(x, dim=1)", "did you mean 'axis'?"},
      {"y = sum(x, axis=2)", "axis 2 is out of range for shape [N, 3]"},
      {"y = x + z", "3:9: 'z' is not defined"},
      {"y = exp(x", "expected ',' or ')', but the line ends"},
      {"y = x + transpose(x)", "do not broadcast"},
      {"y = reshape(x, shape=[N, 2])", "different numbers of elements"},
      {"y = cast(x, to=i8) * 0.5", "cast the tensor first"},
      {"y = cast(x, to=i8) + 128", "128 does not fit in i8"},
      {"y = gelu(x, approximate=fast)", "must be one of: none, tanh"},
      {"y = 1e99999", "the exponent is beyond the limit"},
      {"y = x $ x", "unexpected '$'"},
      {"x = x + 1", "'x' is already defined, on line 2"},
      {"dim M = 5..2", "the range 5..2 is empty"},
      {"dim M = -1..2", "cannot be negative"},
      {"dim M = 99999999999999999999", "whole number below 2^63"},
      {"input w: f33[2]", "'f33' is not a type"},
      {"input w: f32[2] align 3", "power of two"},
      {"input w: f32[2] strides [1, 1]", "one for each axis"},
      {"input w: i8[2] with nan", "no special values"},
      {"input w: f32[2] in 3..1", "the range is empty"},
      {"input w: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "limit of 8"},
      {"output x: f16 into x", "cannot overwrite"},
      {"allow tf31", "did you mean 'tf32'?"},
      {"inptu w: f32[2]", "did you mean 'input'?"},
      {"", "the graph has no output"},
      {"a, b = exp(x)", "3:4: there are 2 names, but only 1 result"},
      {"a, b = x, z", "3:11: 'z' is not defined"},
      {"a = x, x", "there is no name for this value"},
      {"y = layer_norm(x)[3]", "'layer_norm' has 3 results"},
      {"def f(a) = f(a)", "3:12: 'f' cannot call itself"},
      {"def f(a) = a + c", "3:16: 'c' is not defined"},
      {"def f(a, a) = a", "'a' is named twice"},
      {"def f(a) = a\ndef f(b) = b", "'f' is defined twice"},
      {"def f(a) = a\ny = f(x, b=2)", "4:5: f: there is no argument 'b'; it takes (a)"},
      {"def f(a, b=1) = a * b\ny = f(x, b=z)", "4:5: f: 'z' is not defined"},
      {"y = bilinear(x, x)", "bilinear: mul: shapes [N, 3] and [2] do not broadcast"},
      {"y = time_sample(x, x, 1, mode=now)", "'mode' must be one of: past, future"},
      {"y = grad(x, wrt=x)", "needs a real scalar, but got f32[N, 3]"},
      {"y = vjp(x, sum(x), wrt=x)", "the cotangent must have shape [N, 3], but has []"},
      {"y = jvp(x, x, wrt=[x, x])", "needs 2 tangents, but got 1"},
      {"y = vjp(x, x, wrt=argmax(x))", "'wrt' must be float or complex, but is i64"},
      {"y = einsum(\"ij,jk\", x, x)", "the label 'j' has the sizes 3 and N"},
      {"y = einsum(\"ijk\", x)", "'ijk' does not fit the shape [N, 3]"},
      {"y = einsum(\"ij->k\", x)", "no operand has the label 'k'"},
      {"y = topk(x, 4)", "k is more than the axis holds"},
      {"y = dropout(x, 1, 0)", "'p' must be a plain number, at least 0 and below 1"},
      {"y = max_pool1d(x, 4)", "the kernel is larger than the padded input"},
      {"y = rotary(x, x, x)", "the last axis must be even"},
      {"y = pad(x, lo=-1)", "'lo' is negative"},
      {"y = " + std::string(5000, '('), "nested deeper than the limit"},
      {"y = " + std::string(5000, '-') + "x", "nested deeper than the limit"},
      {"y = sum(x, axis=" + std::string(5000, '['), "nested deeper than the limit"}};
  for (const auto& each : causes) {
    EXPECT_THAT(error_of([&] { parse("dim N = 4..8\ninput x: f32[N, 3]\n" + each.first); }),
                HasSubstr(each.second));
  }
}

TEST(GraphFile, ExpandsDefsToTheSameGraph) {
  const auto hash = [](const std::string& lines) {
    return parse("dim N = 2..8\ninput x: f32[N, 3]\n" + lines + "\noutput y").graph.hash();
  };
  const std::string plain = hash("y = gelu(sum(x * N, axis=[0]), approximate=tanh)");
  for (const char* lines :
       {"def f(a, by=N, how=tanh, axes=[0]) = gelu(sum(a * by, axes), how)\ny = f(x)",
        "def f(a) = a, a * size(a, 0)\nunused, b = f(x)\ny = gelu(sum(b, 0), approximate=tanh)",
        "def gelu(a) = gelu(a, approximate=tanh)\ny = gelu(sum(x * N, axis=0))",
        "def f(a, b) = choose(b, true=sum(a, 0), false=sum(a, 7))\n"
        "y = gelu(f(x * N, true), approximate=tanh)"}) {
    EXPECT_EQ(hash(lines), plain) << lines;
  }
}

TEST(GraphFile, LimitsWhatDefsExpandTo) {
  const auto tower = [](int height, const std::string& form) {
    std::string text = "input x: f32[2]\ndef f0(a) = a\n";
    for (int i = 1; i < height; ++i)
      text += fmt::format("def f{}(a) = {}\n", i, fmt::format(fmt::runtime(form), i - 1));
    return error_of([&] { parse(text + fmt::format("y = f{}(x)\noutput y", height - 1)); });
  };
  EXPECT_EQ(tower(64, "f{0}(a)"), "");
  EXPECT_THAT(tower(65, "f{0}(a)"), HasSubstr("deeper than the limit of 64"));
  EXPECT_THAT(tower(60, "f{0}(f{0}(a))"), HasSubstr("expand to more than the limit"));
  EXPECT_THAT(tower(60, std::string(150, '-') + "f{0}(a)"), HasSubstr("once defs are expanded"));
}

RC_GTEST_PROP(GraphFile, GivesAGraphOrAPlacedErrorForAnyEdit, ()) {
  for (int round = 0; round < 20; ++round) {
    std::string text(sample);
    const auto anywhere = rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size()));
    text.replace(*anywhere, *rc::gen::inRange<size_t>(0, 4),
                 std::string(sample.substr(*anywhere, *rc::gen::inRange<size_t>(0, 9))));
    const std::string message = error_of([&] { parse(text); });
    RC_ASSERT(message.empty() || (message.starts_with("test.assay:") && message.ends_with('^')));
  }
}

}  // namespace
}  // namespace assay::test
