// A block's memory exists only while the block runs. These find what may reach it before it starts
// or after it exits, and tensor memory that it leaves allocated.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

void note_outside_visit(Warp& warp, const Span& span, Epoch epoch);

/// Of an access to a block's shared or tensor memory. The block's own asynchronous work may outlast
/// its threads: CUTLASS leaves tensor copies so.
inline void note_visit(Warp& warp, const Span& span, Epoch epoch) {
  if (span.region->owner != warp.block) note_outside_visit(warp, span, epoch);
}

/// When the last of its threads has exited.
void check_exit(ThreadBlock& block);

}  // namespace assay::emulator
