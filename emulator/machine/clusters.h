// One cluster of blocks, from its start through its turns. Without clusters, each block is one.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// Adds one to the run, whose blocks have not started.
Cluster& build_cluster(GridRun& run);

/// `first` is the index of its first block.
void start_cluster(GridRun& run, Cluster& cluster, Dim3 first);

/// Runs it until it ends, or seems to wait for another. Whether it ended.
bool run_turn(GridRun& run, Cluster& cluster);

}  // namespace assay::emulator
