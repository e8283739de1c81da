// The gate's tasks for a user's lowerings: a check of each kernel, or of the evidence stored for
// it. A spec that cannot be read is an error; a kernel that does not compile is a failure.
#pragma once

#include "gate/manifest.h"
#include "gate/task.h"

namespace assay::gate {

struct UserOptions {
  CheckOptions check;  ///< Its threads, and the seed and the cases of a lowering that names none.
  std::string output_directory;
  bool reuses = true;
};

/// If the task runs in this process, it leaves the build that it decided on in `built`.
Task task_for(
    const ManifestEntry& entry, const UserOptions& options,
    const std::shared_ptr<harness::UserKernel>& built = std::make_shared<harness::UserKernel>());

}  // namespace assay::gate
