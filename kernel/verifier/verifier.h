// Discharges a kernel's obligations. Printers take only a CheckedKernel, which only the verifier
// can make, and only from a kernel whose every obligation is proved.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contracts/obligation.h"
#include "kernel/ir/ir.h"
#include "support/cache.h"

namespace assay::kernel {

struct Verification;

class CheckedKernel {
 public:
  const Kernel& operator*() const { return kernel_; }
  const Kernel* operator->() const { return &kernel_; }

 private:
  explicit CheckedKernel(Kernel kernel) : kernel_(std::move(kernel)) {}
  friend Verification verify(Kernel kernel, const Cache& cache);

  Kernel kernel_;
};

struct Verification {
  std::vector<Obligation> obligations;  ///< One for each of kernel_claims, and no_value_overflow.
  /// For each that is refuted, the values of the kernel's extents at which it is, by symbol.
  std::map<Claim, std::map<int, int64_t>> counterexamples;
  std::optional<CheckedKernel> kernel;  ///< None unless all of them are proved.
};

Verification verify(Kernel kernel, const Cache& cache);

}  // namespace assay::kernel
