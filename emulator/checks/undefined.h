// Follows undefined bits through registers. They are harmless until they decide an address or
// a branch, or reach the host.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// The undefined part of one lane's value.
struct Shadow {
  uint64_t bits = 0;
  bool computed = false;
  uint32_t origin = 0;

  Shadow& operator|=(const Shadow& other) {
    if (bits == 0) origin = other.origin;
    bits |= other.bits;
    computed |= other.computed;
    return *this;
  }
  /// For a result in which any bit may depend on any bit of this.
  [[nodiscard]] Shadow smeared() const { return {bits != 0 ? ~uint64_t{0} : 0, true, origin}; }
};

Shadow shadow_of(const Warp& warp, const Operand& operand, int lane);
void set_shadow(Warp& warp, const Operand& operand, int lane, const Shadow& shadow);

/// Those of `lanes` in which a bit of the operand is undefined.
Mask undefined_lanes(const Warp& warp, const Operand& operand, Mask lanes);

/// Sets the shadow of a primitive's result. It must run before the result is written.
void spread_undefined(Warp& warp, const DecodedInstruction& step, Mask lanes);

/// Copies values with their shadows.
void copy_lanes(Warp& warp, const Operand& to, const Operand& from, Mask lanes);

void report_undefined(Warp& warp, const DecodedInstruction& step, const Operand& operand,
                      Mask lanes, std::string_view use);

/// Reports if the operand, which `use` names, is undefined in one of `lanes`.
inline void require_defined(Warp& warp, const DecodedInstruction& step, const Operand& operand,
                            Mask lanes, std::string_view use) {
  if ((warp.doubtful(operand) & lanes) != 0) report_undefined(warp, step, operand, lanes, use);
}

}  // namespace assay::emulator
