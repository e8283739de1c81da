// The steps of a check one by one, for tests that change a plan on the way.
// Also checks of random graphs.
#pragma once

#include "tests/common/helpers.h"

namespace assay::test {

Executable planned(const std::string& text, CompileOptions options);
/// Proves the plan's kernels again, after a test has changed them.
void rebuild(Executable& executable);
Record checked(Executable& executable, std::optional<int64_t> cases = {});

/// The graphs of `count` seeds, from `first` on in steps of `step`, on the targets in turn.
/// ASSAY_GRAPHS sets another count.
void expect_random_graphs_to_pass(uint64_t first, uint64_t step, uint64_t count,
                                  const std::string& backend,
                                  const std::vector<std::string>& targets);

}  // namespace assay::test
