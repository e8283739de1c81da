// The whole check of a user's kernel, from its source to its evidence record, and the replay of any
// counterexample.
#pragma once

#include "evidence/record/record.h"
#include "formats/language/graph_file.h"
#include "validation/check.h"
#include "validation/toolchains/build.h"

namespace assay {

struct KernelOptions {
  harness::KernelSource source;
  std::string backend = "auto";
  std::string on;
  double timeout_seconds = 10;
  std::string output_directory;  ///< For a counterexample.
  GivenInputs examples;          ///< Values for the first case only.
};

Record check_kernel(const Specification& specification, const KernelOptions& kernel,
                    const CheckOptions& options);
/// Of a kernel that has been built already.
Record check_kernel(const Specification& specification, harness::UserKernel& built,
                    const KernelOptions& kernel, const CheckOptions& options);

/// What `kernel.source` gives takes the place of what was saved.
Record replay(const std::string& path, const KernelOptions& kernel, const CheckOptions& options);

}  // namespace assay
