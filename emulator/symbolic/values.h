// Registers and memory as terms. A value is a run of bytes, each a constant or a byte of a term.
#pragma once

#include "emulator/machine/machine.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {

/// Up to 8 bytes, the lowest first.
struct SymbolicValue {
  uint64_t bits = 0;  ///< They count only in its constant bytes.
  int size = 0;
  std::array<SymbolicByte, 8> bytes;

  SymbolicValue(uint64_t constant, int byte_count) : bits(constant), size(byte_count) {
    bytes.fill(SymbolicByte::constant());
  }
  /// Bytes with an undefined bit are unknown.
  SymbolicValue(const ShadowCell* cells, uint64_t real, int byte_count, uint64_t undefined = 0);

  static SymbolicValue unknown(int byte_count) {
    return {ShadowCells().data(), 0, byte_count, ~uint64_t{0}};
  }

  [[nodiscard]] SymbolicValue part(int first, int count) const;
  void put(int first, const SymbolicValue& other);
  [[nodiscard]] ShadowCells cells() const;
  bool operator==(const SymbolicValue& other) const;
};

std::optional<symbolic::Encoding> encoding_of(Kind kind);

/// Whether it depends on the inputs, or might.
bool varies(const symbolic::TermTable& terms, const SymbolicValue& value);
/// The lanes in which the operand does. An undefined one that nothing has followed does not.
Mask varying_lanes(const Warp& warp, const Operand& operand, Mask lanes);
/// Whether every byte that varies is part of a whole float.
bool holds_only_floats(const SymbolicValue& value);

SymbolicValue value_of_term(const symbolic::TermTable& terms, symbolic::Term term,
                            symbolic::Encoding encoding, int size);
/// An integer whose low bits are the value's. What it has above those means nothing.
symbolic::Term low_bits_term(symbolic::TermTable& terms, const SymbolicValue& value);
/// A whole number that such a float may round loses its range, since that may decide an address.
symbolic::Term as_held(symbolic::TermTable& terms, symbolic::Term term, Kind kind);
symbolic::Term float_term(symbolic::TermTable& terms, const SymbolicValue& value, Kind kind);
/// Floats stay floats, whether they are packed or not.
SymbolicValue selected(symbolic::TermTable& terms, symbolic::Term condition, const SymbolicValue& a,
                       const SymbolicValue& b);

SymbolicValue read_value(const Warp& warp, const Operand& operand, int lane);
symbolic::Term read_integer(const Warp& warp, const Operand& operand, int lane, bool is_signed);
/// It leaves alone what is known of undefined bits.
void write_value(Warp& warp, const Operand& operand, int lane, const SymbolicValue& value);

SymbolicValue load_value(const MemoryRegion& region, int64_t offset, int size);
void store_value(MemoryRegion& region, int64_t offset, const SymbolicValue& value);

}  // namespace assay::emulator
