// Generated from the CPU backend's declarations: whatever it says it can do is proved and checked,
// on each target that this machine runs.
#include "backends/cpu/backend.h"
#include "support/text.h"
#include "tests/common/helpers.h"
#include "validation/recording.h"

namespace assay::test {
namespace {

/// Graphs over x[M, N] and the like, for each pattern. `#` stands for the type.
std::vector<std::string> examples_of(Pattern pattern, Type type) {
  const bool numeric = type != Type::boolean;
  const std::string x = "input x: #[2, M, N] @\n";
  switch (pattern) {
    case Pattern::elementwise: return {x + "input w: #[N, M] @\ny = maximum(x, transpose(w))"};
    case Pattern::reduction:
      return {
          x + "y = sum(x, axis=2)\nz = argmax(x, axis=2)\noutput z",
          x + "y = (x == max(x, axis=1, keepdims=true)) + (x == min(x, axis=1, keepdims=true))"};
    case Pattern::scan: return {x + "y = cumsum(x, axis=2)"};
    case Pattern::matmul:
      if (!numeric) return {};
      return {
          "input a: #[2, M, K] @\ninput b: #[K, N] @\ninput c: #[N]\ny = matmul(a, b) + c",
          "input a: #[2, K, M] @\ninput b: #[2, N, K] @\ny = matmul(transpose(a), transpose(b))"};
    case Pattern::attention:
      if (!is_float(type)) return {};
      return {
          "input q: #[2, M, K + 1]\ninput k: #[2, N, K + 1]\ninput v: #[N, K] @\ny = attention(q, "
          "k, v, causal=true)",
          "input q: #[M, 8] @\ninput k: #[N, 8] @\ninput v: #[N, 8]\ny = attention(q, k, v)"};
    case Pattern::gather: return {x + "input k: i64[K]\ny = index_select(x, k, axis=1)"};
    case Pattern::scatter_add:
      if (!numeric) return {};
      return {x + "input k: i32[K]\ninput s: #[2, K, N] @\ny = index_add(x, k, s, axis=1)"};
    case Pattern::concat: return {x + "input w: #[2, M, K] @\ny = concat(x, w, axis=2)"};
  }
  return {};
}

std::string filled(const std::string& example, Type type) {
  std::string text;
  for (const char letter : example) {
    text += letter == '#'    ? std::string(name_of(type))
            : letter != '@'  ? std::string(1, letter)
            : is_float(type) ? "with inf, -inf, nan"
                             : "";
  }
  return text;
}

/// Checks a graph with only this rule in the backend. Nothing if the rule does not cover it.
std::optional<Record> check_rule(const std::string& text, const cpu::Target& target,
                                 const Rule& rule) {
  const Cache cache;
  Specification specification = parse(text);
  const FixedDims dims = fix_dims(specification.graph, {}, {});
  Executable executable = plan_and_prove(
      std::move(specification),
      {.target = target.name, .dims = dims, .only_rule = rule.declaration.id}, cache);
  if (!executable.plan.unsupported.empty()) return std::nullopt;
  Record record = record_plan(executable, cache);
  if (record.verdict != Verdict::pass) return record;
  load_kernels(executable, cache);
  record_outcome(record, executable, check(executable, {.dims = dims, .threads = 2}), dims);
  return record;
}

std::vector<std::string> rule_ids() {
  std::vector<std::string> ids;
  for (const Rule& rule : cpu::make_backend(cpu::target_named("")).rules)
    ids.push_back(rule.declaration.id);
  return ids;
}

class Rules : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(Rules, DoWhatTheyDeclare) {
  const cpu::Target& target = cpu::target_named(std::get<0>(GetParam()));
  const std::vector<Rule> rules = cpu::make_backend(target).rules;
  const Rule& rule = *std::find_if(rules.begin(), rules.end(), [](const Rule& each) {
    return each.declaration.id == std::get<1>(GetParam());
  });
  int checked = 0;
  for (const Pattern pattern : rule.declaration.patterns) {
    for (const Type type : rule.declaration.types) {
      const bool large = type == Type::f32 || is_full_run();
      const std::string dims = large ? "dim M = 0..140\ndim N = 0..200\ndim K = 0..70\n"
                                     : "dim M = 1..9\ndim N = 1..35\ndim K = 1..18\n";
      for (const std::string& example : examples_of(pattern, type)) {
        const std::string text = dims + filled(example, type) + "\noutput y";
        const auto record = check_rule(text, target, rule);
        EXPECT_TRUE(record || rule.declaration.layouts != Layouts::any) << text;
        EXPECT_TRUE(record ? passes(*record) : testing::AssertionSuccess()) << text;
        checked += record ? 1 : 0;
      }
    }
  }
  EXPECT_GT(checked, 0);
}

INSTANTIATE_TEST_SUITE_P(On, Rules,
                         testing::Combine(testing::ValuesIn(runnable_targets()),
                                          testing::ValuesIn(rule_ids())),
                         [](const auto& each) {
                           std::string name =
                               std::get<0>(each.param) + '_' + std::get<1>(each.param);
                           std::replace(name.begin(), name.end(), '.', '_');
                           return name;
                         });

class Targets : public testing::TestWithParam<std::string> {};

TEST_P(Targets, HaveEveryPrimitiveThatTheyDeclare) {
  const Capabilities declared = cpu::make_backend(cpu::target_named(GetParam())).capabilities;
  for (const Type type : all_types) {
    std::string text = filled(
        "input a: #[4, 37] @\ninput b: #[4, 37] @\ninput p: bool[37]\ninput f: f32[]\n", type);
    for (const auto& [primitive, types] : declared.primitives) {
      if (!contains(types, type)) continue;
      const bool binary = contains(std::vector<std::string>{"add", "sub", "mul", "div", "maximum",
                                                            "minimum", "eq", "ne", "lt", "le"},
                                   primitive);
      const std::string call = primitive == "promote"
                                   ? "a * f"
                                   : primitive + (primitive == "where" ? "(p, a, b)"
                                                  : binary             ? "(a, b)"
                                                                       : "(a)");
      text += fmt::format("y_{0} = {1}\noutput y_{0}\n", primitive, call);
    }
    EXPECT_TRUE(passes(check_text(text, {.target = GetParam(), .fallback = false}))) << text;
  }
}

TEST_P(Targets, CastBetweenAllTypes) {
  for (const Type from : all_types) {
    std::string text = filled(
        is_float(from) ? "input x: #[8, 37] in -1e20..1e20 @\n" : "input x: #[8, 37]\n", from);
    // One mention of f64 makes the whole graph compute in it, so that cast has a graph of its own.
    EXPECT_TRUE(
        passes(check_text(text + "output x: f64", {.target = GetParam(), .fallback = false})))
        << text;
    for (const Type to : all_types) {
      if (to != Type::f64)
        text += fmt::format("to_{0} = cast(x, to={0})\noutput to_{0}\n", name_of(to));
    }
    EXPECT_TRUE(passes(check_text(text, {.target = GetParam(), .fallback = false}))) << text;
  }
}

TEST_P(Targets, MultiplyAcrossSeveralBlocksOfEveryAxis) {
  for (const char* operands :
       {"input a: f32[530, 2100]\ninput b: f32[2100, 270]\ny = matmul(a, b)",
        "input a: f16[1100, 200]\ninput b: f16[300, 1100]\ny = matmul(transpose(a), transpose(b))",
        "input a: f32[3, 1030]\ninput b: f32[1030, 4200]\ny = relu(matmul(a, b))"}) {
    EXPECT_TRUE(passes(check_text(std::string(operands) + "\noutput y: f32",
                                  {.target = GetParam(), .fallback = false, .cases = 3})));
  }
}

INSTANTIATE_TEST_SUITE_P(On, Targets, testing::ValuesIn(runnable_targets()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace assay::test
