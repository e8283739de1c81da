// The word in which a tcgen05.mma is given its shape and its types.
#pragma once

#include "emulator/instructions/matrix/descriptors.h"

namespace assay::emulator {

enum class ProductKind : uint8_t { f16, tf32, f8f6f4, i8, mxf8f6f4, mxf4, mxf4nvf4 };

constexpr bool has_scales(ProductKind kind) { return kind >= ProductKind::mxf8f6f4; }

struct InstructionDescriptor {
  struct Side {
    Packing packing;  ///< In shared memory.
    bool is_transposed = false;
    int first_scale_byte = 0;
  };

  int m = 0;
  int n = 0;
  int k = 0;
  PtxType sums;
  Side a;
  Side b;
  bool negates = false;
  bool saturates = false;
  Kind scales = Kind::ue8m0;
};

/// Stops the launch at one that the ISA does not allow, for a group of that many blocks.
InstructionDescriptor read_instruction_descriptor(Warp& warp, const DecodedInstruction& step,
                                                  int lane, uint32_t word, ProductKind kind,
                                                  int blocks);

}  // namespace assay::emulator
