// Finds the lines of a record's sources that a message is about.
// It uses the record alone, so a report made later from its JSON points at the same lines.
#pragma once

#include "evidence/record/record.h"

namespace assay {

/// Each "FILE:LINE" whose file is a source, and each "line LINE", which is in the first file named.
std::vector<Location> locations_in(std::string_view text, const Record& record);

/// Where one of our errors, or the first of a compiler's, says that it is. The file need be no
/// source, since the record of an error has none.
std::optional<Location> location_of_error(std::string_view message);

/// Where the user's entry function is defined; failing that, line 1.
int64_t line_of_entry(const Record& record);

/// The line of the gate file that gives a lowering this id.
std::optional<Location> location_of_lowering(const Record& record, const std::string& id);

}  // namespace assay
