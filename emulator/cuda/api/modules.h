// Device code on its way into a context: libraries, the modules made of them, and their kernels.
// The runtime's registered fat binaries are libraries too.
#pragma once

#include <string>

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

/// The library's module in the current context, loaded now if it was not yet.
LoadedModule& module_of(CodeLibrary& library);

void unload_library(CodeLibrary* library);

Symbol& library_kernel(CodeLibrary& library, const std::string& name);

/// From a CUfunction, a CUkernel, or the host's stub of a __global__ function.
ModuleKernel& kernel_from(const void* handle, ApiStatus otherwise = ApiStatus::invalid_handle);

Allocation variable_of(const LoadedModule& module, const std::string& name);

/// From the host's shadow of a __device__, __constant__ or __managed__ variable.
Allocation symbol_from(const void* shadow);

/// A compiler that has the PTX of the cubin which this thread loads next may leave it here. A
/// cubin's own copy has less exact lines.
std::string& ptx_of_next_cubin();

/// Raises the emulated architecture to what the library needs, unless the user chose one.
void meet_needs_of(const CodeLibrary& library);

}  // namespace assay::emulator::cuda
