// The library functions at their jumps, poles and peaks; and the bounds of products and sorts.
#include <numbers>

#include "support/random.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

/// A graph of two vectors a and b, as one piece.
class Case {
 public:
  Case(const std::string& expression, const Values& a, const Values& b, const char* type = "f32")
      : specification_(parse(fmt::format("input a: {0}[{1}]\ninput b: {0}[{1}]\ny = {2}\noutput y",
                                         type, a.size(), expression))),
        error_model_(specification_.graph, specification_.contract),
        subgraph_(whole_subgraph(specification_.graph,
                                 given_of(specification_.graph, {{"a", a}, {"b", b}}))),
        shape_(evaluate(specification_.graph[subgraph_.root].shape, {})) {}

  [[nodiscard]] Values result(bool evaluator) const {
    const Tensor tensor = allocate(subgraph_.type, shape_);
    oracle::compute(subgraph_, error_model_, tensor, {.evaluator = evaluator});
    return values_of(tensor);
  }
  [[nodiscard]] bool admits(const Values& got) const {
    return oracle::compare(subgraph_, error_model_, tensor_of(subgraph_.type, shape_, got), {})
               .wrong == 0;
  }

 private:
  Specification specification_;
  oracle::ErrorModel error_model_;
  oracle::Subgraph subgraph_;
  Extents shape_;
};

TEST(Functions, HaveOneMeaningOnBothPathsAtEveryPairOfEdges) {
  Values a;
  Values b;
  const Values edges = {0, 0.5, 1, 1.5, 2, 3, 9, 7.5, 1e-30L, 200, 1e30L, HUGE_VALL, NAN};
  for (size_t i = 0; i < 4 * edges.size() * edges.size(); ++i) {
    a.push_back(edges[i / 4 % edges.size()] * (i % 2 == 0 ? 1 : -1));
    b.push_back(edges[i / 4 / edges.size()] * (i % 4 < 2 ? 1 : -1));
  }
  for (const Primitive primitive : all_primitives()) {
    if (primitive < Primitive::floor || primitive > Primitive::cosh) continue;
    // A third is no point, so the second form takes the paths for enclosures.
    for (const char* operands : operand_count(primitive) == 2 ? std::array{"a, b", "a / 3, b / 3"}
                                                              : std::array{"a", "a / 3 * b"}) {
      const std::string expression = fmt::format("{}({})", name_of(primitive), operands);
      for (const char* type : {"f32", "f64"}) {
        const Case each(expression, a, b, type);
        const Values exact = each.result(false);
        EXPECT_TRUE(same_values(each.result(true), exact)) << expression << ' ' << type;
        EXPECT_TRUE(each.admits(exact)) << expression << ' ' << type;
      }
    }
  }
}

TEST(Functions, AdmitEitherSideOfAJumpThatIsWithinTheBoundAndNothingBetween) {
  const Case floor("floor(a / 3 * b)", {1}, {6});
  EXPECT_EQ(floor.result(true), Values{2});
  EXPECT_TRUE(floor.admits({1}) && floor.admits({2}));
  EXPECT_FALSE(floor.admits({1.5}) || floor.admits({3}));
  EXPECT_FALSE(Case("floor(a * b)", {1}, {2}).admits({1}));
  EXPECT_EQ(Case("round(a / 3 * b)", {1, 1}, {7.5, 10.5}).result(true), (Values{2, 4}));

  const Case rest("remainder(a / 3 * 6, b)", {2}, {2});
  EXPECT_TRUE(rest.admits({0}) && rest.admits({1.9999999L}));
  EXPECT_FALSE(rest.admits({1}) || rest.admits({-1e-3L}));

  const long double pi = std::numbers::pi_v<long double>;
  const Case angle("atan2(a, b)", {0}, {-1});
  EXPECT_TRUE(angle.admits({pi}) && angle.admits({-pi}));
  EXPECT_FALSE(angle.admits({0}) || angle.admits({3.14L}));
}

TEST(Functions, RejectAnAngleThatWasReducedInItsOwnPrecision) {
  const float x = 1e6F;
  const Case sine("sin(a)", {x}, {0});
  EXPECT_TRUE(sine.admits({std::sin(x)}));
  EXPECT_FALSE(sine.admits({std::sin(std::fmod(x, 2 * std::numbers::pi_v<float>))}));
}

TEST(Products, AdmitAnyOrderButNoDroppedFactor) {
  Random random(1);
  Values x(500);
  for (long double& factor : x) factor = static_cast<float>(0.9 + random.unit() / 5);
  const auto product = [](auto first, const auto& last) {
    float result = 1;
    for (; first != last; ++first) result *= static_cast<float>(*first);
    return Values{result};
  };
  const Case each("prod(a)", x, x);
  EXPECT_TRUE(each.admits(product(x.begin(), x.end())) &&
              each.admits(product(x.rbegin(), x.rend())));
  EXPECT_FALSE(each.admits(product(x.begin() + 1, x.end())));
  EXPECT_FALSE(Case("prod(a)", {3, 5, -7}, {0, 0, 0}).admits({-105.00001L}));

  const Values extreme = {1e30L, 1e30L, 1e-30L, 1e-30L};
  const Case risky("prod(a)", extreme, extreme);
  EXPECT_TRUE(risky.admits({HUGE_VALL}) && risky.admits({0}) && risky.admits({NAN}));
  EXPECT_FALSE(risky.admits({-1}));
}

TEST(Sorts, LetOnlyKeysWithinTheirBoundsTradePlaces) {
  const Case stored("argsort(a)", {2, NAN, 1, 2, HUGE_VALL}, {0, 0, 0, 0, 0});
  EXPECT_TRUE(stored.admits({2, 0, 3, 4, 1}));
  EXPECT_FALSE(stored.admits({2, 3, 0, 4, 1}) || stored.admits({2, 0, 3, 1, 4}));

  const Case computed("argsort(a / b)", {1, 2, 9, -1}, {3, 6, 7, 7});
  EXPECT_EQ(computed.result(true), (Values{3, 0, 1, 2}));
  EXPECT_TRUE(computed.admits({3, 1, 0, 2}));
  EXPECT_FALSE(computed.admits({3, 0, 2, 1}));
}

}  // namespace
}  // namespace assay::test
