// How the processes of an emulated program tell `exec` what happened: lines of JSON in one file.
// Each is appended before the CUDA call returns, so no way of dying can lose it.
#pragma once

#include <string>

#include "emulator/cuda/activity.h"
#include "emulator/cuda/exec.h"

namespace assay::emulator::cuda {

// The environment through which `exec` reaches the shim libraries.
inline constexpr const char* journal_variable = "ASSAY_EXEC_JOURNAL";
inline constexpr const char* capability_variable = "ASSAY_EXEC_CAPABILITY";
inline constexpr const char* seed_variable = "ASSAY_EXEC_SEED";
inline constexpr const char* waivers_variable = "ASSAY_EXEC_WAIVERS";

/// To a file that exists already. Returns false if it could not be written.
bool append_to_journal(const std::string& path, const Activity& activity, int compute_capability);

/// All but the exit status. `target` stays empty if nothing was recorded.
ExecResult read_journal(const std::string& path);

}  // namespace assay::emulator::cuda
