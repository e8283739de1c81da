#include "runtime/inputs/inputs.h"
#include "runtime/session.h"
#include "support/text.h"
#include "tests/common/conformance.h"
#include "validation/cases/case.h"

namespace assay::test {
namespace {

const std::string inputs = R"(dim N = 0..7
input x: f32[N, 3, 6, 6]
input w: f32[16, 3, 1, 1]
input d: f32[16, 1, 3, 3]
input p: f32[8, 16, 1, 1]
)";
const std::string layers =
    inputs + "h = relu(conv2d(x, w))\ng = conv2d(h, d, padding=1, groups=16) + h\n";
const std::string block = layers + "y = conv2d(g, p)\noutput y";

/// The two activations of an item take 4,608 bytes, so a slice has two items.
Executable with_a_small_cache(const std::string& text, int64_t bytes = 10'000) {
  return planned(text, {.backend = "cpu",
                        .change_backend = [=](Backend& backend) { backend.cache_bytes = bytes; }});
}

std::string groups_of(const Executable& executable) {
  return join(executable.plan.groups, ", ", [](const DepthFirstGroup& group) {
    return fmt::format("{} to {}", group.first, group.end - 1);
  });
}

TEST(DepthFirst, ARunInSlicesGivesTheSameBitsInASlicesMemory) {
  Executable executable = with_a_small_cache(block);
  ASSERT_EQ(groups_of(executable), "0 to 2");
  ASSERT_TRUE(passes(checked(executable, 6)));
  const Graph& graph = executable.graph();
  Session session(executable, {1}, 2);
  for (const int64_t batch : {5, 0, 2, 7}) {
    const DimValues dims = {batch};
    session.resize(dims);
    const std::vector<Tensor> given = laid_inputs(graph, {dims});
    const std::vector<Tensor> whole = allocate_outputs(graph, dims);
    session.run(session.bind(given, whole), [](size_t) {});
    const std::vector<Tensor> sliced = allocate_outputs(graph, dims);
    const std::vector<Tensor> values = session.bind(given, sliced);
    const Tensor& local = values[executable.plan.steps[1].writes];
    constexpr uint64_t untouched = 0x7fc12345;
    if (batch > 2) local.set_bits(local.count() - 1, untouched);
    session.run(values);
    EXPECT_TRUE(same_bits(sliced[0], whole[0])) << batch;
    EXPECT_TRUE(batch <= 2 || local.bits(local.count() - 1) == untouched) << batch;
  }
}

TEST(DepthFirst, WhatEntersOrLeavesAGroupSharesNoSlotWithinIt) {
  Executable executable = with_a_small_cache(inputs + R"(
a = cumsum(x, axis=0)
b = conv2d(conv2d(conv2d(a, w), d, padding=1, groups=16), p)
y = cumsum(b, axis=0)
output y)");
  ASSERT_EQ(groups_of(executable), "1 to 3");
  std::set<size_t> slots;
  for (const Step& step : std::span(executable.plan.steps).first(4))
    slots.insert(executable.plan.values[step.writes].position);
  EXPECT_EQ(slots.size(), 4);
  EXPECT_TRUE(passes(checked(executable, 6)));
}

TEST(DepthFirst, AGroupEndsBeforeAStepThatReadsAnotherItem) {
  for (const char* mixed : {"slice(g, axis=0, step=-1)", "sum(g, axis=0, keepdims=true)"}) {
    const std::string text =
        fmt::format("{}y = conv2d(g, p) + slice({}, axis=1, stop=8)\noutput y", layers, mixed);
    EXPECT_EQ(groups_of(with_a_small_cache(text)), "0 to 1") << mixed;
  }
}

TEST(DepthFirst, NothingIsGroupedIfTheBatchFitsOrTheWeightsDoNot) {
  EXPECT_EQ(groups_of(with_a_small_cache(block, 1 << 20)), "");
  EXPECT_EQ(groups_of(with_a_small_cache(block, 600)), "");
}

TEST(DepthFirst, TheCheckRejectsAWrongGroup) {
  Executable executable = with_a_small_cache(block);
  // Its slices then leave out every item.
  executable.plan.groups.at(0).batch = 0;
  const Record record = checked(executable, 6);
  ASSERT_EQ(record.verdict, Verdict::fail);
  EXPECT_THAT(record.findings.at(0).message, HasSubstr("when the batch was taken in slices"));
}

}  // namespace
}  // namespace assay::test
