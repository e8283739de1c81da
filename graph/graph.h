// The semantic graph: what to compute, as a function over the reals, in a small closed core.
// Nodes are in topological order. Nothing here says how to compute it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "domains/algebra/domain.h"
#include "domains/tensor/size.h"
#include "domains/tensor/type.h"
#include "support/error.h"

namespace assay {

class ValueTable;

using NodeId = int;

struct Gluing;
struct Tensor;

enum class Op : uint8_t {
  input,        ///< The input numbered `axis`.
  constant,     ///< The real number that `text` spells: a decimal, inf, nan or pi. A scalar.
  size,         ///< The number `size`. A scalar.
  iota,         ///< Each element's index along `axis`.
  elementwise,  ///< `primitive` on operands of the node's shape.
  cast,         ///< Rounds, saturates or wraps to the node's type.
  reduce,       ///< `reduction` along `axis`, which stays with extent 1.
  scan,         ///< Running sums along `axis`.
  contract,     ///< [..., M, K] times [..., K, N]. If `causal`, row i takes the terms k <= i only.
  transpose,    ///< Axis j is the operand's axis permutation[j].
  reshape,      ///< The same elements in the same order.
  broadcast,    ///< Repeats axes of extent 1. The rank stays.
  slice,        ///< Every `step`-th element along `axis`, from `size` on. `step` may be negative.
  concat,       ///< The operands, one after another along `axis`.
  // An index has one axis, and names whole slices along `axis`; or it has them all, and names one
  // element of its own line. An index out of range is an error.
  gather,       ///< (x, index): what the index names in x.
  scatter_add,  ///< (x, index, source): x, with source[j] added to x[index[j]].
  call,         ///< The operator `text` on the operands. It means what the node `body` means.
  scatter,      ///< As scatter_add, but source[j] replaces x[index[j]], and the last j wins.
  argsort,      ///< The positions along `axis` by rising value, NaN last, and ties by position.
  /// Of bools: a row of coordinates for each true element, in order, then rows of -1 up to the
  /// number of elements. It can only be an output, which leaves assay without those last rows.
  nonzero,
  factor,  ///< The results of `factorisation`, packed in one matrix.
  table,   ///< The constant indices in `table`, whose hash is `text`.
  /// (real part, imaginary part). The builder expands whatever is done to it, so no output
  /// depends on this node, and no other node has a complex type.
  complex,
  algebra,  ///< `algebra` on the operands, which only the exact domains have.
};

enum class Primitive : uint8_t {
  add,
  sub,
  mul,
  div,
  neg,
  abs,
  square,
  maximum,
  minimum,
  floor,
  round,      ///< Ties go to even.
  remainder,  ///< With the divisor's sign.
  sqrt,       ///< Of integers, rounded down.
  exp,
  exp2,
  expm1,
  log,
  log2,  ///< Of integers, rounded down.
  log1p,
  pow,  ///< As in C. Integers wrap, and their exponent may not be negative.
  sin,
  cos,
  tan,
  asin,
  acos,
  atan2,  ///< (y, x)
  sinh,
  cosh,
  tanh,
  erf,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  shift_left,  ///< A count that is negative, or the width or more, shifts everything out.
  shift_right,
  eq,
  ne,
  lt,
  le,
  where,
  promote,  ///< An integer or a bool as the real number that it is.
};

enum class Reduction : uint8_t { sum, max, min, argmax, product };

/// Of a real A[..., M, N], with K = min(M, N). Each says how its node packs the results.
enum class Factorisation : uint8_t {
  cholesky,          ///< L, with A = L L'. It reads A's lower triangle.
  triangular_solve,  ///< (A, B): X, with A X = B. It reads A's lower triangle.
  solve,             ///< (A, B): X, with A X = B.
  /// [M, N + 1]: L below the diagonal and U from it on; then a column p, with (L U)[i] = A[p[i]].
  lu,
  qr,    ///< [M + N, K]: Q, over R transposed. R's diagonal is not negative.
  svd,   ///< [M + 1 + N, K]: U, over the falling s, over V.
  eigh,  ///< [1 + N, N]: the rising eigenvalues, over V. It reads A's lower triangle.
};

enum class Algebra : uint8_t {
  det,        ///< Of [..., N, N], as [...].
  rank,       ///< Of [..., M, N], as i64[...].
  solve,      ///< (A, B): X, with A X = B.
  valuation,  ///< Of each p-adic element, as i64.
  precision,  ///< The power of p modulo which each element is known, as i64.
  padic_div,  ///< (x, y) in zp: the least q with q y = x.
  pack,       ///< Elements of gf, from their coefficients along the last axis.
  unpack,
};

std::string_view name_of(Primitive primitive);
std::string_view name_of(Algebra algebra);
std::string_view name_of(Factorisation factorisation);
std::vector<Primitive> all_primitives();
int operand_count(Primitive primitive);
/// Whether it is defined on operands of this real type. The type of `where` is its branches'.
bool accepts(Primitive primitive, Type type);
/// The same for an exact domain. The exponent of `pow` is an integer, of a plain type or `int`.
bool accepts(Primitive primitive, const Domain& domain);
constexpr bool is_comparison(Primitive primitive) {
  return primitive >= Primitive::eq && primitive <= Primitive::le;
}
constexpr bool is_transcendental(Primitive primitive) {
  return primitive >= Primitive::exp && primitive <= Primitive::erf;
}
constexpr bool is_bitwise(Primitive primitive) {
  return primitive >= Primitive::bitwise_and && primitive <= Primitive::shift_right;
}

/// The nearest f32, f64 or long double to a constant's text, whatever the locale.
template <class Real>
Real nearest_value(const std::string& constant);

struct Node {
  Op op = Op::input;
  Type type = Type::f32;
  Shape shape;
  std::vector<NodeId> operands;
  Primitive primitive = Primitive::add;
  Reduction reduction = Reduction::sum;
  Factorisation factorisation = Factorisation::cholesky;  ///< `text` has its name.
  int axis = 0;
  std::vector<int> permutation;
  Size size;
  int64_t step = 1;
  std::string text;
  bool causal = false;
  NodeId body = -1;
  std::shared_ptr<const Tensor> table;
  /// Made of literals and dims only, so it takes the type of whatever it meets.
  bool literal = false;
  /// If it is exact, `type` only stores the values, and arithmetic is the domain's. A constant's
  /// text is then a whole number or a fraction, and for a word residue the residue itself.
  Domain domain;
  Algebra algebra = Algebra::det;  ///< `text` has its name.

  // The rest says where the node came from. It changes no value, but error bounds depend on
  // `origin` and `visible`, so the graph's hash covers those.
  Place place;
  std::string origin;    ///< The operator that the user called.
  std::string name;      ///< What the user called the result, if anything.
  bool visible = false;  ///< The result of an operator, not a piece of its definition.

  /// The nodes whose values this one is computed from.
  [[nodiscard]] std::vector<NodeId> sources() const;
  [[nodiscard]] std::string type_name() const { return name_of(type, domain); }
  /// Only moves or renames elements.
  [[nodiscard]] bool is_index_map() const { return op >= Op::transpose && op <= Op::slice; }
  /// Its elements are in memory before any step runs.
  [[nodiscard]] bool is_given() const { return op == Op::input || op == Op::table; }
  /// Its second operand is an index into its first.
  [[nodiscard]] bool takes_index() const {
    return op == Op::gather || op == Op::scatter_add || op == Op::scatter;
  }
  /// Everything that gives it meaning, but for its operands.
  [[nodiscard]] std::string signature() const;
};

/// A size that ranges over low, low + step, ... up to high. The ends may use earlier dims.
struct Dim {
  std::string name;
  Size low;
  Size high;
  int64_t step = 1;
  Place place;
};

struct Layout {
  Shape strides;
  int64_t alignment = 256;
};

/// An end of an input's range: a number as it was written, or else a size.
struct Limit {
  std::string number;
  Size size;

  [[nodiscard]] long double value(const std::vector<int64_t>& dims) const;
};

struct Input {
  std::string name;
  NodeId node = -1;
  Layout layout;
  std::optional<std::pair<Limit, Limit>> range;
  std::vector<double> specials;  ///< Infinities and NaN that it may also hold.
  std::string weight_name;       ///< Its tensor in a weights file, if it names one.
  Place place;
  bool complex = false;  ///< Its node and its layout have one more axis, of the two parts.
  std::string alias;     ///< What its model calls it.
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

struct Graph {
  Source source;
  std::vector<Dim> dims;  ///< Dim i is symbol i of every Size.
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<const Gluing>> gluings;  ///< See graph/gluing.h.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Requirement> requirements;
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
