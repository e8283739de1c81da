// Runs a gate's tasks, side by side and each in a process of its own, and gives one verdict.
// A result is kept as soon as it is known, so a gate that is killed resumes, and one that is run
// again redoes only what changed.
#pragma once

#include "gate/task.h"

namespace assay::gate {

struct GateOptions {
  int64_t shard = 1;
  int64_t shards = 1;
  int jobs = 1;
  bool reuses = true;
  /// The command that writes one task's `work`, if "--worker ID --json FILE" is added to it.
  /// Without one, tasks run in this process.
  std::vector<std::string> worker;
};

/// Fills in the record's gate, and then settles it.
void run(Record& record, const std::vector<Task>& tasks, const GateOptions& options);

/// Runs one task here, whatever was kept of it.
Record work(const Task& task);

/// The record of a whole gate, from those of all its shards.
Record merged(const std::vector<std::string>& paths);

/// Adds to `lost` what the baseline supports and the record does not, and settles it again. Of a
/// shard, `tasks` says which items are others' business.
void hold_against(const std::string& baseline, Record& record, const std::vector<Task>& tasks = {});

inline constexpr std::string_view other_shards_note = "the other shards' items";

/// The verdict, the findings and the message, from the items.
void settle(Record& record);

}  // namespace assay::gate
