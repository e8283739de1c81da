// Finds a systematic error that the worst case of a long sum's rounding would hide.
// docs/reference/contracts.md gives the rule.
#pragma once

#include "validation/judge.h"

namespace assay {

/// Whether the test could reject anything that the contract's bound admits.
bool may_hide_a_bias(const Graph& graph, const Contract& contract, const DimValues& dims);

/// The inputs must be drawn independently, at their type's full precision.
std::optional<Failure> find_bias(const Observation& observed, const Judge& judge,
                                 StepOutcome& tally);

}  // namespace assay
