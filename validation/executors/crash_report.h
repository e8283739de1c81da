// Reads what a kernel's process printed as it died: our handlers' words, or a sanitizer's report.
// A finding names the innermost line of the user's own.
#pragma once

#include "validation/executors/protocol.h"
#include "validation/toolchains/build.h"

namespace assay::harness {

/// `status` is the exit status, or 128 plus the fatal signal.
Reply cause_of_death(const UserKernel& built, const std::string& output, int status);

}  // namespace assay::harness
