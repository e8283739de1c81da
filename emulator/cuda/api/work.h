// The kinds of work that a stream or a graph's node can hold, made from the APIs' descriptions.
#pragma once

#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {

Work kernel_work(Precondition api, const KernelNodeParameters& parameters);
Work copy_work(Address to, Address from, size_t bytes, CopyKind kind);
Work copy_work(const RuntimeCopy3d& description);
Work copy_work(const DriverCopy3d& description);
Work fill_work(const FillNodeParameters& parameters);
/// A function of the program's.
Work host_work(std::function<void()> function);

}  // namespace assay::emulator::cuda
