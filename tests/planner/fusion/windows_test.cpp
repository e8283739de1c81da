// Regular gathers are read in place. The scalar backend, which does them one by one, is the judge.
#include "support/random.h"
#include "support/text.h"
#include "tests/common/conformance.h"

namespace assay::test {
namespace {

std::string rules_of(const Executable& executable) {
  return join(executable.plan.steps, " ", [](const Step& step) { return step.rule.id; });
}

const std::string operands = "input x: f32[2, 4, 9, 23]\ninput w: f32[18, 4, 3, 2]\n";

void expect_as_on_scalar(const std::string& expression) {
  NamedValues inputs = {{"x", Values(size_t{2} * 4 * 9 * 23)},
                        {"w", Values(size_t{18} * 4 * 3 * 2)}};
  Random random(0);
  for (auto& [name, values] : inputs)
    std::ranges::generate(values, [&] { return random.below(41) - 20; });
  const std::string text = fmt::format("{}y = {}\noutput y", operands, expression);
  EXPECT_TRUE(same_values(compute(text, inputs, "cpu"), compute(text, inputs))) << expression;
}

TEST(Windows, NeedNoGather) {
  for (const char* expression :
       {"conv2d(x, w)", "conv2d(x, w, stride=2, padding=1)",
        "conv2d(x, w, stride=[1, 3], dilation=2)",
        "conv2d(x, slice(w, axis=1, stop=2), groups=2, padding=same)", "conv2d(transpose(x), w)",
        "max_pool2d(x, 3, stride=2, padding=1)", "avg_pool2d(x, 2)", "max_pool2d(x, [9, 23])",
        "take(x, 20 - 3 * arange(7), axis=3) * 2",
        "index_select(x, flatten(unsqueeze(arange(3), 1) * 7 + arange(5)), axis=3) + 1"}) {
    const Executable executable =
        planned(fmt::format("{}y = {}\noutput y", operands, expression), {"cpu"});
    EXPECT_THAT(rules_of(executable), testing::Not(HasSubstr("gather"))) << expression;
    expect_as_on_scalar(expression);
  }
}

TEST(Windows, AreRightByEveryRuleThatCoversThem) {
  // With more channels, a convolution has a rule of its own.
  const std::map<std::string, std::string> expressions = {
      {"cpu.matmul.packed", "conv2d(x, slice(w, axis=0, stop=3), stride=2)"},
      {"cpu.matmul.turned", "conv2d(x, slice(w, axis=0, stop=3), stride=2)"},
      {"cpu.matmul.dots", "conv2d(x, slice(w, axis=0, stop=3), stride=2)"},
      {"cpu.rows", "max_pool2d(x, 3, stride=2)"},
      {"cpu.columns", "max_pool2d(x, 3, stride=2)"}};
  for (const auto& [rule, expression] : expressions) {
    Executable executable = planned(fmt::format("{}y = {}\noutput y", operands, expression),
                                    {.backend = "cpu", .preferences = {.forced = {rule}}});
    EXPECT_TRUE(passes(checked(executable))) << rule;
  }
}

TEST(Windows, LeaveOtherGathersAsTheyAre) {
  for (const char* expression : {"take(x, arange(5) * arange(5), axis=3) * 2",
                                 "slice(index_select(x, flatten(unsqueeze(arange(3), 1) * 7 + "
                                 "arange(5)), axis=3), axis=3, start=2) * 2"}) {
    const Executable executable =
        planned(fmt::format("{}y = {}\noutput y", operands, expression), {"cpu"});
    EXPECT_THAT(rules_of(executable), HasSubstr("gather")) << expression;
    expect_as_on_scalar(expression);
  }
}

TEST(Windows, ThatLeaveTheirTensorAreStillAnError) {
  for (const char* index : {"arange(4) * 2", "2 - arange(4)"}) {
    const std::string text = fmt::format("input x: f32[6]\ny = take(x, {}) * 2\noutput y", index);
    EXPECT_THAT(error_of([&] {
                  compute(text, {{"x", Values(6, 1)}}, "cpu");
                }),
                HasSubstr("out of range"));
  }
}

TEST(Windows, DoNotPassOverWhatTheStepLoads) {
  for (const char* text : {"input x: f32[20]\ni = arange(8) * 2\ny = take(x, i) * cast(i, to=f32)",
                           "input x: f32[4, 23]\ng = index_select(x, flatten(unsqueeze(arange(3), "
                           "1) * 7 + arange(5)), axis=1)\n"
                           "b = slice(slice(g, axis=1, start=1, stop=2), axis=0, stop=2)\nc = "
                           "slice(g, axis=0, start=2)\ny = b + c"})
    EXPECT_TRUE(passes(check_text(std::string(text) + "\noutput y", {.backend = "cpu"}))) << text;
}

TEST(Windows, AWrongDigitIsCaught) {
  Executable executable =
      planned(operands + "y = conv2d(x, slice(w, axis=0, stop=3))\noutput y", {"cpu"});
  ASSERT_EQ(executable.plan.steps.size(), 1U);
  Step& step = executable.plan.steps[0];
  const auto view = std::ranges::find_if(step.region.views,
                                         [](const View& each) { return !each.digits.empty(); });
  ASSERT_NE(view, step.region.views.end());
  Shape& strides = step.lowered.value().kernel.buffers[view - step.region.views.begin()].strides;
  *std::ranges::find(strides, Size(23)) = 22;
  rebuild(executable);
  EXPECT_EQ(checked(executable).verdict, Verdict::fail);
}

}  // namespace
}  // namespace assay::test
