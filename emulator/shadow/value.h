// Beside each float, a shadow value: what it would be in f64, with no narrowing conversion.
// docs/internals/shadow-values.md has the design.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emulator/ptx/types.h"

namespace assay::emulator {

/// How far a shadow can be believed. A result has the worst of its operands'.
enum class Trust : uint8_t {
  sure,
  opaque,   ///< The host wrote it, perhaps after rounding. As an integer it is still right.
  mangled,  ///< Integer arithmetic made it of a float's bits.
  lost,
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
};

/// A float with its shadow.
struct Shadowed {
  double real = 0;
  double value = 0;
  uint64_t losses = 0;
  Trust trust = Trust::sure;
  bool is_bare = false;  ///< It had no shadow of its own, as a constant has none.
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
