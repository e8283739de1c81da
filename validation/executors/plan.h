// Runs a compiled plan, in this process: on the host, the emulator or a GPU. Bounds explode through
// a deep model, so each step is judged by itself, on the values that it really received.
#pragma once

#include "validation/check.h"

namespace assay {

std::unique_ptr<Executor> plan_executor(const Executable& executable, const CheckOptions& options);

/// Whether the step counts the elements in which sections differ.
bool compares_sections(const Graph& graph, const Step& step);

}  // namespace assay
