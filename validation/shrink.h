// Shrinks a failure greedily: one step, fewer calls, then smaller sizes, plainer addresses and
// simpler values. Each attempt runs on a fresh executor, as a replay will.
#pragma once

#include "validation/check.h"

namespace assay {

/// Stops at the first call that does not pass, and then leaves out those after it.
Counterexample run_afresh(const Subject& subject, std::vector<Case> calls);

/// Nothing if the failure does not come again. `history` ends in the call that failed.
std::optional<Counterexample> shrink(const Subject& subject, const std::vector<Case>& history,
                                     const Failure& failure);

}  // namespace assay
