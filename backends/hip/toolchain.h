// Compiles a printed kernel into a code object, through the cache, and reads its registers, LDS
// and spills from that.
#pragma once

#include <optional>

#include "backends/gpu/driver.h"
#include "backends/hip/target.h"
#include "support/cache.h"

namespace assay::hip {

/// ASSAY_HIPCC names it. Otherwise it is on PATH, or in ROCM_PATH.
std::optional<std::string> find_hipcc();
/// ASSAY_CLANG names it. Otherwise it is the newest on PATH, or ROCm's.
std::optional<std::string> find_clang();

class Toolchain {
 public:
  /// hipcc if it knows the target, since it suits the runtime beside it, and else Clang.
  static std::optional<Toolchain> find(const Target& target, const Cache& cache);

  /// Whether it knows the target.
  [[nodiscard]] bool has_target() const { return has_target_; }
  /// Such as "hipcc 5.2.21153".
  [[nodiscard]] const std::string& version() const { return version_; }
  /// Everything about it that could change a kernel's bits.
  [[nodiscard]] std::string identity() const;

  /// `source` is a whole translation unit.
  [[nodiscard]] gpu::CompiledKernel compile(const std::string& symbol, const std::string& source,
                                            const Cache& cache) const;

 private:
  Toolchain(std::vector<std::string> command, const Target& target, const Cache& cache);

  std::vector<std::string> command_;
  std::string version_;
  bool has_target_ = false;
};

/// What hipcc needs for the target, and for a kernel's bits.
std::vector<std::string> flags_for(const Target& target);

/// Printed kernels as a whole translation unit of HIP.
std::string translation_unit(const std::string& kernels);

}  // namespace assay::hip
