#include "tests/common/conformance.h"

#include "planner/passes/passes.h"
#include "support/process.h"
#include "support/text.h"
#include "tests/common/random_graph.h"
#include "validation/recording/recording.h"

namespace assay::test {

Executable planned(const std::string& text, CompileOptions options) {
  Specification specification = parse(text);
  options.dims = fix_dims(specification.graph, {}, {});
  return plan_and_prove(std::move(specification), options, Cache());
}

void rebuild(Executable& executable) {
  const PlanOptions options{.backends = executable.backends, .cache = Cache()};
  Planning planning{executable.graph(), options, std::move(executable.plan)};
  verify(planning);
  generate(planning);
  executable.plan = std::move(planning.plan);
}

Record checked(Executable& executable, std::optional<int64_t> cases) {
  const Cache cache;
  const FixedDims dims = fix_dims(executable.graph(), {}, {});
  Record record = record_plan(executable, cache);
  if (record.verdict != Verdict::pass) return record;
  load_kernels(executable, cache);
  record_outcome(record, executable,
                 check(executable, {.dims = dims, .cases = cases, .threads = 2}), dims);
  return record;
}

void expect_random_graphs_to_pass(uint64_t first, uint64_t step, uint64_t count,
                                  const std::string& backend,
                                  const std::vector<std::string>& targets) {
  count = std::stoul(environment("ASSAY_GRAPHS", std::to_string(count)));
  uint64_t passed = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t seed = first + i * step;
    const std::string text = random_graph(seed, true);
    const api::Options options{
        .backend = backend, .target = targets[i % targets.size()], .seed = seed};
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
                      "divided by zero|integer.* has no|axis is empty|out of range|overlap"));
    } catch (const Bug& bug) {
      ADD_FAILURE() << bug.what();
    }
  }
  EXPECT_GE(passed, count * 3 / 4);
}

}  // namespace assay::test
