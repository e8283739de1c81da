// The gate's tasks for a user's lowerings: a check of each kernel, or of the evidence stored for
// it. A spec that cannot be read is an error; a kernel that cannot be built is a failure.
#pragma once

#include "validation/gate/manifest.h"
#include "validation/gate/task.h"

namespace assay::gate {

/// `options` gives the seed and the cases of a lowering that names none, and the threads.
Task task_for(const Entry& entry, const CheckOptions& options, const std::string& output_directory);

}  // namespace assay::gate
