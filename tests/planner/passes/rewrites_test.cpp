// Rewrites are applied only in their domains and with their permission, and the result still
// passes.
#include "planner/passes/rewrites.h"

#include "planner/fusion/fusion.h"
#include "tests/common/conformance.h"

namespace assay::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> applied(const std::string& type, const std::string& expression) {
  const std::string text = fmt::format(
      "input a: {0}[19]\ninput b: {0}[19]\ninput c: {0}[19]\ny = {1}\noutput y", type, expression);
  const Record record = check_text(text, {.fallback = false});
  EXPECT_TRUE(passes(record)) << text;
  return record.steps.at(0).rewrites;
}

TEST(Rewrites, ApplyOnlyInTheirDomains) {
  EXPECT_THAT(applied("i16", "a * b + a * c + 0"), ElementsAre("common_factor", "add_zero"));
  EXPECT_THAT(applied("f32", "a * b + a * c + 0"), ElementsAre("multiply_add"));
  EXPECT_THAT(applied("f64", "-(-(a * 1))"), ElementsAre("times_one", "negate_twice"));
  EXPECT_THAT(applied("f32", "softmax(a)"), ElementsAre("reciprocal"));
  EXPECT_THAT(applied("f32", "a / b"), IsEmpty());
}

TEST(Rewrites, ThatChangeRoundingNeedTheBoundedContract) {
  Executable executable =
      planned("input a: f32[4]\ninput b: f32[4]\ny = a * b + (a - 0)\noutput y", {"scalar"});
  for (const bool reproducible : {false, true}) {
    const Graph& graph = executable.graph();
    Region region = Fuser(graph, {}, std::vector<bool>(graph.nodes.size()))
                        .computing(graph.outputs[0].node, Type::f32, {1});
    apply_rewrites(region, {reproducible}, all_rewrites());
    EXPECT_EQ(region.rewrites.size(), reproducible ? 1 : 2);
    EXPECT_EQ(region.terms.back().operands.size(), reproducible ? 2 : 3);
  }
}

}  // namespace
}  // namespace assay::test
