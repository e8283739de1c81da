// The one parallel loop, on OpenMP's threads. Kernels, the oracle and the toolchain all use it.
// An exception from any range stops the loop and reaches the caller.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace assay {

/// OMP_NUM_THREADS if it is set, else the cores that this process may run on.
int default_threads();

using RangeWork = std::function<void(int64_t first, int64_t last, int worker)>;

enum class Dealing : uint8_t {
  in_order,
  /// A worker goes through a share of its own, the same one in every loop, and then helps the
  /// others.
  in_shares,
};

/// Hands out [0, count) in ranges of `grain`, to workers numbered from 0 to `threads` - 1.
void parallel_for(int64_t count, int64_t grain, int threads, const RangeWork& work,
                  Dealing dealing = Dealing::in_order);

/// Runs jobs that mostly wait for other programs side by side, and shows their progress. That is
/// not the work that --threads limits.
void for_each_job(const std::string& label, size_t count, const std::function<void(size_t)>& job);

}  // namespace assay
