// A task in KernelBench's form: a Python file with `Model`, `get_inputs` and `get_init_inputs`.
// python/assay/_task.py traces it. Its solution is a Python file with `ModelNew`.
#pragma once

#include "formats/models/models.h"
#include "validation/toolchains/build.h"

namespace assay::harness {

bool is_task(const std::string& path);

/// Each of `dims` sets an integer at the top level of the file, so the graph has none. `solution`
/// is told how to make its model as the task does. Throws UnsupportedModel if it does not trace.
Specification read_task(const std::string& path, const std::map<std::string, int64_t>& dims,
                        KernelSource& solution);

}  // namespace assay::harness
