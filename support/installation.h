// Where this copy of assay lies, and the tools that were installed beside it: by pip, with the
// wheel, or by ./dev, in the build tree.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace assay {

/// The program or shared library that holds `address`.
std::string file_holding(const void* address);

/// Each has NVIDIA's bin, include and lib. They need not exist.
std::vector<std::string> packaged_toolkits();

/// Each is the one that its variable names, such as ASSAY_Z3, or else on PATH, or else packaged.
std::optional<std::string> find_z3();
std::optional<std::string> find_nvcc();

}  // namespace assay
