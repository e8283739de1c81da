// What `assay init` writes: a graph file for a common operator, and a launcher that fits it.
// The launcher compiles, and computes nothing yet.
#pragma once

#include <string>
#include <vector>

namespace assay {

std::vector<std::string> skeleton_names();

/// `language` is cu, hip, c or cpp. Overwrites nothing. Returns the two paths.
std::vector<std::string> write_skeleton(const std::string& name, const std::string& language,
                                        const std::string& directory);

}  // namespace assay
