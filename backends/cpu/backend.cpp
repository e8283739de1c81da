#include "backends/cpu/backend.h"

#include "backends/cpu/rules/rules.h"
#include "backends/cpu/toolchain.h"

namespace assay::cpu {

Backend make_backend(const Target& target) {
  Backend backend{{.backend = "cpu",
                   .target = target.name,
                   .reproducible_floats = true,
                   .primitives = lowered_primitives()}};
  backend.print = [](const kernel::CheckedKernel& kernel, const std::string& /*rule*/) {
    return std::pair(std::string(entry_point), library_source(kernel));
  };
  backend.reads_windows = true;
  // The rest is for weights, and for the other cores that share it.
  backend.cache_bytes = target.last_level_bytes / 4;
  for (const auto& family :
       {row_rules(target), packed_matmul_rules(target), skinny_matmul_rules(target),
        block_matmul_rules(target), modular_matmul_rules(target), direct_convolution_rules(target),
        depthwise_rules(target), attention_rules(target), recomputed_attention_rules(target),
        index_rules(target), sort_rules(target), lapack_rules(target)}) {
    backend.rules.insert(backend.rules.end(), family.begin(), family.end());
  }
  return backend;
}

}  // namespace assay::cpu
