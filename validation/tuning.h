// Times each rule that could take a step, among those that pass the oracle.
// The times are kept for this machine, its toolchains, the sizes and the number of threads.
#pragma once

#include "validation/check.h"

namespace assay {

/// For each step that had a choice, its rules and their seconds, the fastest first.
using Measurements = std::map<size_t, std::vector<std::pair<std::string, double>>>;

/// Empty on the emulator.
Measurements measure_rules(const Specification& specification, CompileOptions options,
                           const CheckOptions& checking, const Cache& cache);

}  // namespace assay
