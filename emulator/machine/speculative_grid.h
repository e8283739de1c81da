// Runs blocks that are taken to be independent: the first few on this thread, and the rest on all
// cores if that pays. Each block runs as it would in a serial launch, so the results are the same.
#pragma once

#include "emulator/machine/order.h"

namespace assay::emulator {

/// Throws Misspeculation, or Stop, unless every block ends with nothing to report.
void run_speculatively(GridRun& run, BlockOrder& order);

}  // namespace assay::emulator
