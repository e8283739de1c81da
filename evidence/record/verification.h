// Whether a file of evidence is as it was sealed, who signed it, and whether its sources still are
// what it was made from.
#pragma once

#include <functional>

#include "evidence/record/record.h"

namespace assay {

struct EvidenceAudit {
  std::vector<std::string> lines;   ///< What was looked at, and what was seen.
  std::vector<std::string> faults;  ///< None, if the evidence stands.
};

/// Adds whether the kernel, which now lies at that path, would be built as the record says.
using BuildCheck = std::function<void(EvidenceAudit&, const Record&, const BuildRecord&,
                                      const std::string& kernel)>;

/// With a `public_key` (in hex), that key must have signed. With a `folder`, sources are looked for
/// only there. Throws an Error for a file that is not JSON.
EvidenceAudit verify_evidence(const std::string& path, const std::string& public_key,
                              const std::string& folder, const BuildCheck& check_build = {});

}  // namespace assay
