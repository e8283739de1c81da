// One node of the semantic graph: an operation of the core, with the attributes of its kind.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "domains/algebra/domain.h"
#include "domains/tensor/size.h"
#include "domains/tensor/type.h"
#include "support/error.h"

namespace assay {

using NodeId = int;

struct Recurrence;
struct Tensor;

/// Each comment names the attributes that such a node has, in brackets.
enum class Op : uint8_t {
  input,        ///< [InputPosition]
  constant,     ///< [Constant] A scalar.
  size,         ///< [Size] That number, as a scalar.
  iota,         ///< [Axis] Each element's index along it.
  elementwise,  ///< [Primitive] On operands of the node's shape.
  cast,         ///< Rounds, saturates or wraps to the node's type.
  reduce,       ///< [Reduce] The axis stays, with extent 1.
  scan,         ///< [Axis] Running sums.
  contract,     ///< [Contraction] [..., M, K] times [..., K, N].
  transpose,    ///< [Permutation] Axis j is the operand's axis permutation[j].
  reshape,      ///< The same elements in the same order.
  broadcast,    ///< Repeats axes of extent 1. The rank stays.
  slice,        ///< [Slice]
  concat,       ///< [Axis] The operands, one after another.
  // An index has one axis, and names whole slices along the axis; or it has them all, and names one
  // element of its own line. An index out of range is an error.
  gather,       ///< [Axis] (x, index): what the index names in x.
  scatter_add,  ///< [Axis] (x, index, source): x, with source[j] added to x[index[j]].
  call,         ///< [CompositeCall] It means what its body means.
  scatter,      ///< [Axis] As scatter_add, but source[j] replaces x[index[j]], and the last j wins.
  argsort,      ///< [Axis] The positions by rising value, NaN last, and ties by position.
  /// Of bools: a row of coordinates for each true element, in order, then rows of -1 up to the
  /// number of elements. It can only be an output, which leaves assay without those last rows.
  nonzero,
  factor,  ///< [Factorisation] Its results, packed in one matrix.
  table,   ///< [IndexTable] Constants, along one axis.
  /// (real part, imaginary part). The builder expands whatever is done to it, so no output
  /// depends on this node, and no other node has a complex type.
  complex,
  algebra,      ///< [Algebra] What only the exact domains have.
  placeholder,  ///< [Placeholder] In a scan's body, a state or one step of a sequence.
  recurrence,   ///< [Recurrence] The operands are what its loop reads from outside.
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
  /// A float's pattern as an unsigned integer of its size, or the reverse. A NaN has any NaN's
  /// pattern, and a zero that is computed has either sign.
  bitcast,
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

/// The operators that an error bound or a lowering rule knows as a whole.
enum class Composite : uint8_t { mean, variance, softmax, log_softmax, logsumexp, attention };

std::string_view name_of(Op op);
std::string_view name_of(Reduction reduction);
std::string_view name_of(Composite composite);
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

struct InputPosition {
  int position = 0;
};

/// A decimal, inf, nan or pi. In an exact domain it is a whole number or a fraction, and for a word
/// residue the residue itself.
struct Constant {
  std::string text;
};

struct Axis {
  int axis = 0;
};

struct Reduce {
  Reduction reduction = Reduction::sum;
  int axis = 0;
};

struct Contraction {
  bool causal = false;  ///< Row i takes the terms k <= i only.
};

using Permutation = std::vector<int>;

/// Every `step`-th element from `start` on. The step may be negative.
struct Slice {
  int axis = 0;
  Size start;
  int64_t step = 1;
};

struct CompositeCall {
  Composite composite = Composite::mean;
  NodeId body = -1;
  int axis = 0;
  bool causal = false;
};

struct IndexTable {
  std::shared_ptr<const Tensor> indices;
  std::string hash;
};

struct Placeholder {
  int number = 0;      ///< Keeps it apart from all others.
  NodeId source = -1;  ///< The initial state or the sequence that it was declared with, if any.
};

using Attributes =
    std::variant<std::monostate, InputPosition, Constant, Size, Axis, Primitive, Reduce,
                 Contraction, Permutation, Slice, CompositeCall, Factorisation, IndexTable, Algebra,
                 Placeholder, std::shared_ptr<const Recurrence>>;

/// Keeps a node from being merged with an equal one. It changes no value.
struct Tag {
  enum class Kind : uint8_t {
    plain,
    tie,        ///< A `where` in a derivative, between subgradients that are equally right.
    condition,  ///< A matrix that is singular if a condition fails. `text` says which.
    mask,       ///< Bools that a kernel draws for itself. The node's own value keeps everything.
  };

  std::string text;
  Kind kind = Kind::plain;
};

/// Where `allow narrow` lets a kernel round a value. graph/rounding.h has the other points.
enum class RoundingPoint : uint8_t { none, operator_result, attention_scores };

/// The operators whose inner nodes get an error bound, a rewrite or a schedule of their own.
enum class OperatorFamily : uint8_t { other, max, softmax, attention, attention_variant };

struct Node {
  Op op = Op::input;
  Type type = Type::f32;
  Shape shape;
  std::vector<NodeId> operands;
  Attributes attributes;
  /// Made of literals and dims only, so it takes the type of whatever it meets.
  bool literal = false;
  /// If it is exact, `type` only stores the values, and arithmetic is the domain's.
  Domain domain;
  Tag tag;
  bool is_in_a_body = false;  ///< It depends on a placeholder, so it has a value at each step.

  // The rest says where the node came from. It changes no value, but error bounds depend on the
  // first three, so the graph's hash covers those.
  RoundingPoint rounding = RoundingPoint::none;
  std::string origin;                             ///< The operator that the user called.
  OperatorFamily family = OperatorFamily::other;  ///< That operator's.
  Place place;
  std::string name;  ///< What the user called the result, if anything.

  /// Asking a node for attributes of another kind is a bug, and throws.
  template <class Kind>
  [[nodiscard]] const Kind& get() const {
    const Kind* found = std::get_if<Kind>(&attributes);
    if (found == nullptr) fail_on_attribute();
    return *found;
  }
  [[nodiscard]] Primitive primitive() const { return get<Primitive>(); }
  [[nodiscard]] Reduction reduction() const { return get<Reduce>().reduction; }
  [[nodiscard]] Factorisation factorisation() const { return get<Factorisation>(); }
  [[nodiscard]] Algebra algebra() const { return get<Algebra>(); }
  [[nodiscard]] const Permutation& permutation() const { return get<Permutation>(); }
  [[nodiscard]] const Slice& slice() const { return get<Slice>(); }
  [[nodiscard]] const CompositeCall& call() const { return get<CompositeCall>(); }
  [[nodiscard]] const std::string& constant() const { return get<Constant>().text; }
  [[nodiscard]] const Size& size() const { return get<Size>(); }
  [[nodiscard]] const Tensor& table() const { return *get<IndexTable>().indices; }
  [[nodiscard]] const Recurrence& recurrence() const {
    return *get<std::shared_ptr<const Recurrence>>();
  }
  [[nodiscard]] int input() const { return get<InputPosition>().position; }
  /// Of any kind that has one.
  [[nodiscard]] int axis() const;

  // These may be asked of any node.
  [[nodiscard]] bool is(Composite composite) const;
  [[nodiscard]] bool is_causal() const;
  /// The size that it stands for, a slice's start, or a recurrence's steps. Null for other kinds.
  [[nodiscard]] const Size* size_attribute() const;
  [[nodiscard]] bool is_operator_result() const {
    return rounding == RoundingPoint::operator_result;
  }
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
  /// Everything that gives it meaning, but for its operands. Graph hashes in stored evidence are
  /// made of it, so its form is fixed.
  [[nodiscard]] std::string signature() const;

 private:
  [[noreturn]] void fail_on_attribute() const;
};

/// With its symbols by number.
std::string unnamed_text(const Shape& shape);

}  // namespace assay
