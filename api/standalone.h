// Writes an executable as one C++ or CUDA file that needs nothing of assay: its kernels, and a
// `launch` that calls them in order.
#pragma once

#include <string>

#include "runtime/executable.h"

namespace assay {

/// Every step must have a kernel.
std::string standalone_source(const Executable& executable);

}  // namespace assay
