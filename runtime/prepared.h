// The prepare phase: what depends on frozen weights alone is folded, converted and packed once.
#pragma once

#include <map>
#include <vector>

#include "runtime/executable.h"

namespace assay {

/// It serves sessions of every size.
struct Prepared {
  /// The plan's constant values. One that no later call reads has a layout, but no memory.
  std::map<size_t, Tensor> values;
  /// By step, what its constant kernels have filled.
  std::map<size_t, std::vector<Tensor>> workspaces;
};

/// It lets go of each of the `frozen` inputs as soon as nothing needs it any more. Any `dims` at
/// which the graph has a meaning will do.
Prepared prepare(const Executable& executable, std::map<size_t, Tensor> frozen,
                 const DimValues& dims, int threads);

}  // namespace assay
