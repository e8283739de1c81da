// Ties a record to the files that it is about, by their hashes.
// It also finds the lines of those files that a message names.
#pragma once

#include "evidence/record/record.h"

namespace assay {

/// Reads the file. Its text is kept if it is a small graph, kernel, header or manifest.
SourceRecord source_of(const std::string& role, const std::string& path);
/// For a file that has been read already, or a text that was never in one.
SourceRecord source_of(const std::string& role, const std::string& path, std::string_view bytes);

/// Whether the file at its path is there, and holds what it held.
bool is_current(const SourceRecord& source);

/// The first of `sources` that `known` lacks, by its name and content but in any folder; or null.
const SourceRecord* first_unknown(const std::vector<SourceRecord>& sources,
                                  const std::vector<SourceRecord>& known);

/// Gives each finding the lines that its text names. Failing those, it gets the line of the user's
/// entry function, and of its step in the graph file.
void locate_findings(Record& record);

/// None if the record does not hold the file's text.
std::vector<std::string_view> lines_of(const Record& record, const std::string& path);

}  // namespace assay
