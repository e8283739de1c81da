// The semantic graph: what to compute, as a function over the reals, in a small closed core.
// Nodes are in topological order. Nothing here says how to compute it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/node.h"

namespace assay {

class ValueTable;

struct Gluing;

/// A size that ranges over low, low + step, ... up to high. The ends may use earlier dims.
struct Dim {
  std::string name;
  Size low;
  Size high;
  int64_t step = 1;
  Place place;
  std::vector<int64_t> values;  ///< Rising. If there are any, it takes only these of its range.
};

struct Layout {
  Shape strides;
  int64_t alignment = 256;
  bool is_free = false;  ///< A user's kernel must take any other strides too.
};

/// An end of an input's range: a number as it was written, or else a size.
struct Limit {
  std::string number;
  Size size;

  [[nodiscard]] long double value(const std::vector<int64_t>& dims) const;
};

/// What holds between the elements of an input. Its special values and its garbage are exempt.
struct Promises {
  enum class Distinct : uint8_t { no, in_rows, everywhere };

  Distinct distinct = Distinct::no;
  bool sorted = false;     ///< Its rows never fall.
  bool offsets = false;    ///< They are sorted, and run from one end of its range to the other.
  bool symmetric = false;  ///< In its last two axes.
  /// Each element of the diagonal exceeds the sum of the other magnitudes in its row or its column.
  bool dominant = false;

  bool operator==(const Promises&) const = default;
  /// As the clauses of a graph file.
  [[nodiscard]] std::vector<std::string> words() const;
};

struct Input {
  std::string name;
  NodeId node = -1;
  Layout layout;
  std::optional<std::pair<Limit, Limit>> range;
  std::vector<double> specials;  ///< Infinities, NaN or sentinels that it may also hold.
  std::string weight_name;       ///< Its tensor in a weights file, if it names one.
  Place place;
  bool complex = false;  ///< Its node and its layout have one more axis, of the two parts.
  std::string alias;     ///< What its model calls it.
  Promises promises;
  std::optional<NodeId> garbage;  ///< Bools of its shape: the elements that may hold anything.
};

struct Output {
  std::string name;
  NodeId node = -1;
  Type type = Type::f32;
  Layout layout;
  std::optional<size_t> into;  ///< The input whose buffer it overwrites.
  Place place;
  bool complex = false;  ///< As for an input. `type` is then that of the parts.
  std::string alias;
};

/// A condition on the dims, `slack >= 0`, without which the graph has no meaning.
struct Requirement {
  Size slack;
  std::string message;
  Place place;
};

/// Integers whose bits a `bitcast` reads as floats, as it does the scale inside a block of bytes.
struct Field {
  NodeId integers = -1;
  Type type = Type::f16;
};

/// A dropout's mask that the graph leaves to the kernel.
struct FreeMask {
  NodeId node = -1;
  double kept_share = 1;
};

/// A convolution or a pooling, for a planner with a rule for the whole of it. The nodes alone say
/// what it means.
struct WindowOperator {
  enum class Kind : uint8_t { convolution, maximum, mean };

  Kind kind = Kind::convolution;
  NodeId result = -1;
  NodeId padded = -1;  ///< The input, with its padding.
  Shape kernel, strides, dilations;
  std::optional<NodeId> weight;  ///< As [groups, output channels of each, terms].
  std::optional<NodeId> bias;
};

struct Graph {
  Source source;
  std::vector<Dim> dims;  ///< Dim i is symbol i of every Size.
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<const Gluing>> gluings;  ///< See graph/gluing.h.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Requirement> requirements;
  std::vector<Field> fields;
  std::vector<FreeMask> masks;
  std::vector<WindowOperator> window_operators;
  /// What the handles in this graph's tensors stand for. Null if no domain of it has handles.
  std::shared_ptr<ValueTable> values;

  const Node& operator[](NodeId id) const { return nodes[static_cast<size_t>(id)]; }

  /// The float type that arithmetic must at least have: f64 if the graph mentions one, else f32.
  [[nodiscard]] Type working_type() const;
  /// The float input type of 16 bits or more with the fewest significant bits; the working type if
  /// none has fewer.
  [[nodiscard]] Type narrowest_input_type() const;
  /// The node that a value is a view of.
  [[nodiscard]] const Node& underlying(NodeId id) const;
  [[nodiscard]] bool has(Op op) const;
  /// Whether the node or one of its operands is in an exact domain.
  [[nodiscard]] bool involves_domain(NodeId id) const;
  /// For each node, whether it is `root` or that is computed from it.
  [[nodiscard]] std::vector<bool> behind(NodeId root) const;
  [[nodiscard]] std::vector<bool> behind_outputs() const;
  /// Whether some output goes `into` this input.
  [[nodiscard]] bool is_overwritten(size_t input) const;
  /// Depends on structure and on the positions of dims, inputs and outputs; never on names.
  [[nodiscard]] std::string hash() const;

  /// A dim's one value if it has just one, or else its symbol. With a step it is written as a
  /// number of steps, 8 * floor_div(K, 8), so that K / 2 + K / 2 is seen to be K.
  [[nodiscard]] Size size_of_dim(size_t position) const;
  /// The same size with whole numbers of steps written as dims again, as a user would.
  [[nodiscard]] Size plain(const Size& size) const;

  [[nodiscard]] std::string text(const Size& size) const;
  [[nodiscard]] std::string text(const Shape& shape) const;
};

}  // namespace assay
