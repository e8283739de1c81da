// The gate command: lists the tasks that a request asks for, and runs or merges them.
// Like the other commands' headers, it is not installed.
#pragma once

#include "api/commands.h"
#include "evidence/record/record.h"

namespace assay {

Record gate_command(const Request& request);

}  // namespace assay
