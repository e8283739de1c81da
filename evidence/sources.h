// Ties a record to the files that it is about, by their hashes.
// It also finds the lines of those files that a message names.
#pragma once

#include "evidence/record.h"

namespace assay {

/// Reads the file. Its text is kept if it is small, and is not an input, weights or emitted.
SourceRecord source_of(const std::string& role, const std::string& path);
/// For a file that has been read already, or a text that was never in one.
SourceRecord source_of(const std::string& role, const std::string& path, std::string_view bytes);

/// Whether the file at its path is there, and holds what it held.
bool is_current(const SourceRecord& source);

/// Each "FILE:LINE" in the text whose file is among the sources, and each "line LINE" after one.
std::vector<Location> locations_in(std::string_view text, const std::vector<SourceRecord>& sources);

}  // namespace assay
