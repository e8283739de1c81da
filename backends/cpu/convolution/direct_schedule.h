// How a direct convolution is cut into tasks, blocks and tiles: the cheapest way by a rough model.
#pragma once

#include "backends/cpu/rules/rules.h"
#include "backends/cpu/rules/schedules.h"

namespace assay::cpu {

/// A task takes `pixels` of one line by `panels` of one group's channels.
struct DirectSchedule {
  /// Of one group.
  int64_t in_channels = 0, out_channels = 0;
  RegisterTile tile;  ///< Pixels by vectors of channels.
  int64_t pixels = 0;
  int64_t panels = 0;
  int64_t block_channels = 0;  ///< Of the input, whose terms a tile takes in one go.
  /// A task first copies what it reads of the input, with its padding, into so many rows and
  /// columns.
  bool stages_input = false;
  int64_t staged_rows = 0, staged_columns = 0;
  bool keeps_weights = false;  ///< They are packed before the first call, and not by each task.
  /// A tile of pixels meets all of the task's panels in turn, and not a panel all of its tiles.
  bool tiles_outside = false;

  DirectSchedule(const Region& region, const Target& target, const DimValues& typical,
                 const ScheduleVariant& variant);

 private:
  /// Returns how many elements of the input a task reads.
  double size_staging(const Window& window, int64_t length);
};

}  // namespace assay::cpu
