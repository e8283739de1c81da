// Prints checked IR as C++ with GCC's vector extensions. It decides nothing.
// The result needs no header and no library but libm.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kernel/verifier/verifier.h"

namespace assay::cpu {

/// Runs the tasks [first, last) of the grid, in row-major order. `buffers` are those that are not
/// scratch, and `scratch` is 64-byte aligned. Returns 0, or 1 after a fault in the data.
using KernelFunction = int (*)(char* const* buffers, const int64_t* arguments, char* scratch,
                               int64_t first, int64_t last);

/// Goes once before any printed kernels.
std::string_view prelude();

/// Defines `assay_kernels::NAME`, a KernelFunction. `linkage` comes before it.
std::string print_kernel(const kernel::CheckedKernel& checked, std::string_view name,
                         std::string_view linkage);

}  // namespace assay::cpu
