// AMD's GPUs, as data. Rules and the toolchain read nothing else about one.
// The sizes and rates are those of one typical card of each.
#pragma once

#include <vector>

#include "backends/gpu/machine.h"

namespace assay::hip {

struct Target {
  std::string name;
  gpu::Machine machine;
  /// Multiply-adds a second on one compute unit's matrix cores; 0 if it has no MFMA.
  double matrix_rate = 0;
  double half_rate = 0;
  bool flushes_halves = false;  ///< Its MFMA takes 16-bit subnormals for zero.
  /// Its MFMA takes the 8-bit floats that graphs have. gfx942's are of another encoding.
  bool multiplies_fp8 = false;
};

/// The first is the emulator's default.
const std::vector<Target>& all_targets();

/// An empty name picks the first.
const Target& target_named(const std::string& name);

}  // namespace assay::hip
