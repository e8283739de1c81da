// Has ptxas judge the PTX in a CUDA library that was built elsewhere, as a driver would on loading
// it. A source needs none of this: nvcc runs ptxas for the target.
#pragma once

#include "validation/toolchains/build.h"

namespace assay::harness {

/// Throws an Error if ptxas refuses the code. Where it cannot tell, the library is left as it is.
void assemble_library(const UserKernel& built, std::string_view library, const Cache& cache);

}  // namespace assay::harness
