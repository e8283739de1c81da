#include "backends/cuda/backend.h"

#include "backends/gpu/rules.h"

namespace assay::cuda {

Backend make_backend(const Target& target) {
  return {{.backend = target.machine.backend,
           .target = target.name(),
           .reproducible_floats = true,
           .primitives = lowered_primitives(),
           .has_own_memory = true,
           .stores_narrow = true},
          gpu::make_rules(target.machine, tensor_cores(target))};
}

}  // namespace assay::cuda
