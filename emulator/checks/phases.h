// A wait at an mbarrier names its phase by one bit. So it is right only if the barrier is at most
// one phase behind it and at most one ahead, in every order in which the threads may run.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

/// Of a wait by parity that has succeeded, before the warp learns anything from it. `causes` are
/// those of the phase before its own.
void check_not_early(Warp& warp, const std::vector<Epoch>& causes, int64_t offset, Epoch wait);

/// As a phase completes: all that waited for the one before must have seen that by now. It is not
/// asked of a phase that waits for an agent, as CuTe's kernels count on the time that those take.
void check_not_overtaken(GridRun& run, const ThreadBlock& block, const PhaseBarrier& barrier,
                         int64_t offset);

}  // namespace assay::emulator
