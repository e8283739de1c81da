#include "backends/cuda/backend.h"

#include "backends/cuda/toolchain.h"
#include "backends/gpu/rules/rules.h"

namespace assay::cuda {

Backend make_backend(const Target& target) {
  return gpu::make_backend(target.machine, target.name(), {tensor_cores(target)}, translation_unit);
}

}  // namespace assay::cuda
