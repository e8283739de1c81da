// No accelerated program runs unchecked. Before its first use it is checked, and a pass is cached
// under the hash of everything that could change the answer.
#pragma once

#include "validation/check.h"

namespace assay {

/// Checks over the dims that are not fixed, on generated inputs, unless the cache has that pass.
/// `before_checking` is called only if it has not.
Outcome validate_first_run(const Executable& executable, CheckOptions options, const Cache& cache,
                           const std::function<void()>& before_checking = {});

}  // namespace assay
