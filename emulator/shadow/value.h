// Beside each float, a shadow value: what it would be in f64, with no narrowing conversion.
// docs/internals/shadow-values.md has the design.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emulator/ptx/types.h"
#include "symbolic/terms.h"

namespace assay::emulator {

/// How far a shadow can be believed. A result has the worst of its operands'.
enum class Trust : uint8_t {
  sure,
  opaque,   ///< The host wrote it, perhaps after rounding. As an integer it is still right.
  mangled,  ///< Integer arithmetic made it of a float's bits.
  lost,
};

/// In a symbolic run: a byte of a term, a constant, or by default one of which nothing is known.
struct SymbolicByte {
  static constexpr uint32_t constant_kind = 7;

  uint32_t term : symbolic::term_bits = symbolic::no_term;
  uint32_t index : 3 = 0;
  uint32_t kind : 3 = 0;  ///< Its term's Encoding.

  static constexpr SymbolicByte constant() { return {.kind = constant_kind}; }
  static constexpr SymbolicByte of(symbolic::Term whole, int at, symbolic::Encoding encoding) {
    return {whole, static_cast<uint32_t>(at), static_cast<uint32_t>(encoding)};
  }
  [[nodiscard]] constexpr bool is_constant() const { return kind == constant_kind; }
  [[nodiscard]] bool is_of_a_term() const { return term != symbolic::no_term; }
  [[nodiscard]] bool is_unknown() const { return !is_constant() && !is_of_a_term(); }
  [[nodiscard]] symbolic::Encoding encoding() const { return symbolic::Encoding(kind); }
  [[nodiscard]] bool tops_a_float() const {
    return is_of_a_term() && encoding() != symbolic::Encoding::integer &&
           index + 1 == bytes_in(encoding());
  }
  bool operator==(const SymbolicByte&) const = default;
};

/// Of 16 bits of a register or of memory. That is the least that instructions move of a float.
struct ShadowCell {
  enum class Part : uint8_t {
    none,   ///< Of no float that is known. Read as one, its bits are exact.
    head,   ///< A float's top 16 bits. This cell has its shadow.
    tail,   ///< Lower ones.
    unset,  ///< Memory that no kernel has written.
  };

  double value = 0;
  uint64_t losses = 0;  ///< A bit for each PrecisionLoss that much of its error comes from.
  uint16_t bits = 0;    ///< The real ones. If they have changed unseen, the shadow is lost.
  Part part = Part::none;
  Kind kind = Kind::f32;
  Trust trust = Trust::sure;
  /// A cell that has a term is `lost`, so whatever cannot follow terms leaves unknown bytes.
  std::array<SymbolicByte, 2> bytes{};
};

/// A float with its shadow.
struct Shadowed {
  double real = 0;
  double value = 0;
  uint64_t losses = 0;
  Trust trust = Trust::sure;
  bool is_bare = false;  ///< It had no shadow of its own, as a constant has none.
  // In a symbolic run.
  symbolic::Term term = symbolic::no_term;
  symbolic::TermTable* terms = nullptr;
};

/// A line at which a real value parted from its shadow.
struct PrecisionLoss {
  enum class Way : uint8_t { rounds, overflows, underflows, flushes, approximates, cancels };

  Way way = Way::rounds;
  Kind type = Kind::f32;
  std::string place;  ///< As "kernel.cu:41".

  bool operator==(const PrecisionLoss&) const = default;
};

/// A float that an instruction took unchanged, each time, from its text or a parameter.
struct KernelConstant {
  double value = 0;
  std::string place;
};

}  // namespace assay::emulator
