// Seals a record's JSON with the hash of its canonical form, signs that, and checks both.
// docs/reference/evidence.md defines the form. `Record::seal` has the answer for a record that was
// read.
#pragma once

#include "evidence/record/record.h"
#include "support/keys.h"

namespace assay {

/// The same record under a new seal, for the file at `path`, from which its sources can then be
/// found. An empty path is no file.
std::string resealed(std::string_view json, const std::string& path,
                     const std::optional<SigningKey>& key);

/// Needs only that the text is JSON, so it tells of damage for which `parse_record` would throw.
Seal seal_of(std::string_view json, const std::string& name);

/// Refuses a file that is too large to be a record.
std::string read_evidence(const std::string& path);

}  // namespace assay
