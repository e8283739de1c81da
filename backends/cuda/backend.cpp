#include "backends/cuda/backend.h"

#include "backends/cuda/toolchain.h"
#include "backends/cuda/warpgroups/rules.h"
#include "backends/gpu/rules/rules.h"

namespace assay::cuda {

Backend make_backend(const Target& target) {
  Backend backend =
      gpu::make_backend(target.machine, target.name(), {tensor_cores(target)}, translation_unit);
  if (target.warpgroup_rate == 0) return backend;
  for (const auto family : {warpgroup_matmul_rules, warpgroup_attention_rules})
    std::ranges::move(family(target), std::back_inserter(backend.rules));
  return backend;
}

}  // namespace assay::cuda
