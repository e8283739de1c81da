// What asynchronous work does to the mbarrier on which it completes.
#pragma once

#include "emulator/decode/decoder.h"
#include "emulator/machine/async_access.h"

namespace assay::emulator {

/// cp.async.mbarrier.arrive
void decode_copy_arrival(Decoder& decoder);

MemoryLocation locate_barrier(Warp& warp, const DecodedInstruction& step, int lane, Space space,
                              uint64_t address);

/// The event that a wait at this mbarrier tells of.
inline uint64_t phase_key(const MemoryLocation& barrier) {
  return event_key(ClockEvent::phase, barrier.region->owner->serial, barrier.offset);
}

/// The operation has moved that many bytes. Those who wait learn nothing else of its thread.
void complete_bytes(Warp& warp, const DecodedInstruction& step, const MemoryLocation& barrier,
                    const AsyncOperation& operation, uint32_t bytes);

/// One arrival, once the operation is complete. It also tells all that its thread has done.
void arrive_after(Warp& warp, const DecodedInstruction& step, const MemoryLocation& barrier,
                  const AsyncOperation& operation);

}  // namespace assay::emulator
