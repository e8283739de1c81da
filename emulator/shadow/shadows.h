// What the shadow values of a series of launches have in common, and how steps reach them.
#pragma once

#include <map>
#include <unordered_map>

#include "emulator/machine/machine.h"

namespace assay::emulator {

class ShadowValues {
 public:
  explicit ShadowValues(ShadowSettings settings) : settings_(settings) {}

  /// The bit for what happened at this step. Past 64 different ones, it is 0.
  uint64_t loss(const Warp& warp, const DecodedInstruction& step, PrecisionLoss::Way way,
                Kind type);
  /// Notes an operand that had no shadow, and gives the one that it takes.
  double constant(const Warp& warp, const DecodedInstruction& step, size_t operand, double value);

  [[nodiscard]] const std::vector<PrecisionLoss>& losses() const { return losses_; }
  [[nodiscard]] std::vector<KernelConstant> constants() const;

 private:
  struct Seen {
    KernelConstant first;
    size_t order = 0;
    bool varies = false;
  };

  ShadowSettings settings_;
  std::vector<PrecisionLoss> losses_;
  std::map<std::tuple<const Detail*, PrecisionLoss::Way, Kind>, uint64_t> bits_;
  std::unordered_map<const Operand*, Seen> operands_;
};

/// As "kernel.cu:41".
std::string place_of(const Warp& warp, const DecodedInstruction& step);
/// How many of the first inputs of a step on floats are its operands.
size_t float_operands(const Detail& detail);

/// Runs the step, and gives its results their shadows.
void run_shadowed(Warp& warp, const DecodedInstruction& step, Mask lanes);
/// Before a step that is guarded. A lane whose shadow would have gone the other way is astray.
void follow_guard(Warp& warp, const DecodedInstruction& step, Mask lanes);

/// Of a step whose meaning is a float's. `in` has the bits that its operands had.
Shadowed float_result(Warp& warp, const DecodedInstruction& step, int lane, const Inputs& in);
/// Of one that works on bits. It writes the cells of the result.
void move_cells(Warp& warp, const DecodedInstruction& step, int lane, const Inputs& in);

}  // namespace assay::emulator
