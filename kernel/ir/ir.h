// The kernel IR: typed vector values in structured loops, with no raw text.
// An access keeps one index for each axis, linear in the symbols, so that a solver can judge it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "domains/tensor/size.h"
#include "domains/tensor/type.h"

namespace assay::kernel {

/// Its symbols are the kernel's parameters and loop variables.
using Index = Size;

/// Spreads a tile's rows over the banks of shared memory: in row r, the runs of `run` elements
/// trade places by an exclusive or with (r / rows) % period. Indices stay as they are.
struct Swizzle {
  int64_t run = 1;
  int64_t rows = 1;
  int64_t period = 1;
};

inline constexpr int64_t scratch_alignment = 64;

/// Whole numbers, ends included.
struct Bounds {
  WideInt low = 0;
  WideInt high = 0;
};

struct Buffer {
  enum class Role : uint8_t {
    input,
    output,
    updated,  ///< Holds values already, of which stores replace some.
    totals,   ///< Holds values already, and changes only by AtomicAdd.
    scratch,  ///< A thread's own.
    shared,   ///< By the threads of one task.
  };

  Role role = Role::input;
  Type type = Type::f32;  ///< Never bool: those are stored as u8.
  Shape shape;
  Shape strides;
  int64_t alignment = 1;  ///< The first element's address is a multiple of this many bytes.
  Swizzle swizzle;
  int phase = 0;             ///< Shared buffers of different phases take turns in the same memory.
  std::optional<int> alias;  ///< The buffer that is the same memory, element for element.
  /// Of its values. The verifier presumes them of an input, and holds every store to them.
  std::optional<Bounds> bounds;
  /// A hint: from this size on, stores to it go past the cache.
  std::optional<int64_t> uncached_bytes;

  /// The caller gives its memory.
  [[nodiscard]] bool is_argument() const { return role < Role::scratch; }
};

/// Lane l touches `indices`, moved by l along `lane_axis`, if l is less than `count`. Other lanes
/// load zero and store nothing. Without a lane axis every lane is the one element.
struct Access {
  int buffer = 0;
  Shape indices;
  std::optional<size_t> lane_axis;
  Index count = 1;
  std::optional<int64_t> width;  ///< Its number of lanes, where that is not the kernel's.
  bool aligned = false;          ///< Its lanes may move as one word, with no test of their address.
};

/// A reduction: a box of terms, which are combined along one of its axes.
struct ReductionDomain {
  enum class Order : uint8_t {
    ascending,
    tree,  ///< Terms are dealt to lanes or threads, whose results are combined at the end.
    any,   ///< As atomic additions happen to land.
  };
  /// A term exists only if its index along `axis` is at most that along `limit`, plus `offset`.
  struct Triangle {
    size_t axis = 0;
    size_t limit = 0;
    Index offset;
  };

  std::string name;
  Shape shape;
  size_t axis = 0;
  Order order = Order::ascending;
  /// The kernel also takes terms that do not exist, after making them neutral.
  bool padded = false;
  std::optional<Triangle> triangle;
  std::map<int, size_t> sources;  ///< The buffers that hold its terms, each with its own `axis`.
  bool exact = false;  ///< Its running sums are of residues, and may neither wrap nor round.
  /// A Branch with a condition may skip terms: those that a certificate shows to be zero, or all of
  /// a reduction that only works another's sums out again.
  bool skips = false;
};

/// The terms that one statement takes. Those of results outside the reduction's box are dropped
/// later.
struct Terms {
  int reduction = 0;
  Shape first;
  Shape counts;
};

enum class Operation : uint8_t {
  literal,   ///< The bit pattern `bits` in every lane.
  index,     ///< `index`, plus the lane's number times `bits`.
  load,      ///< With a `width`, that many narrow elements, as lanes of u32.
  variable,  ///< A copy of its operand that Assign may change.
  add,       ///< Integers wrap.
  subtract,
  multiply,
  divide,  ///< Integers truncate, and the quotient must exist.
  fused_multiply_add,
  square_root,
  scale,  ///< a * 2^b, rounded once, for a in [1/4, 2] and a whole b within twice the exponents.
  greater_of,  ///< a > b ? a : b
  lesser_of,   ///< a < b ? a : b
  equal,
  not_equal,
  less,
  less_equal,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,  ///< By `bits`.
  shift_right,
  select,
  convert,  ///< As in C. The 16-bit floats convert to and from f32 only.
  reinterpret,
  shuffle,            ///< Lane l is lane `lanes[l]` of the two operands side by side.
  multiply_high,      ///< The upper word of the product of two u32, or of two u64.
  pair_of_shorts,     ///< Two i32 that fit 16 bits, as the low and the high half of an i32.
  add_pair_products,  ///< c + a.low * b.low + a.high * b.high, for two such pairs and an i32.
  add_low_product,    ///< c + a * b mod 2^half_product_bits, for i64 factors of that many bits.
  add_high_product,   ///< c + the rest of that product, shifted down.
  /// c plus the four products of the unsigned bytes of a u32 and the signed bytes of another.
  add_byte_products,
  /// In each half of a u32, c plus the two products of a's bytes, which are below 128, and b's
  /// signed ones. The halves wrap apart.
  add_byte_pairs,
  /// The f32 c plus the two products of the bf16 halves of two u32. Subnormals may count as zeros.
  add_bf16_products,
  // The rest are for GPUs. All threads of a wave take part in the first two.
  from_partner,  ///< The operand in the thread whose place in the wave differs in the bits `bits`.
  from_thread,   ///< The operand in the thread whose place in the wave is `index`.
  power_of_two,  ///< 2^a in f32, to 2 ulp. A subnormal result may be zero.
  pair_of,       ///< Two f32, rounded to the 16-bit Type `bits`, as the low and high half of a u32.
  pick_bytes,    ///< Byte i is that byte of two u32 which the third's hexadecimal digit i names.
};

std::string_view name_of(Operation operation);
size_t operand_count(Operation operation);

inline constexpr int half_product_bits = 52;

struct Define {
  int value = 0;
  Operation operation = Operation::literal;
  std::vector<int> operands;
  uint64_t bits = 0;
  Index index;
  Access access;
  std::vector<int> lanes;
};

struct Assign {
  int variable = 0;
  int value = 0;
  std::optional<Terms> terms;
};

struct Store {
  Access access;
  int value = 0;
  std::optional<Terms> terms;
};

/// A hint that this memory will soon be needed. It touches nothing, so it may be out of bounds.
struct Prefetch {
  Access access;
  bool nearest = true;  ///< Into the first-level cache, and else into the second.
};

/// Moves one thread's vector, from and to a lane axis. Lanes past the source's count become zero.
struct Copy {
  Access from;
  Access to;
  bool asynchronous = false;  ///< Into shared memory, where it lands before a later `await`.
};

struct AtomicAdd {
  Access access;
  int value = 0;
  std::optional<Terms> terms;
};

struct Synchronise {
  enum class Kind : uint8_t {
    task,    ///< A barrier for all of the task's threads.
    wave,    ///< A barrier for one wave.
    commit,  ///< Closes a group of the thread's asynchronous copies.
    await,   ///< Waits until only the last `pending` groups may be unfinished.
  };

  Kind kind = Kind::task;
  int pending = 0;
};

/// A wave loads four matrices of 8 rows of 16 bytes. Each thread names one row, and gets one word
/// of each matrix, which may first be transposed as 16-bit elements.
struct LoadFragments {
  Access row;
  Access words;
  bool transposed = false;
};

/// A wave adds a product on its matrix unit. Each thread gives its words of the two operands and
/// its sums, in the unit's own layout. On NVIDIA's, f32 stands for TF32.
struct MultiplyFragments {
  Type type = Type::f16;
  Access left;
  Access right;
  std::vector<Access> sums;
  std::vector<Terms> terms;  ///< For each of the sums.
};

/// The threads that multiply tiles together, and the rows of the product that they hold.
inline constexpr int64_t group_threads = 128;
inline constexpr int64_t group_rows = 64;
/// What a tensor copy can do.
inline constexpr size_t most_mapped_axes = 5;
inline constexpr int64_t panel_row_bytes = 128;
inline constexpr int64_t most_panel_rows = 256;
/// The swizzle of a panel repeats after 8 rows.
inline constexpr int64_t panel_alignment = 8 * panel_row_bytes;

/// A tile of a product's operand that tensor copies fill. Its lines are rows of a left operand, or
/// columns of a right one. Its buffer is [stages, panels, rows, 128 bytes], and the panels lie side
/// by side along the source's contiguous axis. No Access may name that buffer.
struct StagedTile {
  int source = 0;
  int buffer = 0;
  size_t line_axis = 0;  ///< Of the source.
  size_t depth_axis = 0;
  bool along_depth = true;  ///< Which of the two is contiguous.

  [[nodiscard]] size_t column_axis() const { return along_depth ? depth_axis : line_axis; }
  [[nodiscard]] size_t row_axis() const { return along_depth ? line_axis : depth_axis; }
};

/// A ring of stages in shared memory. One more thread than the task's own, the producer, runs
/// ahead through the task's loops and fills them.
struct Pipeline {
  int64_t stages = 1;
  std::vector<StagedTile> tiles;
  int barriers = 0;  ///< A shared u64[2, stages], which no Access may name.
};

/// The task takes hold of a pipeline's next stage. Each tile there has its source's elements from
/// its corner on, and zeros for those outside the source.
struct Receive {
  int pipeline = 0;
  std::vector<Shape> corners;
};

/// Gives back the oldest stage that the task holds, if it holds more than `kept`.
struct Release {
  int pipeline = 0;
  int kept = 0;
};

/// A group of threads starts a product of the tiles that were last received. It goes on until an
/// AwaitProducts covers it.
struct MultiplyTiles {
  int left = 0;  ///< A staged tile's buffer, or each thread's words: u32[depth / 16, 4].
  Index first_row;
  int right = 0;
  int64_t depth = 0;
  int sums = 0;      ///< Each thread's f32[2, columns / 4], laid out as for MultiplyFragments.
  bool adds = true;  ///< Or else it replaces them.
  Terms terms;       ///< Of the whole group.
};

/// Waits until only the last `pending` products may be unfinished. Those of the scratch `buffers`
/// that none of them uses are then the thread's again.
struct AwaitProducts {
  int pending = 0;
  std::vector<int> buffers;
};

/// Gives a symbol the value of an integer read from memory. The kernel stops with a fault unless
/// it is in [0, limit).
struct Bind {
  int symbol = 0;
  int value = 0;
  Index limit;
};

/// The kernel stops with a fault if the condition holds in any lane.
struct Trap {
  int condition = 0;
};

struct Statement;
using Block = std::vector<Statement>;

/// The symbol runs from 0 to `extent` - 1.
struct Loop {
  int symbol = 0;
  Index extent;
  Block body;
  bool unrolled = false;  ///< In full, so that scratch buffers that it indexes can be registers.
};

/// Runs the body if `slack` >= 0.
struct Branch {
  Index slack;
  Block body;
  /// A bool that must also hold, in some lane. The body then writes only scratch and variables.
  std::optional<int> condition;
};

struct Statement {
  std::variant<Define, Assign, Store, Prefetch, Bind, Trap, Loop, Branch, Copy, AtomicAdd,
               Synchronise, LoadFragments, MultiplyFragments, Receive, Release, MultiplyTiles,
               AwaitProducts>
      what;
};

/// Nested ones too.
void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit);

/// No axis of a kernel's buffers is longer.
inline constexpr int64_t longest_axis = int64_t{1} << 48;

struct Parameter {
  int symbol = 0;
  bool is_extent = false;  ///< From 0 to `most`. The others are strides, and numbers for the data.
  int64_t most = longest_axis;
};

struct GridAxis {
  int symbol = 0;
  Index extent;
};

/// A value that kernel/builders/modular.h reduced. By its method's theorem it is in [0, modulus).
struct Reduced {
  enum class Method : uint8_t { mask, sum, barrett, shoup };

  int value = 0;
  Method method = Method::mask;
  uint64_t modulus = 0;
  std::optional<int> operand;  ///< What was reduced, if it may not have wrapped or rounded.
};

/// Each point of the grid is a task. Tasks run in any order, and in each the body runs once for
/// each point of `threads`, side by side. Scratch and shared buffers start with unknown contents.
struct Kernel {
  int lanes = 1;
  int lane_bytes = 4;  ///< The size of the widest type in a lane.
  std::vector<Parameter> parameters;
  std::vector<Buffer> buffers;  ///< A launch passes those that are arguments, in this order.
  std::vector<GridAxis> grid;
  std::vector<GridAxis> threads;  ///< Of constant extents. Neighbours along the last form waves.
  std::vector<Type> value_types;
  int symbol_count = 0;
  Block body;
  std::vector<ReductionDomain> reductions;
  int64_t wave = 1;
  bool narrow_indices = false;  ///< They are computed in 32 bits wherever they fit.
  std::vector<Reduced> reduced;
  std::vector<std::string> theorems;  ///< In proofs/, on which its way of multiplying rests.
  std::vector<Pipeline> pipelines;
  /// With pipelines: a launch has a block for each multiprocessor, which takes task after task.
  bool persistent = false;

  /// Where each scratch buffer starts, in bytes, and then where the last ends.
  [[nodiscard]] Shape scratch_offsets() const;
  /// The same for the shared buffers.
  [[nodiscard]] Extents shared_offsets() const;
  [[nodiscard]] int64_t thread_count() const;
  /// With the producer's group, if there is one.
  [[nodiscard]] int64_t block_threads() const {
    return thread_count() + (pipelines.empty() ? 0 : group_threads);
  }
  /// A thread's number in its task.
  [[nodiscard]] Index thread() const;
};

/// A staged tile, with its sizes.
struct TileGeometry {
  int pipeline = 0;
  const StagedTile* tile = nullptr;
  Type type = Type::f16;
  int64_t panels = 0;
  int64_t rows = 0;

  [[nodiscard]] int64_t row_length() const { return panel_row_bytes / byte_size(type); }
  [[nodiscard]] int64_t panel_bytes() const { return rows * panel_row_bytes; }
  [[nodiscard]] int64_t lines() const { return tile->along_depth ? rows : panels * row_length(); }
  [[nodiscard]] int64_t depth() const { return tile->along_depth ? panels * row_length() : rows; }
};

/// None if no pipeline fills the buffer.
std::optional<TileGeometry> staged_in(const Kernel& kernel, int buffer);

/// The source's axes in the order of the tile's tensor map: the contiguous one, that of the rows,
/// and the others that are longer than 1.
std::vector<size_t> mapped_axes(const Kernel& kernel, const StagedTile& tile);

/// It checks indices or divisors in the data.
bool can_fault(const Kernel& kernel);

/// Of a kernel for a CPU.
std::set<size_t> buffers_loaded(const Kernel& kernel);

/// Changes with everything that the kernel holds.
std::string digest_of(const Kernel& kernel);

}  // namespace assay::kernel
