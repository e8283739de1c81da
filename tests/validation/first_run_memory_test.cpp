// The first-run check holds neither the model's weights nor all of its own.
#include <cmath>
#include <random>

#include "tests/common/helpers.h"
#include "validation/cases/late_inputs.h"

namespace assay::test {
namespace {

const std::string layer =
    "input x: f32[2, 700]\ninput w: f32[700, 400]\ny = matmul(x, w)\noutput y";

TEST(LateInputs, AreDrawnAsTheOthersAreAndWatched) {
  const Graph graph = parse(layer).graph;
  const Case call;
  const Ports ports = ports_of(graph, call.dims);
  LateInputs late(graph, ports, call, true);
  ASSERT_EQ(late.positions(), std::set<size_t>{1});
  EXPECT_TRUE(same_bits(late.draw(1), laid_inputs(graph, call)[1]));
  EXPECT_EQ(late.release(), std::nullopt);
  for (const int64_t offset : {5, -1}) {
    late.draw(1).write(offset, 0.123F);
    EXPECT_EQ(late.release(), "w");
  }
}

TEST(RotatedLines, AllDiffer) {
  const Tensor w = laid_inputs(parse(layer).graph, {.rotates_lines = true})[1];
  std::set<std::vector<float>> columns;
  for (int64_t column = 0; column < 400; ++column) {
    std::vector<float> values(700);
    for (int64_t k = 0; k < 700; ++k) values[k] = w.read<float>(k * 400 + column);
    EXPECT_TRUE(std::ranges::none_of(values, [](float value) { return std::isnan(value); }));
    columns.insert(values);
  }
  EXPECT_EQ(columns.size(), 400);
}

TEST(FirstRun, RefusesWeightsThatChangedWhileItChecked) {
  const Graph graph = parse(layer).graph;
  const auto drawn = [&](uint64_t seed) {
    return GivenInputs{{1, dense_copy(laid_inputs(graph, {.seed = seed})[1])}};
  };
  // A seed of its own, so that the cache has no pass.
  const api::Options options{.backend = "cpu", .seed = std::random_device()(), .cases = 1};
  Job job(parse(layer), options, drawn(1), false,
          {.in_files = {1}, .read_again = [&] { return drawn(2); }});
  EXPECT_THAT([&] { job.validate_first_run(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("changed during the check")));
}

}  // namespace
}  // namespace assay::test
