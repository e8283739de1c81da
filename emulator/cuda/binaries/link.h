// Joins PTX modules into one, for programs whose device code spans files (nvcc -rdc=true).
// It works on the text, and leaves every instruction as it is.
#pragma once

#include <string>
#include <vector>

namespace assay::emulator::cuda {

/// Throws Error if two modules define one symbol and neither definition is weak.
std::string link_ptx(const std::vector<std::string>& modules);

}  // namespace assay::emulator::cuda
