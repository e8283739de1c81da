// Notation for writing operator definitions as formulas, and the families that use it.
// Only graph/ includes this.
#pragma once

#include <vector>

#include "graph/operators/operators.h"

namespace assay {

/// A node together with its builder, so that it can be used with + - * /.
struct Symbolic {
  GraphBuilder* builder;
  NodeId id;

  const Node* operator->() const { return &(*builder)[id]; }
  [[nodiscard]] Symbolic with(NodeId other) const { return {builder, other}; }
  [[nodiscard]] Symbolic number(const std::string& text) const {
    return with(builder->number(text));
  }
  [[nodiscard]] Symbolic number(const Size& size) const { return with(builder->number(size)); }
  [[nodiscard]] Symbolic number(int whole) const { return number(Size(whole)); }
  [[nodiscard]] Size extent(int along) const { return builder->extent(id, along); }
  [[nodiscard]] int rank() const { return builder->rank(id); }
  [[nodiscard]] Symbolic reshaped(const Shape& shape) const {
    return with(builder->reshape(id, shape));
  }
  [[nodiscard]] Shape shape() const { return (*this)->shape; }
  [[nodiscard]] std::string shape_text() const { return builder->graph.text(shape()); }
  /// Counts a negative axis from the end.
  [[nodiscard]] int axis(int64_t given) const { return builder->checked_axis(id, given); }
  [[nodiscard]] Symbolic cast_to(Type type) const { return with(builder->cast(id, type)); }
  [[nodiscard]] Symbolic cast_to(const Domain& domain) const {
    return with(builder->cast(id, domain));
  }
  [[nodiscard]] Symbolic cast_like(Symbolic like) const {
    return with(builder->cast_like(id, like.id));
  }
  /// Of a fixed width, unlike the words that store an exact domain.
  [[nodiscard]] bool is_plain_integer() const {
    return is_integer((*this)->type) && !(*this)->domain.is_exact();
  }
  /// `shape` is taken by value, since a node's own moves as the graph grows.
  [[nodiscard]] Symbolic repeated(Shape shape) const;
  [[nodiscard]] Symbolic permuted(const std::vector<int>& order) const {
    return with(builder->transpose(id, order));
  }
  [[nodiscard]] Symbolic sliced(int along, const Size& start, const Size& count) const {
    return with(builder->slice(id, axis(along), start, count, 1));
  }
  /// With other extents in place of one axis.
  [[nodiscard]] Symbolic split(int along, const Shape& extents) const;
  /// With an axis of extent 1 at this position of the result.
  [[nodiscard]] Symbolic unsqueezed(int position) const;
  /// 0, 1, ... up to `count`, along an axis that has `after` axes of extent 1 behind it.
  [[nodiscard]] Symbolic range(const Size& count, int after = 0) const;
  /// A whole number of this value's type, with a shape.
  [[nodiscard]] Symbolic filled(int whole, const Shape& shape) const {
    return number(whole).cast_like(*this).repeated(shape);
  }
  [[nodiscard]] Symbolic summed(int along) const { return reduced(Reduction::sum, axis(along)); }
  [[nodiscard]] Symbolic reduced(Reduction reduction, int along) const {
    return with(builder->reduce(reduction, id, along));
  }
};

template <class... Rest>
Symbolic apply(Primitive primitive, Symbolic first, Rest... rest) {
  return first.with(first.builder->apply(primitive, {first.id, rest.id...}));
}

inline Symbolic operator+(Symbolic a, Symbolic b) { return apply(Primitive::add, a, b); }
inline Symbolic operator-(Symbolic a, Symbolic b) { return apply(Primitive::sub, a, b); }
inline Symbolic operator*(Symbolic a, Symbolic b) { return apply(Primitive::mul, a, b); }
inline Symbolic operator/(Symbolic a, Symbolic b) { return apply(Primitive::div, a, b); }
inline Symbolic operator-(Symbolic a) { return apply(Primitive::neg, a); }

inline Symbolic operator<(Symbolic a, Symbolic b) { return apply(Primitive::lt, a, b); }
inline Symbolic operator<=(Symbolic a, Symbolic b) { return apply(Primitive::le, a, b); }
inline Symbolic equal(Symbolic a, Symbolic b) { return apply(Primitive::eq, a, b); }
inline Symbolic is_zero(Symbolic a) { return equal(a, a.number(0)); }
inline Symbolic select(Symbolic condition, Symbolic a, Symbolic b) {
  return apply(Primitive::where, condition, a, b);
}
/// `a` where the condition holds, and else 0.
inline Symbolic masked(Symbolic condition, Symbolic a) { return select(condition, a, a.number(0)); }
inline Symbolic product(Symbolic left, Symbolic right, bool causal = false) {
  return left.with(left.builder->contract(left.id, right.id, causal));
}

inline Symbolic operand(const OperatorCall& call, const std::string& name = "x") {
  return {&call.builder(), call.tensor(name)};
}

inline Symbolic float_operand(const OperatorCall& call, const std::string& name = "x") {
  const Symbolic value = operand(call, name);
  if (!is_float(value->type)) fail("needs a float, but got {}; cast it first", value->type_name());
  return value;
}

Symbolic relu(Symbolic x);
Symbolic sigmoid(Symbolic x);

/// These keep the axis, with extent 1 where they reduce it.
Symbolic mean(Symbolic x, int axis);
Symbolic variance(Symbolic x, int axis);
Symbolic softmax(Symbolic x, int axis);

/// Swaps the last two axes.
Symbolic transposed(Symbolic x);
/// Of the last two axes, with zeros above the diagonal that lies `offset` above the main one.
Symbolic lower_triangle(Symbolic x, const Size& offset = 0);
/// `value` is a scalar.
Symbolic padded(Symbolic x, int axis, const Size& before, const Size& after, Symbolic value);
Symbolic joined(const std::vector<Symbolic>& parts, int axis);
/// The elements at equal positions on two axes, along a last axis that replaces both.
Symbolic diagonal(Symbolic x, int first, int second, int64_t offset = 0);
/// x, with a window along an axis overwritten from a position that is a tensor.
Symbolic overwritten(Symbolic x, Symbolic window, Symbolic start, int axis);

/// Gives a literal the type of `like`, as arithmetic with it would. Tensors stay as they are.
Symbolic typed_like(Symbolic value, Symbolic like);

/// As `matmul`: a vector stands for a row on the left and for a column on the right.
Symbolic matrix_product(Symbolic a, Symbolic b);

/// For an element that is stored as `count` neighbours: fills in the strides, with theirs last.
void add_inner_axis(Layout& layout, const Shape& shape, int count);

/// Two operands in their one exact domain.
std::pair<Symbolic, Symbolic> exact_operands(const OperatorCall& call, const std::string& first,
                                             const std::string& second);
/// `solve` in an exact field.
Symbolic solved_exactly(Symbolic a, Symbolic b);
/// The coefficients of elements of gf, along one more axis. What leads to them is computed modulo
/// p wherever it can be.
Symbolic coefficients_of(Symbolic x);

std::vector<Operator> elementwise_operators();
std::vector<Operator> bitcast_operators();
std::vector<Operator> scan_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> function_operators();
std::vector<Operator> complex_operators();
std::vector<Operator> index_operators();
std::vector<Operator> selection_operators();
std::vector<Operator> matrix_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> contraction_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> sheaf_operators();
std::vector<Operator> window_operators();
std::vector<Operator> attention_operators();
std::vector<Operator> transform_operators();
std::vector<Operator> exact_operators();
std::vector<Operator> polynomial_operators();

}  // namespace assay
