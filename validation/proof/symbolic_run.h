// One call of a kernel on the emulator, in which the elements of its inputs are symbols.
#pragma once

#include "emulator/device.h"
#include "validation/cases/case.h"

namespace assay {

struct SymbolicRequest {
  std::vector<symbolic::InputValues> values;  ///< For each port that is an input.
  std::set<size_t> fixed;                     ///< Those that keep the case's own values.
  size_t most_steps = 0;                      ///< Of single lanes.
};

struct SymbolicRun {
  std::string lack;         ///< Why there are no terms, if there are none.
  bool is_a_fault = false;  ///< The lack is a finding, on a path that some input might take.
  emulator::SymbolicTrace trace;
  std::vector<std::vector<symbolic::Term>> terms;  ///< By port, for each place in its memory.
};

}  // namespace assay
