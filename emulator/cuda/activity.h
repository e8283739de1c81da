// What happened in a context: the kernels that ran, their faults, and what could not be run.
// The CUDA calls themselves return only a code.
#pragma once

#include <string>
#include <vector>

#include "emulator/report.h"

namespace assay::emulator {

inline constexpr const char* out_of_memory_note =
    "an allocation failed, since the emulated device has 16 GiB";

struct KernelRun {
  std::string name;
  Counters counters;
};

struct Activity {
  std::vector<KernelRun> kernels;
  std::vector<Fault> findings;
  std::vector<UnsupportedFeature>
      unsupported;                 ///< A library call that we lack has no `instruction`.
  std::vector<std::string> notes;  ///< Why PTX was refused; what was not checked.
  std::string output;              ///< What kernels printed.
};

}  // namespace assay::emulator
