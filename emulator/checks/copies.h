// An asynchronous copy reads its source and writes its destination at any time from its issue until
// a wait that covers it. These find the accesses that come in between.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

inline constexpr uint32_t bulk_piece_bytes = 16;

/// Against each cp.async that its thread has neither waited for nor handed to an mbarrier.
void check_copies_in_flight(Warp& warp, const DecodedInstruction& step, const Span& span,
                            bool writes);

/// Notes that a copy into these bytes of shared memory completes on an mbarrier.
void expect_completion(ThreadBlock& block, int64_t offset, uint32_t bytes,
                       const CopyCompletion& completion);

/// Against the copies that complete on an mbarrier.
void check_completions(Warp& warp, const DecodedInstruction& step, const Span& span, bool writes);

}  // namespace assay::emulator
