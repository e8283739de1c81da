// What happened in a context: the kernels that ran, their faults, and what could not be run.
// The CUDA calls themselves return only a code.
#pragma once

#include <string>
#include <vector>

#include "emulator/report.h"

namespace assay::emulator {

inline constexpr const char* out_of_memory_note =
    "an allocation failed, since the emulated device has 16 GiB";

inline constexpr const char* unwritten_bytes_note =
    "bytes that nothing had written were copied to the host; whether it used them is unknown";

struct KernelRun {
  std::string name;
  Counters counters;
  bool left_blocks_out = false;
};

struct Activity {
  std::vector<KernelRun> kernels;
  uint64_t host_operations = 0;  ///< Of libraries and frameworks, which the host did.
  std::vector<Fault> findings;
  std::vector<UnsupportedFeature>
      unsupported;                 ///< A library call that we lack has no `instruction`.
  std::vector<std::string> notes;  ///< Why PTX was refused; what was not checked.
  std::string output;              ///< What kernels printed.
};

}  // namespace assay::emulator
