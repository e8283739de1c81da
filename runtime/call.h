// One kernel of a step, with its parameters worked out at one set of sizes.
// It also holds the premises of the kernel's proofs against the memory that it is given.
#pragma once

#include <map>

#include "backends/gpu/driver.h"
#include "domains/tensor/tensor.h"
#include "planner/plan.h"

namespace assay {

using Leaves = std::map<NodeId, Tensor>;

struct KernelCall {
  KernelCall(const Region& region, const Lowered& lowered, const DimValues& dims);

  Extents arguments;
  int64_t tasks = 0;
  int64_t scratch_bytes = 0;  ///< For one task.
  /// Each with the number of the buffer whose address it lacks.
  std::vector<std::pair<size_t, gpu::TensorMapSizes>> maps;

  /// The bytes from a stored value's first element to that of the view, or after the views, of the
  /// result. The proofs keep a kernel inside its buffers; this keeps them inside their memory.
  [[nodiscard]] int64_t offset_in(size_t buffer, const Tensor& stored) const;

 private:
  Extents offsets_;
  std::vector<MemorySpan> footprints_;
};

/// One for each of the step's kernels; none if it has nothing to compute.
std::vector<KernelCall> calls_of(const Step& step, const DimValues& dims);

}  // namespace assay
