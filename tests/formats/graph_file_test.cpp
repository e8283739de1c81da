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
y = softmax(x / sqrt(K), axis=-1)
output y: f16 into x
output k align 4
contract reproducible
allow tf32, narrow
)";

TEST(GraphFile, ReadsEveryClause) {
  const auto [graph, contract] = parse(std::string(sample));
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
      {"y = " + std::string(5000, '('), "nested deeper than the limit"},
      {"y = " + std::string(5000, '-') + "x", "nested deeper than the limit"},
      {"y = sum(x, axis=" + std::string(5000, '['), "nested deeper than the limit"}};
  for (const auto& each : causes) {
    EXPECT_THAT(error_of([&] { parse("dim N = 4..8\ninput x: f32[N, 3]\n" + each.first); }),
                HasSubstr(each.second));
  }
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
