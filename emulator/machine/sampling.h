// Runs a sample of the blocks of a grid that would take too long, and makes undefined whatever the
// others might have written. What is still defined after that is as a whole run would leave it.
#pragma once

#include <optional>
#include <set>

#include "emulator/machine/machine.h"
#include "support/random.h"

namespace assay::emulator {

/// Chooses the blocks of a launch that has a budget.
class BlockSample {
 public:
  explicit BlockSample(GridRun& run) : run_(run), random_(run.settings.seed) {}

  /// Whether the launch has a budget, and blocks that can run without each other.
  static bool applies_to(const GridRun& run);

  /// The next block's place in the grid. There must be one left.
  uint64_t next();
  /// Whether to leave out the blocks that have not started.
  bool is_enough();
  [[nodiscard]] bool takes_all() const { return runs_all_.value_or(false); }

 private:
  void measure_last_block();

  GridRun& run_;
  Random random_;
  std::set<uint64_t> taken_;
  uint64_t cursor_ = 0;
  std::map<Address, uint64_t> written_;  ///< Bytes, by the blocks that have been measured.
  std::optional<bool> runs_all_;         ///< The first few blocks decide it.
};

/// After a launch that left blocks out. It needs the launch's usage.
void forget_what_was_left_out(GridRun& run);

}  // namespace assay::emulator
