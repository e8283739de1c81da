// What makes a check cheap may not make it blind.
#include <set>

#include "support/random.h"
#include "support/text.h"
#include "tests/common/conformance.h"
#include "validation/cases/equivalent_steps.h"

namespace assay::test {
namespace {

/// Steps through errors from far inside the bound to far outside it, in a box after the first.
TEST(QuickTest, OfAProductAdmitsWhatTheFullOneDoes) {
  const Specification specification =
      parse("input a: f32[130, 300]\ninput b: f32[300, 130]\ny = matmul(a, b)\noutput y");
  const oracle::ErrorModel error_model(specification.graph, specification.contract);
  Random random(1);
  const auto drawn = [&](const Extents& shape) {
    Values values(element_count(shape));
    std::ranges::generate(values, [&] { return random.unit() * 4 - 2; });
    return tensor_of(Type::f32, shape, values);
  };
  const oracle::Subgraph subgraph =
      whole_subgraph(specification.graph, {{0, drawn({130, 300})}, {1, drawn({300, 130})}});
  const Tensor y = allocate(Type::f32, {130, 130});
  oracle::compute(subgraph, error_model, y, {});
  const int64_t at = y.count() - 1;
  const auto right = y.read<float>(at);
  std::set<int64_t> counts;
  const auto expect_agreement = [&](float value) {
    y.write(at, value);
    const oracle::Comparison quick = oracle::compare(subgraph, error_model, y, {});
    const oracle::Comparison full = oracle::compare_some(subgraph, error_model, y, {{at, 1}}, 1e9);
    EXPECT_EQ(quick.compared, y.count());
    EXPECT_EQ(quick.wrong, full.wrong) << value;
    if (!std::isfinite(value)) return;
    EXPECT_NEAR(quick.bound_used, full.bound_used * 1.005, full.bound_used * 0.0051);
    counts.insert(quick.wrong);
  };
  for (int step = 0; step < 60; ++step)
    expect_agreement(right +
                     static_cast<float>((step % 2 == 0 ? 3e-3 : -3e-3) * std::pow(1.02, step)));
  for (const float special : {NAN, INFINITY, -INFINITY}) expect_agreement(special);
  EXPECT_EQ(counts, (std::set<int64_t>{0, 1}));
}

TEST(FixedGathers, AreDoneBeforehandOnlyIfNoIndexIsInDoubt) {
  const auto wrong_and_unbounded = [](const std::string& start, const Values& result) {
    const Specification specification =
        parse("input x: f32[6]\ny = -take(x, arange(2) + " + start + ")\noutput y");
    const oracle::ErrorModel error_model(specification.graph, specification.contract);
    const oracle::Comparison found = oracle::compare(
        whole_subgraph(specification.graph, {{0, tensor_of(Type::f32, {6}, {0, 1, 2, 3, 4, 5})}}),
        error_model, tensor_of(Type::f32, {2}, result), {});
    return Extents{found.wrong, found.unbounded};
  };
  EXPECT_EQ(wrong_and_unbounded("3", {-3, -4}), (Extents{0, 0}));
  EXPECT_EQ(wrong_and_unbounded("3", {-2, -3}), (Extents{2, 0}));
  EXPECT_EQ(wrong_and_unbounded("cast(0.1 * 30, to=i64)", {-2, -3}), (Extents{2, 0}));
  EXPECT_EQ(wrong_and_unbounded("cast(sum(broadcast(0.1, shape=[30])), to=i64)", {-3, -4}),
            (Extents{0, 2}));
}

std::string layers(const std::vector<std::string>& activations, int64_t side) {
  std::string text = fmt::format("input x0: f32[{0}, {0}]\n", side);
  for (size_t i = 0; i < activations.size(); ++i) {
    text += fmt::format("input w{0}: f32[{2}, {2}]\nx{1} = {3}(matmul(x{0}, w{0}))\n", i, i + 1,
                        side, activations[i]);
  }
  return text + fmt::format("output x{}", activations.size());
}

TEST(EquivalentSteps, AreStepsOfOneKernelOnOnePieceOfGraph) {
  Executable executable = planned(layers({"relu", "abs", "relu", "abs", "relu"}, 8), {"cpu"});
  EXPECT_EQ(first_equivalent_steps(executable), (std::vector<size_t>{0, 1, 0, 1, 0}));
  executable.plan.steps[1].generated = executable.plan.steps[0].generated;
  EXPECT_EQ(first_equivalent_steps(executable), (std::vector<size_t>{0, 1, 0, 3, 0}));
}

TEST(EquivalentSteps, ShareTheLongCasesOfAnAdmissionAndAreEachStillJudged) {
  const Executable executable = planned(layers(std::vector<std::string>(12, "abs"), 800), {"cpu"});
  Executable loaded = executable;
  load_kernels(loaded, Cache());
  Session session(loaded, {}, 2);
  const auto outcome_with = [&](size_t broken) {
    return check(loaded,
                 {.cases = 3,
                  .threads = 2,
                  .beyond_ranges = true,
                  .samples = true,
                  .measures_end_to_end = false,
                  .substitute = [&](size_t step, const Leaves& leaves, const Tensor& result) {
                    session.run_alone(step, leaves, result);
                    if (step == broken) result.write(0, -1.0F);
                  }});
  };
  const Outcome right = outcome_with(12);
  EXPECT_EQ(right.verdict, Verdict::pass);
  EXPECT_EQ(right.steps[0].cases, 3);
  EXPECT_EQ(right.steps[5].cases, 1);
  EXPECT_EQ(outcome_with(5).findings.at(0).step, 5U);
}

}  // namespace
}  // namespace assay::test
