#include "emulator/instructions/matrix/descriptors.h"

#include "emulator/checks/findings.h"

namespace assay::emulator {
namespace {

uint32_t bytes_in_field(uint64_t descriptor, int shift) {
  return (descriptor >> shift & low_bits(14)) << 4;
}

template <class Element, class Convert>
void convert_piece(const std::byte* data, float* out, int spacing, const Convert& convert) {
  std::array<Element, matrix_piece_bytes / sizeof(Element)> elements;
  std::array<float, elements.size()> values;
  std::memcpy(elements.data(), data, sizeof elements);
#pragma omp simd
  for (size_t at = 0; at < elements.size(); ++at) values[at] = convert(elements[at]);
  for (size_t at = 0; at < elements.size(); ++at) out[at * spacing] = values[at];
}

}  // namespace

SharedMatrix::SharedMatrix(MemoryRegion& shared, uint64_t descriptor, SwizzleMode pattern,
                           bool transposed)
    : region(&shared),
      start(bytes_in_field(descriptor, 0)),
      leading(bytes_in_field(descriptor, 16)),
      stride(bytes_in_field(descriptor, 32)),
      swizzle{pattern.span, pattern.atom, static_cast<uint32_t>(descriptor >> 49 & 7)},
      is_transposed(transposed) {}

uint32_t SharedMatrix::piece(uint32_t line, uint32_t place) const {
  // A pattern has as many lines as 128 bytes have atoms, and its lines are as long as its span.
  const uint32_t lines = 128 / swizzle.atom;
  const uint32_t places = swizzle.span / matrix_piece_bytes;
  const bool swaps_strides = is_transposed && places == 1;
  return swizzle(start + line % lines * swizzle.span + place % places * matrix_piece_bytes +
                 line / lines * (swaps_strides ? leading : stride) +
                 place / places * (swaps_strides ? stride : leading));
}

MemoryLocation FactorReader::piece_of(const SharedMatrix& matrix, uint32_t line, uint32_t place) {
  const MemoryLocation piece{matrix.region, matrix.piece(line, place)};
  if (piece.offset + matrix_piece_bytes > static_cast<int64_t>(matrix.region->size)) {
    stop(warp_, lane_, step_, FaultKind::out_of_bounds, Ending::illegal_address,
         fmt::format("out of bounds in shared memory: {} has a matrix descriptor that reaches "
                     "offset {} of the block's {} bytes",
                     thread_text(*warp_.run, actor(warp_, lane_, step_)), piece.offset,
                     matrix.region->size));
  }
  access_.read(piece, matrix_piece_bytes);
  return piece;
}

void FactorReader::read(const SharedMatrix& matrix, const Packing& packing, int first_row, int rows,
                        ProductFactor& factor, int at) {
  const int count = packing.count;
  const int depth = factor.depth;
  for (int row = 0; row < rows; row += matrix.is_transposed ? count : 1) {
    for (int term = 0; term < depth; term += matrix.is_transposed ? 1 : count) {
      const int index = (at + row) * depth + term;
      if (matrix.is_transposed) {
        unpack(piece_of(matrix, term, (first_row + row) / count), packing,
               std::min(count, rows - row), factor, index, depth);
      } else {
        unpack(piece_of(matrix, first_row + row, term / count), packing, count, factor, index, 1);
      }
    }
  }
}

void FactorReader::unpack(const MemoryLocation& piece, const Packing& packing, int count,
                          ProductFactor& factor, int index, int spacing) const {
  const PtxType type = packing.type;
  const bool is_plain = factor.shadows.empty() &&
                        piece.region->is_defined(piece.offset, packing.count * packing.pitch / 8);
  float* const out = &factor.values[index];
  if (is_plain && count == packing.count && type.kind == Kind::f16)
    return convert_piece<uint16_t>(piece.data(), out, spacing, half_value);
  if (is_plain && count == packing.count && type.kind == Kind::bf16) {
    return convert_piece<uint16_t>(piece.data(), out, spacing,
                                   [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  }
  std::array<std::byte, matrix_piece_bytes + sizeof(uint64_t)> bytes{};
  std::memcpy(bytes.data(), piece.data(), matrix_piece_bytes);
  const std::array<float, 256>& small_values = values_of_bytes(type);
  for (int element = 0; element < count; ++element) {
    const int start = element * packing.pitch + packing.shift;
    const uint64_t bits =
        load_bytes(&bytes[start / 8], sizeof(uint64_t)) >> start % 8 & low_bits(type.bits);
    const int at = index + element * spacing;
    factor.values[at] = type.bits <= 8 ? small_values[bits] : factor_value(bits, type);
    if (is_plain) continue;
    const MemoryLocation place = piece + start / 8;
    const uint32_t size = (start % 8 + type.bits + 7) / 8;
    factor.spoil(at / factor.depth, load_shadow(warp_, step_, *place.region, place.offset, size));
    if (!factor.shadows.empty())
      factor.set_shadow(warp_, step_, at, load_cells(*place.region, place.offset, size).data(),
                        bits);
  }
}

}  // namespace assay::emulator
