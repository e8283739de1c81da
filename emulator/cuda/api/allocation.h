// The current context's allocations: making and releasing one, and what kind an address is in.
#pragma once

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

Address allocate_device(size_t bytes);

/// Rejects an address that such a free may not take.
void check_free(Address address, bool pinned);

/// One that a graph makes at each launch stays, as long as that graph does.
void release(Address address);

/// Nothing for the host's ordinary, pageable memory.
std::optional<Allocator> allocator_at(Address address);

}  // namespace assay::emulator::cuda
