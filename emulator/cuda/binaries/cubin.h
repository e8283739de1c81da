// What ptxas wrote into a cubin about each function: its registers and its stack frame.
// The machine code itself is never read.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "emulator/device.h"

namespace assay::emulator::cuda {

/// By the symbols of the PTX. Throws Error if the cubin is malformed.
std::map<std::string, Resources> resources_in(std::string_view cubin);

}  // namespace assay::emulator::cuda
