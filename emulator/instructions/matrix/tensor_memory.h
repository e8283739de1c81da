// A block's tensor memory, as the tcgen05 instructions reach it.
#pragma once

#include "emulator/decode/decoder.h"
#include "emulator/machine/access.h"

namespace assay::emulator {

/// The lanes that one warp of a warpgroup may load and store.
inline constexpr int partition_lanes = 32;

struct TensorAddress {
  int lane = 0;
  int column = 0;

  static TensorAddress of(uint64_t bits) {
    return {static_cast<int>(bits >> 16 & low_bits(16)), static_cast<int>(bits & low_bits(16))};
  }
};

/// Stops the launch unless the block has allocated those columns. `lane` is the issuing thread's.
MemoryLocation locate_columns(Warp& warp, const DecodedInstruction& step, int lane,
                              ThreadBlock& block, TensorAddress first, int columns);

/// The issuing block, or with a `count` of 2 its pair, the even one first.
std::vector<ThreadBlock*> blocks_of_group(Warp& warp, const DecodedInstruction& step, int lane,
                                          int count);

/// .cta_group
int read_group_size(Decoder& decoder);

/// tcgen05.mma, tcgen05.cp and tcgen05.commit
void decode_tensor_product(Decoder& decoder);
void decode_tensor_copy(Decoder& decoder);
void decode_tensor_commit(Decoder& decoder);

}  // namespace assay::emulator
