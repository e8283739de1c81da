// A counterexample on disk: case.json, the graph, a copy of the kernel, and .npy files.
// docs/kernels.md gives the format, which every later release must read.
#pragma once

#include "validation/shrink.h"

namespace assay::search {

/// Into a directory of its own, inside `parent`. Returns that directory.
std::string save(const Subject& subject, const Counterexample& found, const std::string& parent);

struct Saved {
  Specification specification;
  harness::KernelSource source;
  std::vector<Call> calls;
  bool uses_the_copy = false;  ///< The kernel is no longer where it was.
};

/// `path` is the directory, or its case.json.
Saved load(const std::string& path);

}  // namespace assay::search
