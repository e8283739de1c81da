// The outside programs that assay may need, for `assay backends`.
#pragma once

#include "evidence/record/record.h"

namespace assay {

std::vector<ToolRecord> survey_tools(const std::vector<BackendRecord>& backends);

}  // namespace assay
