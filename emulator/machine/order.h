// The order in which clusters start, and in which the warps of each block take their turns.
// It follows from the seed alone, whichever thread asks.
#pragma once

#include "emulator/machine/sampling.h"

namespace assay::emulator {

class BlockOrder {
 public:
  /// At most `capacity` clusters are under way at once.
  BlockOrder(GridRun& run, uint64_t capacity);

  /// Clusters that have been started or cancelled.
  [[nodiscard]] uint64_t taken() const { return taken_; }
  [[nodiscard]] uint64_t left() const { return total_ - taken_; }
  [[nodiscard]] bool may_cancel() const { return left() > 0 && chosen_.empty() && !sample_; }
  /// Whether all that are left will run.
  [[nodiscard]] bool is_settled() const { return !sample_ || sample_->takes_all(); }

  /// The first block of the next cluster.
  Dim3 next();
  void shuffle_warps(std::vector<uint32_t>& order);
  /// A sample may end here.
  void note_end();

 private:
  GridRun& run_;
  Random random_;
  std::vector<Dim3> chosen_;
  uint64_t total_;
  uint64_t taken_ = 0;
  uint64_t capacity_;
  std::optional<BlockSample> sample_;
  std::vector<uint64_t> upcoming_;
};

}  // namespace assay::emulator
