// Discharges the obligations of one step: those of its kernels, and those of its rewrites.
// The kernels that stand are printed.
#pragma once

#include "runtime/executable.h"

namespace assay {

CompiledStep prove_and_print(const Graph& graph, const Step& step, const Cache& cache);

}  // namespace assay
