// A cp.async reads its source and writes its destination at any time from its issue until
// a wait that covers it. These find the accesses that come in between.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// Against each cp.async that its thread has neither waited for nor handed to an mbarrier.
void check_copies_in_flight(Warp& warp, const DecodedInstruction& step, const Span& span,
                            bool writes);

}  // namespace assay::emulator
