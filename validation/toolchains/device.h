// Finds a real GPU for a user's kernel, which is built as it is for the emulator.
#pragma once

#include "validation/toolchains/build.h"

namespace assay::harness {

/// The source, with this machine's GPU as its target if it is for CUDA and names none.
KernelSource aimed_at_the_gpu(KernelSource source);

/// Sets `built.device`, or else says why it cannot.
std::optional<std::string> attach_device(UserKernel& built);

}  // namespace assay::harness
