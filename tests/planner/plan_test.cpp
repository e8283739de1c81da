#include "backends/cpu/backend.h"
#include "support/text.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

const std::string matrices = "input x: f32[256, 256]\ninput w: f32[256, 256]\ninput b: f32[256]\n";

struct Planned {
  Specification specification;
  Plan plan;

  explicit Planned(const std::string& text, bool may_fall_back = true,
                   const Backend& backend = cpu::make_backend(cpu::target_named("avx512")))
      : specification(parse(text)),
        plan(make_plan(specification.graph,
                       {specification.contract, {&backend, 1}, may_fall_back, {}, {}, Cache()})) {}

  [[nodiscard]] std::string rules() const {
    return join(plan.steps, " ", [](const Step& step) { return step.rule.id; });
  }
};

TEST(Planner, FusesChainsRowsAndEpilogues) {
  const std::map<std::string, std::string> rules = {
      {"tanh(x * b + transpose(w)) / 3", "cpu.elementwise"},
      {"layer_norm(x + w, b, b) * x", "cpu.rows"},
      {"logsumexp(softmax(x * 2), axis=1) + b", "cpu.rows"},
      {"softmax(x, axis=0)", "cpu.columns"},
      {"gelu(matmul(cast(x, to=f16), transpose(w)) + b) + x", "cpu.matmul.packed"},
      {"softmax(matmul(x, w) + b)", "cpu.matmul.packed cpu.rows"},
      {"matmul(exp(x), w)", "cpu.elementwise cpu.matmul.packed"},
      {"softmax(softmax(x, axis=0), axis=1)", "cpu.columns cpu.rows"},
      {"attention(x, w, slice(w, axis=1, step=2))", "cpu.attention.flash"}};
  for (const auto& [expression, expected] : rules)
    EXPECT_EQ(Planned(fmt::format("{}y = {}\noutput y", matrices, expression)).rules(), expected)
        << expression;
}

TEST(Planner, ChoosesTheCheapestRuleThatCoversTheLayout) {
  EXPECT_EQ(Planned(matrices + "y = matmul(b, w)\noutput y").rules(), "cpu.matmul.streaming");
  EXPECT_EQ(Planned(matrices + "y = matmul(w, b)\noutput y").rules(), "cpu.matmul.dots");
  const Planned transposed(matrices + "y = matmul(b, transpose(w))\noutput y");
  const std::vector<Candidate>& candidates = transposed.plan.steps[0].candidates;
  EXPECT_EQ(
      join(candidates, " ", [](const Candidate& each) { return each.rule; }),
      "cpu.matmul.dots cpu.matmul.packed cpu.matmul.packed.wide cpu.matmul.packed.tall "
      "cpu.matmul.packed.deep cpu.matmul.packed.shallow cpu.matmul.packed.small cpu.matmul.turned");
  EXPECT_LT(candidates[0].cost, candidates[1].cost);
}

TEST(Planner, ReusesBuffers) {
  std::string text = matrices + "h0 = x\n";
  for (int i = 0; i < 20; ++i) text += fmt::format("h{} = relu(matmul(h{}, w))\n", i + 1, i);
  const Planned chain(text + "output h20");
  EXPECT_EQ(chain.plan.steps.size(), 20);
  EXPECT_EQ(slot_bytes(chain.plan, {}), (Extents{256 * 256 * 4, 256 * 256 * 4}));
}

TEST(Planner, WritesInPlaceOnlyWhereItIsSafe) {
  const std::map<std::string, size_t> slots = {
      {"y = softmax(x) + x\noutput y into x", 0},
      {"y = matmul(w, w) + x\noutput y into x", 0},
      {"y = matmul(x, w)\noutput y into x", 1},
      {"y = transpose(x) + 1\noutput y into x", 1},
      {"y = x + 1\nz = x * 2\noutput y into x\noutput z", 1},
      {"output x into w\noutput w into x", 1}};
  for (const auto& [statements, count] : slots) {
    EXPECT_GE(Planned(matrices + statements).plan.slot_count, count) << statements;
    EXPECT_EQ(Planned(matrices + statements).plan.slot_count == 0, count == 0) << statements;
    EXPECT_TRUE(passes(check_text(matrices + statements, {.cases = 3}))) << statements;
  }
}

TEST(Planner, ReportsEveryStepThatFallsBack) {
  const std::string text =
      "input k: i32[4, 4] in -1..1\na = nonzero(k)\nb = matmul(k, k)\ny = nonzero(b)\noutput a\n"
      "output y";
  const Planned planned(text);
  EXPECT_EQ(planned.rules(), "cpu.elementwise scalar.oracle cpu.matmul.streaming scalar.oracle");
  ASSERT_EQ(planned.plan.unsupported.size(), 2);
  for (const Unsupported& report : planned.plan.unsupported) {
    EXPECT_EQ(report.op + ' ' + report.backend + ' ' + report.fallback, "nonzero cpu scalar");
    EXPECT_EQ(report.reason, Reason::no_kernel);
  }
  EXPECT_EQ(planned.plan.unsupported[1].line, 4);
  EXPECT_TRUE(passes(check_text(text)));

  const Planned strict(text, false);
  EXPECT_FALSE(strict.plan.complete);
  EXPECT_EQ(strict.plan.unsupported.size(), 2);
  EXPECT_EQ(strict.plan.unsupported[0].fallback, "");
}

TEST(Planner, GoesByDeclarationsAlone) {
  Backend backend = cpu::make_backend(cpu::target_named("avx2"));
  for (Rule& rule : backend.rules) std::erase(rule.declaration.types, Type::f16);
  const Planned planned("input x: f16[8]\ny = exp(x)\noutput y", true, backend);
  EXPECT_EQ(planned.rules(), "scalar.oracle");
  EXPECT_THAT(planned.plan.unsupported.at(0).message, HasSubstr("f16"));
}

TEST(Planner, TakesOnlyRulesThatReproduce) {
  const std::string text = matrices + "contract reproducible\ny = sum(x, axis=0)\noutput y";
  EXPECT_EQ(Planned(text).rules(), "cpu.rows");
  Backend backend = cpu::make_backend(cpu::target_named(""));
  for (Rule& rule : backend.rules) rule.declaration.reproduces.clear();
  const Planned planned(text, true, backend);
  EXPECT_EQ(planned.rules(), "scalar.oracle");
  EXPECT_EQ(planned.plan.unsupported.at(0).reason, Reason::contract);
}

}  // namespace
}  // namespace assay::test
