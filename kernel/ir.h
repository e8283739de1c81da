// The kernel IR: typed vector values in structured loops, with no raw text.
// An access keeps one index for each axis, linear in the symbols, so that a solver can judge it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "domains/size.h"
#include "domains/type.h"

namespace assay::kernel {

/// Its symbols are the kernel's parameters and loop variables.
using Index = Size;

struct Buffer {
  enum class Role : uint8_t { input, output, scratch };

  Role role = Role::input;
  Type type = Type::f32;  ///< Never bool: those are stored as u8.
  Shape shape;
  Shape strides;
};

/// Lane l touches `indices`, moved by l along `lane_axis`, if l is less than `count`. Other lanes
/// load zero and store nothing. Without a lane axis every lane is the one element.
struct Access {
  int buffer = 0;
  Shape indices;
  std::optional<size_t> lane_axis;
  Index count = 1;
};

enum class Operation : uint8_t {
  literal,  ///< The bit pattern `bits` in every lane.
  index,    ///< `index`, plus the lane's number times `bits`.
  load,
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
  shuffle,  ///< Lane l is lane `lanes[l]` of the two operands side by side.
};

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
};

struct Store {
  Access access;
  int value = 0;
};

/// A hint that this memory will soon be needed. It touches nothing, so it may be out of bounds.
struct Prefetch {
  Access access;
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

/// What a loop is part of, if it takes terms of a reduction.
struct ReductionOrder {
  enum class Order : uint8_t {
    sequential,  ///< Each lane takes its own result's terms in ascending order.
    lane_tree,   ///< Terms are dealt to the lanes, which are combined in a tree at the end.
  };

  size_t axis = 0;  ///< Of the first buffer that is reduced over.
  Index extent;
  Order order = Order::sequential;
};

struct Statement;
using Block = std::vector<Statement>;

/// The symbol runs from 0 to `extent` - 1.
struct Loop {
  int symbol = 0;
  Index extent;
  std::optional<ReductionOrder> reduction;
  Block body;
};

/// Runs the body if `slack` >= 0.
struct Branch {
  Index slack;
  Block body;
};

struct Statement {
  std::variant<Define, Assign, Store, Prefetch, Bind, Trap, Loop, Branch> what;
};

struct Parameter {
  int symbol = 0;
  bool is_extent = false;  ///< Never negative. The others are strides.
};

struct GridAxis {
  int symbol = 0;
  Index extent;
};

/// The body runs once for each point of the grid, in any order and on any thread, each time with
/// scratch buffers whose contents are unknown.
struct Kernel {
  int lanes = 1;
  int lane_bytes = 4;  ///< The size of the widest type in a lane.
  std::vector<Parameter> parameters;
  std::vector<Buffer> buffers;  ///< Scratch buffers come last.
  std::vector<GridAxis> grid;
  std::vector<Type> value_types;
  int symbol_count = 0;
  Block body;

  /// Where each scratch buffer starts, in bytes, and then where the last ends.
  [[nodiscard]] Shape scratch_offsets() const;
};

}  // namespace assay::kernel
