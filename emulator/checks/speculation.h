// Most kernels never share a byte of global memory that they write. A launch first runs on that
// guess, which is cheap to check and lets its blocks run on all cores. If the guess fails, or
// anything is found, the launch is rolled back and run again with a weaker one.
#pragma once

#include <cstdint>

namespace assay::emulator {

enum class Speculation : uint8_t {
  /// No allocation is both read and written, and no byte is written twice.
  private_regions,
  /// A byte that is written is used by one thread alone.
  private_bytes,
  /// Every access is held against the history of its bytes, on one core.
  none,
};

/// Thrown to give up a run.
struct Misspeculation {
  Speculation next = Speculation::none;
};

}  // namespace assay::emulator
