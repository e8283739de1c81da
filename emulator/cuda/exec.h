// Runs an unmodified CUDA program with the shim libraries in place of NVIDIA's.
// The program keeps our standard streams, and the processes that it starts are emulated too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "emulator/report.h"
#include "support/files.h"
#include "support/process.h"

namespace assay::emulator {

struct ExecOptions {
  /// Such as "sm_90". If empty: sm_80, or the later one that the program's PTX needs.
  std::string target;
  uint64_t seed = 0;  ///< As in Settings.
  /// Sends the program's standard output to standard error, which leaves ours free for a report.
  bool output_to_error = false;
  std::vector<std::string> waivers;
};

struct ExecResult {
  int status = 0;             ///< The exit status, or 128 plus the fatal signal.
  std::optional<int> signal;  ///< The fatal signal.
  bool was_interrupted = false;
  std::string target;           ///< The architecture that was emulated.
  uint64_t kernels = 0;         ///< Launches that ran.
  std::vector<Fault> findings;  ///< Repeats at one site are counted, not listed.
  std::vector<UnsupportedFeature> unsupported;
  std::vector<std::string> notes;  ///< What this run leaves unchecked, a sentence each.
};

/// `command[0]` is a path, or a name on PATH. Throws Error if the program cannot be started.
/// While it runs, an interrupt ends the program and not us, so that its findings are still told.
ExecResult exec(const std::vector<std::string>& command, const ExecOptions& options = {});

/// For a process that is to see the emulated device, and all that it starts. `scratch` must outlive
/// them.
void put_shims_in_place(Environment& environment, const TemporaryDirectory& scratch);

/// Where libcuda.so.1 and libcudart.so.13 stand in. Throws Error if they are not installed.
std::string shim_directory();

}  // namespace assay::emulator
