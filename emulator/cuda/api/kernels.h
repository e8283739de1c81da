// What a kernel needs of the device, and how many of its blocks fit at once.
// Registers count where the program holds machine code for the device, which says how many.
#pragma once

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

/// The most threads that a block of this kernel may have.
uint32_t most_threads(const ModuleKernel& loaded);

/// On one multiprocessor; 0 if such a block cannot be launched.
uint32_t resident_blocks(const ModuleKernel& loaded, uint32_t threads, size_t dynamic_shared_bytes);

}  // namespace assay::emulator::cuda
