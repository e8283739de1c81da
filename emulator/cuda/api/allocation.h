// What kind of memory an address is in, in the current context.
// The kinds at a transfer's ends decide whether the host waits for it.
#pragma once

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

/// Nothing for the host's ordinary, pageable memory.
std::optional<Allocator> allocator_at(Address address);

}  // namespace assay::emulator::cuda
