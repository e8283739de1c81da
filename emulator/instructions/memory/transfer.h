// Moves or reduces a list of pieces as one asynchronous operation, and signals its completion.
#pragma once

#include "emulator/instructions/memory/atomic.h"
#include "emulator/machine/async_access.h"

namespace assay::emulator {

struct TransferPiece {
  MemoryLocation to;
  MemoryLocation from;
  uint32_t bytes = 0;
  uint32_t filled = 0;   ///< Bytes after those, which lie beyond the tensor.
  uint32_t padding = 0;  ///< Bytes after those, which are left undefined.
};

struct BulkTransfer {
  std::vector<TransferPiece> pieces;
  std::optional<AtomicOperation> reduction;
  PtxType type;  ///< For a reduction, or tf32 for elements that are rounded to it.
  bool flushes = false;
  bool fills_with_nan = false;
};

/// Into shared memory, which counts its bytes at the mbarrier.
void transfer_to_barrier(Warp& warp, const DecodedInstruction& step, int lane,
                         const BulkTransfer& transfer, const MemoryLocation& barrier);

/// Into global memory, in the lane's next bulk group.
void transfer_in_group(Warp& warp, const DecodedInstruction& step, int lane,
                       const BulkTransfer& transfer);

void commit_bulk_group(Warp& warp, const DecodedInstruction& step, Mask lanes);
/// The input is how many groups may stay pending. A mode of 1 waits only for their reads.
void wait_for_bulk_groups(Warp& warp, const DecodedInstruction& step, Mask lanes);

}  // namespace assay::emulator
