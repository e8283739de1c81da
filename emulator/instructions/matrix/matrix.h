// mma and wmma. A register holds a tile of 8 rows by 128 bits (256 for f64), four lanes to a
// row, and a fragment lists its tiles column by column. wmma's opaque fragments do the same.
#pragma once

#include "emulator/decode/decoder.h"

namespace assay::emulator {

/// From a modifier such as m16n8k16.
MatrixShape read_shape(Decoder& decoder);

/// How many 32-bit words hold a fragment of that many elements, for each lane.
constexpr int words_for(int rows, int columns, PtxType type) {
  return rows * columns * type.bits / 1024;
}

/// Operand `index` as 32-bit words.
std::vector<Operand> fragment(Decoder& decoder, size_t index, PtxType type, int words,
                              bool is_result);

/// An mma with a .kind, whose factors have 8 bits or fewer, and may have scales.
void decode_narrow_product(Decoder& decoder, MatrixShape shape, std::string_view kind);

/// The tiles of bytes that ldmatrix and stmatrix move, from or to the words of b16 tiles.
enum class ByteTiles : uint8_t { of_4_bits, of_6_bits, loaded_transposed, stored_transposed };
void rearrange_bytes(Decoder& decoder, ByteTiles way, const std::vector<Operand>& out,
                     const std::vector<Operand>& in);

/// wmma.mma
void decode_opaque_product(Decoder& decoder);

}  // namespace assay::emulator
