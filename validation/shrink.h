// Shrinks a failure, on RapidCheck's trees: fewer calls, then smaller sizes, plainer addresses and
// simpler values. Each attempt runs in a fresh process, as a replay will.
#pragma once

#include "validation/executors/user_kernel.h"

namespace assay::search {

/// Calls in one process, of which the last fails.
struct Counterexample {
  std::vector<Call> calls;
  Result result;
};

/// Stops at the first call that does not pass, and then leaves out those after it.
Counterexample run_afresh(const Subject& subject, std::vector<Call> calls);

/// Nothing if the failure does not come again. `history` ends in the call that failed.
std::optional<Counterexample> shrink(const Subject& subject, const std::vector<Call>& history,
                                     const Failure& failure, const FixedDims& fixed);

}  // namespace assay::search
