// Reads and writes the shadow cells of registers and of memory.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// Of an operand, or of up to 8 bytes of memory, the lowest first.
using ShadowCells = std::array<ShadowCell, 4>;

constexpr int cells_in(int bits) { return (bits + 15) / 16; }

/// Whether a choice that was made by such a value might have gone the other way in the shadow.
constexpr bool is_in_doubt(Trust trust) { return trust >= Trust::mangled; }

/// What is left of a cell once its bits are taken for an integer's.
constexpr Trust trust_as_bits(const ShadowCell& cell) {
  return std::max(cell.trust, cell.part == ShadowCell::Part::none ? Trust::sure : Trust::mangled);
}

constexpr SymbolicByte byte_of(const ShadowCell& cell, int which) {
  return is_in_doubt(trust_as_bits(cell)) ? cell.bytes[which] : SymbolicByte::constant();
}

/// It has the trust `plain` if both are constants.
constexpr ShadowCell cell_of_bytes(SymbolicByte low, SymbolicByte high, Trust plain = Trust::sure) {
  if (low.is_constant() && high.is_constant()) return {.trust = plain};
  return {.trust = Trust::lost, .bytes = {low, high}};
}

inline ShadowCell cell_of(const Warp& warp, const Operand& operand, int lane, int piece) {
  const RegisterRow row = piece < 2 ? operand.low : operand.high;
  if (!has(warp.marked[row], lane)) return {};
  return warp.cells[(size_t{row} * warp.width + lane) * 2 + piece % 2];
}

ShadowCells cells_of(const Warp& warp, const Operand& operand, int lane);
/// The same, as another lane or memory gets them. A lane that is astray has only lost ones.
ShadowCells cells_leaving(const Warp& warp, const Operand& operand, int lane);
void set_cells(Warp& warp, const Operand& operand, int lane, const ShadowCells& cells);
Trust trust_as_bits(const Warp& warp, const Operand& operand, int lane);
/// The operand is no float.
void set_plain(Warp& warp, const Operand& operand, int lane, Trust trust);

/// 0 for a kind that has no shadows: an integer, or a float of 8 bits or fewer.
int shadowed_bits(Kind kind);
double value_in(uint64_t bits, Kind kind);
/// `cells` starts at the float's lowest.
Shadowed float_in(const ShadowCell* cells, uint64_t bits, Kind kind);
/// The same for a matrix instruction or an atomic. In a symbolic run it has a term.
Shadowed operand_in(const GridRun& run, const ShadowCell* cells, uint64_t bits, Kind kind);
/// A bare one leaves its bits to stand for themselves.
void put_float(ShadowCell* cells, uint64_t bits, Kind kind, const Shadowed& number);
/// Of the bits that the operand holds now.
void set_float(Warp& warp, const Operand& operand, int lane, Kind kind, const Shadowed& number);

ShadowCells load_cells(const MemoryRegion& region, int64_t offset, uint32_t bytes);
/// True if that may have changed a term.
bool store_cells(MemoryRegion& region, int64_t offset, uint32_t bytes, const ShadowCells& cells);
/// The bytes are about to be written by something that knows nothing of shadows.
void forget_cells(MemoryRegion& region, int64_t offset, size_t bytes);
/// The bytes hold exact zeros.
void clear_cells(MemoryRegion& region, int64_t offset, size_t bytes);
void copy_cells(MemoryRegion& to, int64_t to_offset, const MemoryRegion& from, int64_t from_offset,
                size_t bytes);

/// Loses what a lane reaches by an address that its shadow might not have had.
ShadowCells through_address(const Warp& warp, const Operand& address, int lane, ShadowCells cells);

}  // namespace assay::emulator
