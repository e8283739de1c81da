// For `assay verify`: whether a kernel whose files are unchanged would still be made of the same.
// A record may be anyone's, so this runs only the preprocessor, and only with harmless flags.
#pragma once

#include "evidence/record/verification.h"

namespace assay::harness {

void check_build(EvidenceAudit& result, const Record& record, const BuildRecord& build,
                 const std::string& kernel);

}  // namespace assay::harness
