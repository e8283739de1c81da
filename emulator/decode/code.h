// A kernel and the functions that it can call, decoded into one flat array of steps.
// Every value lives in rows: one 32-bit word for each lane. A 64-bit value takes two rows.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "emulator/decode/meaning.h"
#include "emulator/ptx/syntax.h"

namespace assay::emulator {

using RegisterRow = uint32_t;
using Mask = uint64_t;

inline constexpr int widest_warp = 64;
inline constexpr RegisterRow zero_row = 0;
inline constexpr RegisterRow sink_row = 1;  ///< Takes the results that nobody wants.
/// Where lanes at different instructions bring their operands together.
inline constexpr RegisterRow first_reconvergence_row = 2;
inline constexpr RegisterRow reserved_rows = 18;

/// A row holds anything above the bits that its reader asks for.
struct Operand {
  RegisterRow low = zero_row;
  RegisterRow high = zero_row;
  uint8_t bits = 32;

  [[nodiscard]] bool wide() const { return bits > 32; }
  [[nodiscard]] Operand narrowed(int count) const {
    return {low, count > 32 ? high : zero_row, static_cast<uint8_t>(count)};
  }
  [[nodiscard]] Operand upper() const { return {high}; }
};

inline constexpr Operand zero{};
inline constexpr Operand sink{sink_row, sink_row};

struct Warp;
struct DecodedInstruction;
struct Detail;

using Handler = void (*)(Warp& warp, const DecodedInstruction& step, Mask lanes);

struct Inputs {
  uint64_t a, b, c, d;
};
using Scalar = uint64_t (*)(const Detail& detail, Inputs inputs);

/// Which bits of a result are undefined when some bits of the inputs are.
enum class Propagation : uint8_t {
  whole,     ///< All of them.
  bitwise,   ///< Those in the same positions.
  moved,     ///< The first input's bits are moved about as the other inputs say.
  merged,    ///< The same for the first two inputs.
  both,      ///< A defined 0 hides the other bit.
  either,    ///< A defined 1 hides the other bit.
  table,     ///< As the truth table in the fourth input says.
  selected,  ///< Those of the input that the third selects.
  carried,   ///< The lowest one and all above it.
  product,   ///< The same for a * b + c.
  equality,  ///< None, if the defined bits differ.
};

enum class Flow : uint8_t {
  plain,
  members,  ///< Waits for the lanes named by its last input.
  aligned,  ///< Waits for the whole warp.
  barrier,
  blocking,  ///< Waits until its `is_ready` holds.
  branch,
  indexed_branch,
  call,
  leave,
  exit,
};

enum class RoundingMode : uint8_t { nearest, inward, down, up, away };

/// How far an access is atomic with others. A plain one is weak.
enum class Strength : uint8_t { weak, block, device };

struct MemoryTraits {
  Space space = Space::generic;
  uint32_t bytes = 0;
  uint64_t offset = 0;
  Strength strength = Strength::weak;
  bool acquires = false;
  bool releases = false;
  bool is_volatile = false;
  bool uncached = false;      ///< Cannot see a stale line in the multiprocessor's cache.
  bool non_coherent = false;  ///< ld.nc: it may miss any write of its own kernel.
  bool in_cluster = false;    ///< Its `block` strength reaches the whole cluster.
  bool reads_map = false;     ///< Of a tensor map, which has a proxy of its own.
  bool counts = false;        ///< An atomic add, inc or dec that names no order.
  bool loads = false;         ///< A load and nothing else.
  bool compares = false;      ///< atom.cas
  bool observes = false;      ///< An atomic whose result is used.
};

struct MatrixShape {
  int m = 0, n = 0, k = 0;
  PtxType a, b, c, d;
  int a_registers = 0, b_registers = 0;
};

/// An argument or a result of a call: a register, or bytes of the function's frame.
struct Slot {
  std::optional<Operand> value;
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

/// All of a step that its common path does not need.
struct Detail {
  std::vector<Operand> out;
  std::vector<Operand> in;
  Scalar scalar = nullptr;
  Handler inner = nullptr;
  bool (*is_ready)(Warp& warp, const DecodedInstruction& step, Mask lanes) = nullptr;
  Propagation spread = Propagation::whole;
  Meaning meaning;
  PtxType type;
  PtxType source_type;
  RoundingMode rounding = RoundingMode::nearest;
  uint32_t mode = 0;  ///< The instruction's own.
  MemoryTraits memory;
  MatrixShape matrix;
  std::vector<uint32_t> targets;
  std::vector<Slot> arguments;
  std::vector<Slot> results;
  std::string lacking;

  std::string_view opcode;
  int ptx_line = 0;
  int location = -1;
  bool starts_statement = false;
  bool in_library = false;    ///< Its line is none of the user's, so findings blame its caller.
  bool in_loop_test = false;  ///< A branch that decides whether a loop goes on.
  bool ever_ran = false;
};

struct alignas(64) DecodedInstruction {
  Handler run = nullptr;
  Detail* detail = nullptr;
  std::array<RegisterRow, 8>
      rows{};  ///< Low and high, of the first result and the first three inputs.
  RegisterRow guard = zero_row;
  uint32_t accessor = 0;  ///< Its number among the steps that may use memory.
  Flow flow = Flow::plain;
  bool negated = false;
  bool joins = false;  ///< Other paths may arrive here.
};

/// Lanes that have parted run in the order of their ranks, which brings them together again.
struct Rank {
  uint32_t forward = 0;
  uint32_t again = 0;  ///< For lanes that come back to a loop's head: after all of its body.
};

struct Routine {
  const PtxFunction* function = nullptr;
  uint32_t entry = 0;
  uint32_t end = 0;
  RegisterRow frame_row = zero_row;
  RegisterRow first_row = 0;  ///< Its rows that outlive a basic block.
  RegisterRow end_row = 0;
  uint32_t frame_bytes = 0;
  uint32_t frame_alignment = 16;
  uint32_t local_bytes = 0;  ///< The part of its frame that is .local variables.
  std::vector<Slot> parameters;
  std::vector<Slot> results;
};

/// Variables lie far apart in shared addresses, so that a stray index cannot reach a neighbour.
/// The low bits of an address are its offset in the block's memory, and so decide its bank.
inline constexpr int shared_spacing = 19;
/// In a cluster, an address has its block's rank here. Programs rely on that to reach a peer.
inline constexpr int rank_shift = 24;
inline constexpr uint32_t rank_field = 15U << rank_shift;

struct SharedVariable {
  std::string_view name;
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

/// A register that a warp is born with, such as %tid.x.
struct SpecialRow {
  void (*fill)(Warp& warp, const SpecialRow& special) = nullptr;
  int component = 0;
  RegisterRow row = zero_row;
  bool follows_block = false;  ///< Or else it is the same in every cluster.
};

struct Code {
  std::vector<DecodedInstruction> steps;
  std::deque<Detail> details;
  std::vector<Rank> ranks;
  std::vector<Routine> routines;  ///< The kernel first.
  std::unordered_map<uint32_t, uint32_t> routine_of_function;
  std::vector<PtxLocation> locations;
  RegisterRow rows = reserved_rows;
  uint32_t accessors = 0;
  std::vector<std::pair<RegisterRow, uint32_t>> constants;
  std::vector<SpecialRow> specials;
  std::vector<SharedVariable> shared{1};  ///< The dynamic memory first.
  uint32_t static_shared_bytes = 0;
  std::optional<size_t> reserved_shared;  ///< The variable that starts as zeros, if there is one.
  bool orders_blocks = false;    ///< It has a way to order one block's accesses before another's.
  bool orders_threads = false;   ///< It has a way to order only some of a block's warps.
  bool orders_clusters = false;  ///< It has a fence or a release whose scope is the cluster.
  bool has_agents = false;       ///< Of asynchronous work that may outlast the block's barrier.
  bool has_warpgroup_products = false;
  bool has_tensor_memory = false;
  bool has_relaxed_barriers = false;
  bool waits = false;   ///< It has a loop that ends on what an atomic or a flag holds.
  bool counts = false;  ///< It has an atomic that may draw a ticket.
  /// One store's lanes, in any warps, may put different values at one shared address.
  bool lanes_may_compete = false;

  [[nodiscard]] uint32_t index(const DecodedInstruction& step) const {
    return &step - steps.data();
  }
};

// The upper halves of generic addresses that are not global.
inline constexpr uint32_t shared_window = 0x8000;
inline constexpr uint32_t local_window = 0x8001;
inline constexpr uint32_t parameter_window = 0x8002;
inline constexpr uint32_t function_window = 0x8003;

/// 0 for a space whose addresses are generic already.
constexpr uint32_t window_of(Space space) {
  return space == Space::shared      ? shared_window
         : space == Space::local     ? local_window
         : space == Space::parameter ? parameter_window
                                     : 0;
}

constexpr uint64_t in_window(uint32_t window, uint32_t offset) {
  return uint64_t{window} << 32 | offset;
}

/// Copies a step's first operands to where its handler looks for them.
void cache_rows(DecodedInstruction& step);

}  // namespace assay::emulator
