// Runs steps whose comparisons, shadow values or accumulators are watched.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

void run_observed(Warp& warp, const DecodedInstruction& step, Mask lanes);

inline void run_step(Warp& warp, const DecodedInstruction& step, Mask lanes, bool is_observed) {
  if (is_observed) [[unlikely]]
    return run_observed(warp, step, lanes);
  step.run(warp, step, lanes);
}

}  // namespace assay::emulator
