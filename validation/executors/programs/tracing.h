// What instrumented host code calls: on each comparison, and on each load.
#pragma once

#include "validation/executors/comparisons.h"

namespace assay::harness {

/// A byte for each of a buffer's, which is set once the kernel has read that.
struct WatchedBytes {
  const char* first = nullptr;
  std::string reads;
};

struct Trace {
  ComparisonTable* comparisons = nullptr;  ///< Null while no call is traced.
  std::vector<WatchedBytes> buffers;
};

extern Trace trace;

}  // namespace assay::harness
