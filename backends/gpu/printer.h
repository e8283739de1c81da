// Prints checked IR as a kernel in the C++ that CUDA and HIP share. It decides nothing.
// What differs between vendors is behind the functions of a dialect's prelude.
#pragma once

#include <string>
#include <string_view>

#include "kernel/verifier/verifier.h"

namespace assay::gpu {

/// Its parameters are the buffers that are arguments, the kernel's parameters, and last, if it can
/// fault, the address of an int that it then sets. The grid is one row of blocks, one for each
/// task. With pipelines the number of tasks and the tensor maps follow, and the blocks may be
/// fewer.
struct PrintedKernel {
  std::string symbol;  ///< The name, and a digest of the rest.
  std::string text;
};

PrintedKernel print_kernel(const kernel::CheckedKernel& checked, std::string_view name);

/// Printed kernels after the parts that they use of the vendor's prelude and of the common one.
/// A part begins with a line "// part: NAME", and is used if NAME appears after it.
std::string with_prelude(std::string_view dialect, const std::string& kernels);

}  // namespace assay::gpu
