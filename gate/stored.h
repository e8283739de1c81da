// Whether a record from elsewhere speaks for a lowering as it is now.
// Each function gives a reason, to follow "the evidence", or nothing if it has none.
#pragma once

#include "gate/manifest.h"
#include "validation/toolchains/loaded.h"

namespace assay::gate {

/// The record is untrusted, of something else, or of a narrower search than `asked`.
std::string flaw_in(const Record& record, const ManifestEntry& entry,
                    const Specification& specification, const CheckOptions& asked);

/// The kernel now consumes a file of the user's that the record does not have.
std::string stale_source(const Record& record, const harness::Loaded& loaded);

/// The user's files are the same, but the record does not show that all else is. The gate then
/// checks the kernel itself.
std::string doubt_about(const Record& record, const ManifestEntry& entry,
                        const Specification& specification, const harness::UserKernel& built,
                        const harness::Loaded& loaded);

}  // namespace assay::gate
