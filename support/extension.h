// Tells a file's format by the end of its name, in any case.
#pragma once

#include <strings.h>

#include <algorithm>
#include <filesystem>

namespace assay {

inline bool has_extension(const std::string& path, std::initializer_list<const char*> extensions) {
  const std::string own = std::filesystem::path(path).extension();
  return std::ranges::any_of(extensions,
                             [&](const char* each) { return strcasecmp(own.c_str(), each) == 0; });
}

}  // namespace assay
