// What atomics and reductions do to a value, whichever instruction asks for it.
#pragma once

#include "emulator/decode/decoder.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {

enum class AtomicOperation : uint8_t {
  add,
  increment,
  decrement,
  minimum,
  maximum,
  both,
  either,
  differing,
  exchange,
  compare_and_swap
};

AtomicOperation read_atomic_operation(Decoder& decoder);

uint64_t combine(AtomicOperation operation, PtxType type, uint64_t old, uint64_t given,
                 uint64_t swapped, Space space);

struct ShadowedBits {
  uint64_t bits = 0;
  ShadowCells cells;
};

/// The shadow of `value`, which is the sum of those floats.
ShadowCells sum_of_cells(const Warp& warp, const DecodedInstruction& step, PtxType type,
                         const ShadowedBits& before, const ShadowedBits& given, uint64_t value);

}  // namespace assay::emulator
