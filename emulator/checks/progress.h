// Finds blocks that will never finish: those in which nothing can move, and those that come back
// to a state that they were in before.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// Whether the block is as it was at an earlier sample, with global memory unchanged since.
bool has_come_round(const GridRun& run, ThreadBlock& block);

[[noreturn]] void stop_deadlocked(ThreadBlock& block);

/// `cause` continues "thread 3 ...", about a thread of the block that is in a loop.
[[noreturn]] void stop_looping(ThreadBlock& block, const std::string& cause);

}  // namespace assay::emulator
