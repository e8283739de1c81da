// Whatever the planner fuses and whatever rule it picks, the kernels are proved and match the
// oracle.
#include "support/process.h"
#include "tests/common/helpers.h"
#include "tests/common/random_graph.h"

namespace assay::test {
namespace {

class RandomGraphs : public testing::TestWithParam<int> {};

TEST_P(RandomGraphs, MatchTheOracle) {
  const std::vector<std::string> targets = runnable_targets();
  const uint64_t count = std::stoul(environment("ASSAY_GRAPHS", is_full_run() ? "400" : "15"));
  uint64_t passed = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t seed = i * 4 + static_cast<uint64_t>(GetParam());
    const std::string text = random_graph(seed, true);
    const api::Options options{.target = targets[i % targets.size()], .seed = seed};
    SCOPED_TRACE(fmt::format("--seed {} --target {}\n{}", seed, options.target, text));
    try {
      const Record record = check_text(text, options);
      // Some graphs do deny a check its power, such as a sum that is added to a huge number.
      if (record.verdict == Verdict::inconclusive) continue;
      EXPECT_TRUE(passes(record));
      ++passed;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(),
                  testing::ContainsRegex(
                      "divided by zero|no square root|axis is empty|out of range|overlap"));
    } catch (const Bug& bug) {
      ADD_FAILURE() << bug.what();
    }
  }
  EXPECT_GE(passed, count * 3 / 4);
}

INSTANTIATE_TEST_SUITE_P(Batch, RandomGraphs, testing::Range(0, 4));

}  // namespace
}  // namespace assay::test
