// Compiles a printed kernel with NVRTC, which is loaded at run time, through the cache. NVRTC runs
// ptxas too, so each kernel is assembled for its target even where only the PTX will run.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/target.h"
#include "backends/gpu/driver.h"
#include "support/cache.h"
#include "support/library.h"

namespace assay::cuda {

class Toolchain {
 public:
  /// ASSAY_NVRTC names the library. Otherwise it is looked for where the loader, the toolkit or
  /// `./dev nvrtc` puts it. The first that is `suitable` is taken, or else the first of all.
  static std::optional<Toolchain> find(
      const Target& target, const std::function<bool(const Toolchain&)>& suitable = nullptr);

  /// It makes only PTX, of source that follows a header of the emulator's.
  static std::optional<Toolchain> find_for_emulation();

  /// Whether this NVRTC knows the target.
  [[nodiscard]] bool has_target() const;
  /// As a driver's is numbered: 12090 for 12.9.
  [[nodiscard]] int version_number() const;
  /// Such as "NVRTC 13.0".
  [[nodiscard]] std::string version() const;
  /// Everything about it that could change a kernel's bits.
  [[nodiscard]] std::string identity() const;

  /// `source` is a whole translation unit.
  [[nodiscard]] gpu::CompiledKernel compile(const std::string& symbol, const std::string& source,
                                            const Cache& cache) const;

 private:
  Toolchain(Library library, std::string library_hash, const Target& target);
  /// The assembler's report, the PTX and the machine code.
  [[nodiscard]] std::vector<std::string> run(const std::string& symbol,
                                             const std::string& source) const;

  Library library_;
  std::string library_hash_;
  int capability_;
  bool assembles_ = true;
  std::vector<std::string> options_;
};

/// Where one of the toolkit's libraries may be, unless the variable names it.
std::vector<std::string> library_names(const std::string& stem, const char* variable);

/// Printed kernels as a whole translation unit of CUDA, which includes no header.
std::string translation_unit(const std::string& kernels);
/// Whether such a unit has instructions that only Hopper runs.
bool needs_sm_90a(const std::string& source);

}  // namespace assay::cuda
