// Finds blocks that will never finish: those in which nothing can move, and those that come back
// to a state that they were in before.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// Whether the cluster is as it was at an earlier sample, with global memory unchanged since.
bool has_come_round(const GridRun& run, Cluster& cluster);

/// Whether some warp's last wait at an mbarrier failed.
bool waits_at_an_mbarrier(const Cluster& cluster);

/// Says who waits for what.
[[noreturn]] void stop_deadlocked(Cluster& cluster);

/// `cause` continues "thread 3 ...", about a thread of the cluster that is in a loop.
[[noreturn]] void stop_looping(Cluster& cluster, const std::string& cause);

}  // namespace assay::emulator
