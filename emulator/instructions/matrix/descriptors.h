// The factors that wgmma and tcgen05 read from memory, by way of a matrix descriptor.
#pragma once

#include "emulator/instructions/matrix/product.h"
#include "emulator/machine/async_access.h"
#include "emulator/tensor_map.h"

namespace assay::emulator {

inline constexpr int matrix_piece_bytes = 16;

struct SharedMatrix {
  MemoryRegion* region = nullptr;
  uint32_t start = 0;
  uint32_t leading = 0;  ///< The ISA's leading dimension byte offset.
  uint32_t stride = 0;   ///< And its stride dimension byte offset.
  SwizzleMode swizzle;
  bool is_transposed = false;  ///< Its pieces run along M or N.

  /// The fields that both kinds of descriptor have.
  SharedMatrix(MemoryRegion& shared, uint64_t descriptor, SwizzleMode pattern, bool transposed);

  /// The offset of a piece, by its line (a row, or a depth if it is transposed) and its place
  /// there.
  [[nodiscard]] uint32_t piece(uint32_t line, uint32_t place) const;
};

/// How elements fill 16 bytes.
struct Packing {
  PtxType type;
  int count = 0;
  int pitch = type.bits;  ///< In bits, from one to the next.
  int shift = 0;
};

/// Reads for one operation, and tells the checks of it.
class FactorReader {
 public:
  FactorReader(Warp& warp, const DecodedInstruction& step, int lane, AsyncAccess& access)
      : warp_(warp), step_(step), lane_(lane), access_(access) {}

  /// Stops the launch if the piece is not in the block's shared memory.
  MemoryLocation piece_of(const SharedMatrix& matrix, uint32_t line, uint32_t place);

  /// Rows of 32 bytes, from `first_row` of the matrix, into the factor from its row `at`.
  void read(const SharedMatrix& matrix, const Packing& packing, int first_row, int rows,
            ProductFactor& factor, int at = 0);

  /// The first `count` elements of a piece, into the factor from `index` on, `spacing` apart.
  void unpack(const MemoryLocation& piece, const Packing& packing, int count, ProductFactor& factor,
              int index, int spacing) const;

 private:
  Warp& warp_;
  const DecodedInstruction& step_;
  int lane_;
  AsyncAccess& access_;
};

}  // namespace assay::emulator
