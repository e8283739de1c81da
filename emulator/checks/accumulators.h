// The accumulators of a wgmma hold nothing that may be used until a wait has covered it.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// After a product has written its results, which are then pending.
void hold_accumulators(Warp& warp, const DecodedInstruction& step);

/// Before any step, while a product is pending. A move is no use, since ptxas removes it, and its
/// result is pending too.
void check_accumulators(Warp& warp, const DecodedInstruction& step, Mask lanes);

}  // namespace assay::emulator
