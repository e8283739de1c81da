// The check of assay's own kernels, from a plan to its evidence record.
#pragma once

#include "validation/check.h"

namespace assay {

/// If it `proves`, it also tries to prove each step that the emulator runs, for all input values.
/// Gives the outputs of the first case, if every input was given.
std::vector<Tensor> check_plan(Record& record, const Executable& executable,
                               const CheckOptions& options, bool proves);

}  // namespace assay
