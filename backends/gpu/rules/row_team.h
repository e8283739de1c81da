// The threads of a block that share one row of a reduction or a scan, and how they pool what each
// has found: by shuffles within a wave, and through shared memory between waves.
#pragma once

#include "backends/gpu/block.h"
#include "planner/lowering/reducer.h"

namespace assay::gpu {

class RowTeam {
 public:
  /// Declares the thread axes, for `rows` teams of `size` threads. If `interleaved`, neighbouring
  /// threads are in different teams.
  RowTeam(BlockLowering& out, int64_t rows, int64_t size, bool interleaved);

  [[nodiscard]] const Index& row() const { return row_; }
  [[nodiscard]] const Index& member() const { return member_; }
  /// Runs the body in one thread of each team.
  void once(const std::function<void()>& body) const { out_.when(member_ - (size_ - 1), body); }

  // Every thread of the block must reach these two.

  /// Leaves the whole team's result in each member.
  void pool(Reducer& reducer);

  struct Sums {
    Value before;  ///< Of the earlier members' values.
    Value all;
  };
  Sums prefix_sums(Value own, kernel::Modulus modulus);

 private:
  /// Shows each group's values to the whole team, one group after another.
  void publish(const std::vector<Value>& values,
               const std::function<void(const Index& group, const std::vector<Value>&)>& use);

  BlockLowering& out_;
  int64_t rows_;
  int64_t size_;
  int64_t group_size_;  ///< The members that are neighbours in one wave.
  Index row_;
  Index member_;
  int phase_ = 0;
};

}  // namespace assay::gpu
