// What warps and blocks keep for their asynchronous work: mbarriers, groups, and tensor memory.
#pragma once

#include <map>

#include "emulator/checks/races.h"

namespace assay::emulator {

/// The object behind an mbarrier.
struct PhaseBarrier {
  int64_t expected = 0;
  int64_t pending = 0;
  int64_t transactions = 0;
  uint64_t phase = 0;
  ThreadClocks arriving;
  std::array<ThreadClocks, 2> completed;  ///< The last phase's, and those of the one before.
  /// The arrivals and copies of the phase that is open, and of those before it.
  std::array<std::vector<Epoch>, 4> causes;
  bool awaits_an_agent = false;  ///< The phase that is open does.
  /// Agents take time, in which the warps that spin here see the phase before. So a phase that one
  /// completes shows only after this round.
  uint64_t hidden_in_round = 0;
  std::map<uint32_t, Epoch> waiters;  ///< By warp, those that passed since the last phase.
};

struct FailedWait {
  const DecodedInstruction* step = nullptr;  ///< Null once a wait has succeeded.
  int64_t offset = 0;
  uint32_t thread = 0;
};

/// One warp's part in the wgmma of its warpgroup.
struct WarpProducts {
  struct Group {
    Time commit = 0;
    ThreadClocks past;  ///< Of the warp, at its last product.
  };
  /// A register that a product will write.
  struct PendingRow {
    size_t group = 0;  ///< Counted from 1.
    const DecodedInstruction* step = nullptr;
  };

  bool has_fenced = false;
  std::vector<Group> groups;
  ThreadClocks past;
  size_t latest_group = 0;  ///< That has a product. It may not be committed yet.
  size_t finished_groups = 0;
  std::vector<PendingRow> rows;

  [[nodiscard]] bool is_busy() const { return latest_group > finished_groups; }
};

struct WarpAgents {
  WarpProducts products;
  /// For each lane that has started a bulk store, when it committed its groups.
  std::map<int, std::vector<Time>> bulk_groups;
  Mask handed_copies = 0;  ///< Lanes that have handed a cp.async to an mbarrier.
  FailedWait failed_wait;
  Mask at_cluster_barrier = 0;
  Mask past_cluster_barrier = 0;  ///< Their phase is complete, and they have yet to wait for it.
  uint32_t registers = 0;         ///< For each thread, once setmaxnreg has said.

  /// For a new warp. Most kernels leave all of it alone.
  void reset() {
    if (products.has_fenced || !products.groups.empty() || !products.rows.empty()) products = {};
    bulk_groups.clear();
    failed_wait = {};
    handed_copies = at_cluster_barrier = past_cluster_barrier = 0;
    registers = 0;
  }
};

struct TensorMemory {
  static constexpr int unit_columns = 32;

  struct Permit {
    uint32_t allocations = 0;  ///< So far.
    bool is_relinquished = false;
  };

  MemoryRegion region;
  std::unique_ptr<History> history;
  /// For each unit of columns that is allocated, who did that.
  std::array<std::optional<Epoch>, tensor_columns / unit_columns> units;
  Permit permit;
};

}  // namespace assay::emulator
