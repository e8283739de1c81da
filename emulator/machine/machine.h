// The state of a launch while it runs: the grid, its resident blocks, and their warps.
// The lanes of a warp that are at the same step form a path, and run together.
#pragma once

#include <map>

#include "emulator/checks/races.h"
#include "emulator/checks/unused_loads.h"
#include "emulator/decode/program.h"
#include "emulator/machine/async_state.h"
#include "emulator/machine/undo.h"
#include "emulator/machine/uses.h"

namespace assay::emulator {

inline constexpr int barrier_count = 16;

/// Thrown to end a launch. Its reason is already in the report.
struct Stop {
  Ending ending;
};

/// What is undefined in a row, beyond which lanes are.
struct Taint {
  Mask partial = 0;     ///< Lanes with only some bits undefined, which `Warp::shadow` has.
  Mask computed = 0;    ///< Lanes whose value came out of arithmetic.
  uint32_t origin = 0;  ///< One more than the step that loaded or made such a value, if one did.
};

struct SavedRow {
  std::vector<uint32_t> values;
  std::vector<uint32_t> shadow;
};

struct StackFrame {
  std::shared_ptr<const StackFrame> caller;
  uint32_t from = 0;  ///< The step that called.
  uint32_t routine = 0;
  uint32_t depth = 0;
  uint32_t frame = 0;
  uint32_t frame_end = 0;
  uint64_t stack_bytes = 0;     ///< What this call and its callers take of a GPU's stack.
  std::vector<SavedRow> saved;  ///< The rows of an outer call of the same routine.
};

enum class Wait : uint8_t { nothing, lanes, barrier, condition };

struct Path {
  uint32_t at = 0;
  uint32_t rank = 0;
  Mask lanes = 0;
  std::shared_ptr<const StackFrame> call;  ///< Null in the kernel itself.
  Wait wait = Wait::nothing;
  uint8_t barrier = 0;
  bool deferred = false;  ///< It has spun for a while, so the other paths go first.
};

struct PendingCopy {
  struct Source {
    MemoryRegion* region = nullptr;
    std::shared_ptr<AddressPattern> pattern;
    int64_t base = 0;
  };

  std::shared_ptr<AddressPattern> pattern;
  int64_t base = 0;
  Mask lanes = 0;
  const DecodedInstruction* step = nullptr;
  uint32_t commits = 0;         ///< Since it was issued.
  std::vector<uint8_t> states;  ///< Of the bytes, lane by lane, unless all are defined.
  std::vector<Source> sources;  ///< Those that the kernel could write.
};

/// A time for each of the memories that an AMD GPU counts accesses to.
struct MemoryTimes {
  Time shared = 0;
  Time global = 0;
};

struct Cluster;
class ShadowValues;
struct Symbols;

struct Warp {
  uint32_t* values = nullptr;
  Mask* undefined = nullptr;  ///< For each row, the lanes with any undefined bit.
  int width = 0;
  Mask all = 0;
  Mask live = 0;
  GridRun* run = nullptr;
  ThreadBlock* block = nullptr;
  uint32_t number = 0;
  uint32_t first_thread = 0;

  std::vector<Path> paths;   ///< All but the one that is running.
  bool has_started = false;  ///< In this block or an earlier one.
  uint32_t turns = 0;
  bool polled = false;  ///< It may be waiting for another thread, and should let that one run.
  std::array<Mask, barrier_count> arrived{};

  MemoryRegion local;  ///< Each lane's memory, one after another.
  uint32_t local_stride = 0;
  // Of the path that is running.
  const StackFrame* call = nullptr;
  uint32_t frame_end = 0;
  std::vector<PendingCopy> copies;
  WarpAgents agents;

  Time sync_time = 0;           ///< Its accesses before this are ordered before all its lanes'.
  Time reconvergence_time = 0;  ///< The same for reads only.
  /// The same two for each pair of lanes, once part of the warp has synchronised.
  std::vector<Time> pair_sync_times;
  std::vector<Time> pair_reconvergence_times;
  ThreadClocks view;
  std::vector<ThreadClocks> lane_views;
  MemoryTimes completed;  ///< It has waited for its accesses before these.
  MemoryTimes published;  ///< What `completed` was at the block's last bare barrier.

  std::vector<uint32_t> value_storage;
  std::vector<Mask> undefined_storage;
  std::vector<Taint> taints;
  std::vector<uint32_t> shadow;

  // While the launch keeps shadow values.
  std::vector<ShadowCell> cells;  ///< Two for each lane of each row.
  std::vector<Mask> marked;       ///< For each row, the lanes whose cells say anything.
  Mask astray = 0;                ///< Lanes that took a branch which their shadows would not have.

  [[nodiscard]] uint32_t* row(RegisterRow index) const { return values + size_t{index} * width; }

  [[nodiscard]] uint64_t get(const Operand& operand, int lane) const {
    return (row(operand.low)[lane] | uint64_t{row(operand.high)[lane]} << 32) &
           low_bits(operand.bits);
  }
  /// Leaves it to the caller to say whether the value is defined.
  void set(const Operand& operand, int lane, uint64_t value) const {
    row(operand.low)[lane] = static_cast<uint32_t>(value);
    if (operand.wide()) row(operand.high)[lane] = value >> 32;
  }
  void define(const Operand& operand, Mask lanes) const {
    undefined[operand.low] &= ~lanes;
    undefined[operand.high] &= ~lanes;
  }
  /// Lanes in which some bit of its rows is undefined, though perhaps not a bit of the operand.
  [[nodiscard]] Mask doubtful(const Operand& operand) const {
    return undefined[operand.low] | undefined[operand.high];
  }
};

struct Barrier {
  uint32_t arrivals = 0;  ///< Of whole warps.
  uint32_t expected = 0;  ///< 0 for all that have not exited.
  Mask warps = 0;
  bool partial = false;
  const DecodedInstruction* first_step = nullptr;
  uint32_t first_thread = 0;
  uint32_t votes = 0;
  uint32_t voters = 0;
  bool votes_undefined = false;
  ThreadClocks view;
};

struct ThreadBlock {
  Dim3 index;
  uint32_t serial = 0;  ///< In the order of starting.
  Cluster* cluster = nullptr;
  uint32_t rank = 0;
  std::vector<Warp> warps;
  std::vector<uint32_t> order;
  Mask live_warps = 0;
  MemoryRegion shared;
  std::unique_ptr<History> history;
  std::array<Barrier, barrier_count> barriers;
  int barriers_used = 0;  ///< No thread has arrived at any of the others.
  std::map<int64_t, PhaseBarrier> phase_barriers;
  size_t copies_in_flight = 0;
  TensorMemory tensor;
  /// The latest access of each thread or agent of another block.
  std::unordered_map<uint64_t, Epoch> visitors;

  Time barrier_time = 0;  ///< Its accesses before this are ordered before all its threads'.
  Time bare_barrier_time = 0;
  ThreadClocks view;
  std::unordered_map<int64_t, Message> messages;

  bool waited_for_dependency = false;
  bool triggered_before_wait = false;
};

/// The blocks that run together. Without clusters, each has one to itself.
struct Cluster {
  std::vector<std::unique_ptr<ThreadBlock>> blocks;  ///< By rank.

  // Its barrier.
  uint64_t phase = 0;
  ThreadClocks arriving;
  ThreadClocks completed;

  uint32_t cancellations_left = 0;  ///< Of other clusters, whose work it then does.

  // The search for a state that comes again.
  bool polled_global = false;
  bool polled_since_sample = false;
  uint64_t sample = 0;
  uint64_t sample_changes = 0;
  uint64_t samples = 0;
  bool stuck = false;
};

/// Where a step's lanes pointed when it last ran. They are likely to keep their distances.
struct RecentAccess {
  AddressPattern* pattern = nullptr;
  /// If there is one, the pattern fits in it at first addresses from `lowest` to `range` past that.
  MemoryRegion* region = nullptr;
  uint64_t lowest = 0;
  uint64_t range = 0;
  uint64_t origin = 0;                 ///< The address of the region's first byte.
  const ThreadBlock* block = nullptr;  ///< The one that it holds for, in shared memory.
  bool is_read_noted = false;  ///< Another read of the region would tell its history nothing.
};

struct Accessor {
  std::array<RecentAccess, 2> recent;  ///< For each of its addresses.
  MemoryCounters counters;
};

/// The blocks of a launch that one host thread runs.
struct GridRun {
  Program& program;
  const Code& code;
  const PtxKernel& kernel;
  const GridLaunch& launch;
  const DeviceSettings& settings;
  Memory& memory;
  UnusedLoads& unused_loads;
  UndoLog& undo;
  Speculation speculation = Speculation::none;
  int width = settings.warp_width;
  Address grid_workspace = 0;
  std::vector<uint32_t> gpu_frame_bytes;  ///< For each routine.
  uint64_t stack_bytes = 0;               ///< For each thread.
  const DecodedInstruction* partial_wait =
      nullptr;  ///< An s_waitcnt that ran with a count above zero.

  Dim3 cluster;
  uint32_t cluster_blocks = 1;
  /// Takes a cluster out of those that have yet to start, and gives its first block.
  std::function<std::optional<Dim3>()> cancel_cluster;
  std::vector<AsyncOperation> operations;  ///< In the order of their times.
  mutable size_t recent_operation = 0;

  ShadowValues* shadows = nullptr;
  Symbols* symbols = nullptr;  ///< With these, the cells of `shadows` hold terms.
  uint64_t name_hash = 0;      ///< Of the kernel.

  std::map<Address, uint64_t> most_written_by_a_block;  ///< Bytes, in a sampled launch.
  LaunchReport report;
  MemoryRegion parameters;
  Patterns patterns;
  std::vector<uint64_t> executions;  ///< Of each step.
  std::vector<Accessor> accessors;
  RegionUses uses;
  FirstAccesses first_accesses;
  std::vector<std::unique_ptr<Cluster>> clusters;  ///< Those that have ended are used again.
  bool has_company = false;                        ///< Other threads are running other blocks.
  uint64_t blocks_elsewhere = 0;  ///< Of those, the ones that come before this thread's latest.
  std::unordered_map<Address, Message> messages;

  /// Advances at every synchronisation, and whenever another block gets its turn.
  Time clock = 2;
  std::vector<std::pair<Time, uint32_t>> turns;  ///< When each began, and the block's serial.
  mutable size_t recent_turn = 0;
  std::vector<Dim3> started;
  std::vector<bool> finished;

  uint64_t changes = 0;  ///< To global memory, or to anything else that a loop could wait on.
  uint64_t loops = 0;    ///< Backward branches taken.
  uint64_t loops_at_last_end = 0;  ///< Of a cluster.
  uint64_t round = 0;              ///< In each, every warp of a cluster has a turn.
  uint64_t cycles = 0;             ///< What %clock last read.

  /// Which finding, if any, stands for a kind of fault at a pair of steps.
  std::map<std::tuple<FaultKind, uint32_t, uint32_t>, size_t> findings_at;
  std::map<std::tuple<FaultKind, uint32_t, uint32_t>, bool> waived_at;

  Time tick();
  /// Before something that only a thread on its own may do.
  void require_no_company() const {
    if (has_company) throw Misspeculation{};
  }
  /// In warp instructions.
  [[nodiscard]] uint64_t work_so_far() const;
  [[nodiscard]] bool is_observed() const {
    return shadows != nullptr || settings.on_comparison || code.has_warpgroup_products;
  }
  [[nodiscard]] const AsyncOperation& operation_at(Time time) const;
  /// Of two blocks, by their serials.
  [[nodiscard]] bool in_one_cluster(uint32_t one, uint32_t other) const {
    return one == other || (cluster_blocks > 1 && one / cluster_blocks == other / cluster_blocks);
  }
  [[nodiscard]] uint32_t block_at(Time time) const {
    return time >= turns.back().first ? turns.back().second : earlier_block_at(time);
  }
  [[nodiscard]] uint32_t earlier_block_at(Time time) const;
  [[nodiscard]] ThreadId thread_id(uint32_t serial, uint32_t thread) const;
};

/// The step itself, or the user's call that led into the library function that has it.
inline const DecodedInstruction& blamed(const Code& code, const DecodedInstruction& step,
                                        const StackFrame* call) {
  if (!step.detail->in_library) return step;
  for (; call != nullptr; call = call->caller.get()) {
    if (!code.steps[call->from].detail->in_library) return code.steps[call->from];
  }
  return step;
}

inline Dim3 index_in(Dim3 extent, uint64_t linear) {
  return {static_cast<uint32_t>(linear % extent.x),
          static_cast<uint32_t>(linear / extent.x % extent.y),
          static_cast<uint32_t>(linear / extent.x / extent.y)};
}

/// Fills in all that follows from the members that its constructor was given.
void set_up(GridRun& run);
/// Runs every block, with at most `capacity` clusters under way at once. Throws Stop, and
/// Misspeculation.
void run_grid(GridRun& run, uint64_t capacity);

/// Runs the warp until all its lanes wait or it has had its turn. False if it could not move.
bool run_warp(Warp& warp);

/// Sets lanes aside, to go on at `at`.
void park(Warp& warp, const Path& path, Mask lanes, uint32_t at);

/// Which lanes each lane of a `members` step names.
Mask members_of(const Warp& warp, const DecodedInstruction& step, int lane);
/// Whether `lanes` are all the lanes that a `members` or `aligned` step waits for.
bool all_present(Warp& warp, const DecodedInstruction& step, Mask lanes);
/// Runs the steps at which waiting lanes have all arrived.
void release_lanes(Warp& warp);

enum BarrierMode : uint32_t {
  barrier_sync,
  barrier_arrive,
  barrier_count_true,
  barrier_all,
  barrier_any
};
inline constexpr uint32_t barrier_aligned = 8;
inline constexpr uint32_t barrier_bare = 16;  ///< AMD's s_barrier, which is no fence.

void arrive_at_barrier(Warp& warp, const Path& path, Mask lanes);
void exit_lanes(Warp& warp, Mask lanes);
/// Completes the phase of the cluster's barrier, if every thread that is left has arrived.
void release_cluster(Cluster& cluster);

void call(Warp& warp, const Path& path, Mask lanes);
void leave(Warp& warp, const Path& path, Mask lanes);
/// Works out the frames and the stack that a GPU would give the launch.
void size_stack(GridRun& run);
/// A GPU's stack with `bytes` more, above the call that is running. An overflow ends the launch.
uint64_t grow_stack(Warp& warp, int lane, const DecodedInstruction& step, uint64_t bytes,
                    std::string_view callee);
/// Makes room for `bytes` of local memory in each lane.
void reserve_local(Warp& warp, uint32_t bytes);

/// Lands the asynchronous copies of `lanes` that have seen at least `commits` commits.
void land_copies(Warp& warp, Mask lanes, uint32_t commits);

}  // namespace assay::emulator
