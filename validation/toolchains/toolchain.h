// Each language's toolchain makes a user's file ready for an executor. It fills in what the kernel
// runs on, its binaries, and what cannot be observed of it; or else why it is unsupported.
#pragma once

#include "validation/toolchains/build.h"

namespace assay::harness {

/// `bytes` are the file's.
using LanguageToolchain = void(UserKernel& built, const Graph& graph, std::string_view bytes,
                               const Cache& cache);

LanguageToolchain build_host_source;
LanguageToolchain build_cuda_source;
LanguageToolchain build_hip_source;
LanguageToolchain take_library;
LanguageToolchain take_python;

/// A process that holds a Python kernel, and sees the emulated GPU or else the real one.
std::shared_ptr<PythonHost> start_python(const UserKernel& built, bool on_device);

/// These set the backend, the target and the signature. A library's follow from what it holds.
void aim_at_host(UserKernel& built, const Graph& graph, Language language);
void aim_at_cuda(UserKernel& built, const Graph& graph);
void aim_at_hip(UserKernel& built, const Graph& graph);

}  // namespace assay::harness
