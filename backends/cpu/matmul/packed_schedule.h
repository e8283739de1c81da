// How the packed product is cut into tasks, blocks and tiles: the cheapest way by a rough model.
#pragma once

#include "backends/cpu/matmul/product.h"
#include "backends/cpu/rules/schedules.h"

namespace assay::cpu {

/// A task takes `block_rows` by `block_columns` of the result, `block_depth` terms at a time.
struct PackedSchedule {
  enum class Left : uint8_t {
    in_place,
    by_band,   ///< Converted just before its tiles.
    by_block,  ///< It lies along the rows, so whole vectors of rows are copied.
  };

  RegisterTile tile;
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  int64_t block_depth = 0;
  Left left = Left::in_place;
  bool packs_right = true;
  bool keeps_right = false;  ///< It is packed before the first call, and not by each task.
  /// The left operand then stays in the cache, and it is the right that has to be waited for.
  bool has_few_rows = false;
  double steps = 0;  ///< For each product of the batch.

  /// An instruction takes `group` terms of each sum.
  PackedSchedule(const Problem& problem, const Target& target, int64_t group,
                 const ScheduleVariant& variant);

 private:
  /// Reads the right operand where it lies, in a few long runs at a time.
  void stream_right(const Problem& problem, const Target& target);
};

}  // namespace assay::cpu
