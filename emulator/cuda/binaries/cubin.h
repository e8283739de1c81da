// What ptxas wrote into a cubin: each function's registers and stack frame, and with -lineinfo
// the PTX. The machine code itself is never read.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "emulator/device.h"

namespace assay::emulator::cuda {

/// Its tables of sections and segments come last, and so tell its length.
std::string_view cubin_at(const void* address);

std::optional<std::string> ptx_in(std::string_view cubin);

/// By the symbols of the PTX. Throws Error if the cubin is malformed.
std::map<std::string, Resources> resources_in(std::string_view cubin);

}  // namespace assay::emulator::cuda
