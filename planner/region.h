// A region: the part of a graph that one step computes, flattened into what a rule needs.
// Index maps have become strides, and the fused operators a list of terms over one loop nest.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "contracts/capability.h"
#include "domains/tensor/tensor.h"
#include "graph/graph.h"

namespace assay {

/// One digit of an index whose elements are not evenly spaced, as a window's rows and columns are.
struct RadixDigit {
  int64_t extent = 0;
  Size stride;

  bool operator==(const RadixDigit&) const = default;
};

/// Elements of a stored value. In a region with an iteration space, it has the iteration space's
/// axes, with extent 1 on those that it does not depend on.
struct View {
  NodeId source = -1;
  Type type = Type::f32;  ///< As stored.
  Shape shape;
  Shape strides;
  Size offset;
  int64_t alignment = 1;  ///< What the address of its first element is a multiple of.
  /// The axes that no one stride walks, each with its digits, outermost first. Their `strides` are
  /// 0.
  std::map<size_t, std::vector<RadixDigit>> digits;
  bool is_constant = false;  ///< It is the same at every call.

  bool operator==(const View&) const = default;
};

/// A value at each point of the iteration space.
struct Term {
  /// One of input (a load of the view numbered `which`), constant, size, iota (along the iteration
  /// space's axis `which`), elementwise, cast, reduce, scan and contract.
  Op op = Op::input;
  Type type = Type::f32;         ///< The graph's type.
  std::vector<size_t> operands;  ///< An `add` of three is a * b + c, fused where the target can.
  size_t which = 0;
  const Node* node = nullptr;
  Domain domain;
};

/// Under `contract reproducible`, term k of a sum goes to running sum k mod this.
inline constexpr int reproducible_sums = 32;
/// A running sum of a reduction or a scan is carried into its total after this many terms.
inline constexpr int64_t terms_in_a_run = 32;
/// Under `contract reproducible` a sum's runs, and a product's, span this many terms of its axis.
inline constexpr int64_t reproducible_run = 4096;

/// Of a convolution or a pooling, whose iteration space is [images, rows, columns, channels,
/// terms].
struct Window {
  struct Axis {
    int64_t size = 1, stride = 1, dilation = 1;
    int64_t before = 0;  ///< The padding. Whatever lies past the input's end is padding too.

    /// In the padded input.
    [[nodiscard]] Size tap_of(const Size& window, const Size& tap) const {
      return window * stride + tap * dilation;
    }
    /// How much of it so many windows span.
    [[nodiscard]] int64_t reach(int64_t windows) const {
      return (windows - 1) * stride + (size - 1) * dilation + 1;
    }
  };

  WindowOperator::Kind kind = WindowOperator::Kind::convolution;
  Axis rows, columns;
  int64_t groups = 1;
  /// If it is not 0, an image is one row of the iteration space, which wraps after so many pixels.
  int64_t width = 0;
  /// These two views have their own axes: [images, rows, columns, channels, 1] and
  /// [groups, 1, 1, output channels of each, terms].
  size_t input = 0, weight = 0;

  [[nodiscard]] int64_t taps() const { return rows.size * columns.size; }
  [[nodiscard]] double filler() const {
    return kind == WindowOperator::Kind::maximum ? -HUGE_VAL : 0;
  }
};

struct Rewrite;

struct Region {
  Pattern pattern = Pattern::elementwise;
  NodeId root = -1;
  Type working = Type::f32;  ///< The type of float arithmetic.
  /// The loop nest. A reduction or a scan runs along its last axis; a matmul's ends in M, N, K,
  /// and recomputed attention's in RecomputedAxes. A block matmul's is M, N, blocks, K of a block.
  /// The patterns from attention on have none: their views are the operands of `core`.
  Shape iteration_space;
  std::vector<Term> terms;  ///< Operands come before their users, and the result is last.
  std::vector<View> views;
  View result;
  Window window;
  const Node* core = nullptr;          ///< The node that gives the pattern its name.
  std::vector<std::string> operators;  ///< As the user called them, in order.
  std::optional<Type> operand_type;    ///< See narrow_factors.
  Type block_operand = Type::i8;       ///< It holds every value of a block matmul's right operand.
  bool is_in_place = false;            ///< The result is the memory of a scatter's first view.
  bool may_flush = false;
  bool may_sum_narrow = false;  ///< Under `allow narrow_accumulate`.
  bool reproducible = false;    ///< It rounds floats, in the order that the contract lays down.
  std::vector<std::pair<const Rewrite*, Type>> rewrites;  ///< Applied to terms of that type.
  std::vector<Domain> domains;  ///< The exact ones that any of its values is in.
  /// Of all the graph's inputs, at the typical sizes. It says which cache they stay in between
  /// runs.
  double given_bytes = 0;
  std::vector<Extents> extreme_dims;   ///< The least and the greatest that the plan is made for.
  std::vector<Extents> declared_dims;  ///< The same with no dim fixed. It must be right for these.

  /// At some size that the graph declares.
  [[nodiscard]] bool may_exceed(int64_t count, const Size& extent) const;
  /// Whether a float sum over this extent may have more terms than `count`.
  [[nodiscard]] bool may_sum_more_than(int64_t count, const Size& extent, Type type) const;
  [[nodiscard]] bool has_iteration_space() const { return pattern < Pattern::attention; }
  [[nodiscard]] bool has_window() const {
    return pattern == Pattern::convolution || pattern == Pattern::depthwise;
  }
  [[nodiscard]] bool takes_index() const {
    return pattern == Pattern::gather || pattern == Pattern::scatter_add ||
           pattern == Pattern::scatter;
  }
  /// The view from which a matmul's operand (0 or 1) is loaded.
  [[nodiscard]] size_t operand_view(size_t side) const;
  /// The term that `core` became.
  [[nodiscard]] size_t core_term() const;
  /// Every type that a value has on the way from the views to the result.
  [[nodiscard]] std::vector<Type> types() const;
};

/// The result is contiguous along one axis of the iteration space, and some view along another.
struct Crossing {
  size_t along = 0;
  size_t across = 0;

  [[nodiscard]] bool is_made_by(const View& view) const {
    return view.strides[across] == 1 && view.shape[across] != 1 && view.shape[along] != 1 &&
           view.strides[along] != 1;
  }
};

std::optional<Crossing> crossing_of(const Region& region);

/// A division or a power in an exact domain. Either may need an inverse that does not exist.
bool divides_exactly(const Node& node);

/// Fills in `domains`.
void note_domains(Region& region, const Graph& graph);

/// Records the operator that a node is the result of. Call it from the last node to the first.
void note_operator(Region& region, const Node& node);

/// Drops axes of extent 1 and merges neighbours that every view walks as one. Where it can, it
/// makes an axis of each digit.
void simplify_iteration_space(Region& region);

/// Makes an axis take in the one before it, which is left with extent 1, if every view allows.
bool merge_axes(Region& region, size_t inner);

/// Axis i becomes what `order[i]` was; -1 makes a new axis of extent 1.
void reorder_iteration_space(Region& region, const std::vector<int>& order);

}  // namespace assay
