// Runs a user's whole CUDA program on the emulator, and turns what that saw into a record.
// It is not installed.
#pragma once

#include "assay/assay.h"
#include "evidence/record/record.h"

namespace assay {

/// The verdict is `error` if the program failed of itself, with no finding. With `quiet`, its
/// standard output goes to standard error.
ProgramRecord run_on_emulator(const std::vector<std::string>& command, const api::Options& options,
                              const std::vector<std::string>& waivers, bool quiet);

}  // namespace assay
