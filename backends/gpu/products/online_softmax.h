// What every GPU kernel for attention does between its two products. A wave has some queries, and
// meets their scores a tile of keys at a time.
#pragma once

#include "backends/gpu/products/product_unit.h"

namespace assay::gpu {

enum AttentionOperand : size_t { queries, keys, values };

/// Declares the grid. Gives the corner of a block's part of the result.
Shape attention_corner(BlockLowering& out, int64_t block_queries, int64_t width);
/// How many keys a block's queries may see.
Index keys_seen(const BlockLowering& out, const Shape& corner, int64_t block_queries);
/// The multiply-adds of both products, with causal attention's halved.
double attention_work(const Region& region, const DimValues& typical);

class OnlineSoftmax {
 public:
  /// `corner` is of the wave's part of the result, and `sums` are its weighted values. They take
  /// `step_keys` in each of so many steps.
  OnlineSoftmax(BlockLowering& out, const ProductUnit& unit, Shape corner, const WaveSums& sums,
                const Index& steps, int64_t step_keys);

  /// Of the wave's terms from these last indices on. Its columns are features of the result, or
  /// else keys, and then each term serves all the block's features.
  [[nodiscard]] Placement placement(AttentionReduction which, const Shape& last) const;

  /// Masks the scores, and turns them into weights.
  void weigh(const WaveSums& scores, const Index& first_key);
  /// Shrinks what was summed under a lower maximum than that of the last weights.
  void rescale();
  /// Once a step's weights are in the sums.
  void carry(const Index& step) const;
  /// Divides the sums by their weights, and writes them.
  void finish(const Drain& drain, int64_t width);

 private:
  Value number(long double value) { return out_.literal(out_.region.working, value); }
  void mask(const WaveSums& scores, const Index& first_key);
  /// Combines a value with those of the other threads that hold the same row.
  Value across_row(Value value, Value (*combine)(Value, Value));
  void scale_row(const Index& row, Value factor);

  BlockLowering& out_;
  Shape corner_;
  const WaveSums& sums_;
  size_t token_axis_;
  Value scale_;
  std::vector<int> reductions_;
  int tops_;     ///< The greatest score so far, for each of the thread's queries.
  int totals_;   ///< The sum of the thread's own weights so far.
  int shrinks_;  ///< What the last maximum makes of a weight of 1 under the one before.
  kernel::CarriedSums carried_sums_, carried_totals_;
};

}  // namespace assay::gpu
