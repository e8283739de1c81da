// Notation for writing operator definitions as formulas, and the families that use it.
// Only graph/ includes this.
#pragma once

#include <vector>

#include "graph/operators.h"

namespace assay {

/// A node together with its builder, so that it can be used with + - * /.
struct Formula {
  GraphBuilder* builder;
  NodeId id;

  const Node* operator->() const { return &(*builder)[id]; }
  [[nodiscard]] Formula with(NodeId other) const { return {builder, other}; }
  [[nodiscard]] Formula number(const std::string& text) const {
    return with(builder->number(text));
  }
  [[nodiscard]] Formula number(const Size& size) const { return with(builder->number(size)); }
  [[nodiscard]] Formula number(int whole) const { return number(Size(whole)); }
  [[nodiscard]] Size extent(int along) const { return builder->extent(id, along); }
  [[nodiscard]] int rank() const { return builder->rank(id); }
  [[nodiscard]] Formula reshaped(const Shape& shape) const {
    return with(builder->reshape(id, shape));
  }
  [[nodiscard]] Shape shape() const { return (*this)->shape; }
  [[nodiscard]] std::string shape_text() const { return builder->graph.text(shape()); }
  /// Counts a negative axis from the end.
  [[nodiscard]] int axis(int64_t given) const { return builder->checked_axis(id, given); }
  [[nodiscard]] Formula cast_to(Type type) const { return with(builder->cast(id, type)); }
  [[nodiscard]] Formula cast_to(const Domain& domain) const {
    return with(builder->cast(id, domain));
  }
  [[nodiscard]] Formula cast_like(Formula like) const {
    return with(builder->cast_like(id, like.id));
  }
  /// Of a fixed width, unlike the words that store an exact domain.
  [[nodiscard]] bool is_plain_integer() const {
    return is_integer((*this)->type) && !(*this)->domain.is_exact();
  }
  /// `shape` is taken by value, since a node's own moves as the graph grows.
  [[nodiscard]] Formula repeated(Shape shape) const;
  [[nodiscard]] Formula permuted(const std::vector<int>& order) const {
    return with(builder->transpose(id, order));
  }
  [[nodiscard]] Formula sliced(int along, const Size& start, const Size& count) const {
    return with(builder->slice(id, axis(along), start, count, 1));
  }
  /// With other extents in place of one axis.
  [[nodiscard]] Formula split(int along, const Shape& extents) const;
  /// With an axis of extent 1 at this position of the result.
  [[nodiscard]] Formula unsqueezed(int position) const;
  /// 0, 1, ... up to `count`, along an axis that has `after` axes of extent 1 behind it.
  [[nodiscard]] Formula range(const Size& count, int after = 0) const;
  /// A whole number of this value's type, with a shape.
  [[nodiscard]] Formula filled(int whole, const Shape& shape) const {
    return number(whole).cast_like(*this).repeated(shape);
  }
  [[nodiscard]] Formula summed(int along) const { return reduced(Reduction::sum, axis(along)); }
  [[nodiscard]] Formula reduced(Reduction reduction, int along) const {
    return with(builder->reduce(reduction, id, along));
  }
};

template <class... Rest>
Formula apply(Primitive primitive, Formula first, Rest... rest) {
  return first.with(first.builder->apply(primitive, {first.id, rest.id...}));
}

inline Formula operator+(Formula a, Formula b) { return apply(Primitive::add, a, b); }
inline Formula operator-(Formula a, Formula b) { return apply(Primitive::sub, a, b); }
inline Formula operator*(Formula a, Formula b) { return apply(Primitive::mul, a, b); }
inline Formula operator/(Formula a, Formula b) { return apply(Primitive::div, a, b); }
inline Formula operator-(Formula a) { return apply(Primitive::neg, a); }

inline Formula operator<(Formula a, Formula b) { return apply(Primitive::lt, a, b); }
inline Formula operator<=(Formula a, Formula b) { return apply(Primitive::le, a, b); }
inline Formula equal(Formula a, Formula b) { return apply(Primitive::eq, a, b); }
inline Formula is_zero(Formula a) { return equal(a, a.number(0)); }
inline Formula select(Formula condition, Formula a, Formula b) {
  return apply(Primitive::where, condition, a, b);
}
/// `a` where the condition holds, and else 0.
inline Formula masked(Formula condition, Formula a) { return select(condition, a, a.number(0)); }
inline Formula product(Formula left, Formula right, bool causal = false) {
  return left.with(left.builder->contract(left.id, right.id, causal));
}

inline Formula operand(const Call& call, const std::string& name = "x") {
  return {&call.builder(), call.tensor(name)};
}

inline Formula float_operand(const Call& call, const std::string& name = "x") {
  const Formula value = operand(call, name);
  if (!is_float(value->type)) fail("needs a float, but got {}; cast it first", value->type_name());
  return value;
}

Formula relu(Formula x);
Formula sigmoid(Formula x);

/// These keep the axis, with extent 1 where they reduce it.
Formula mean(Formula x, int axis);
Formula variance(Formula x, int axis);
Formula softmax(Formula x, int axis);

/// Swaps the last two axes.
Formula transposed(Formula x);
/// Of the last two axes, with zeros above the diagonal that lies `offset` above the main one.
Formula lower_triangle(Formula x, const Size& offset = 0);
/// `value` is a scalar.
Formula padded(Formula x, int axis, const Size& before, const Size& after, Formula value);
Formula joined(const std::vector<Formula>& parts, int axis);
/// The elements at equal positions on two axes, along a last axis that replaces both.
Formula diagonal(Formula x, int first, int second, int64_t offset = 0);
/// x, with a window along an axis overwritten from a position that is a tensor.
Formula overwritten(Formula x, Formula window, Formula start, int axis);

/// Gives a literal the type of `like`, as arithmetic with it would. Tensors stay as they are.
Formula typed_like(Formula value, Formula like);

/// As `matmul`: a vector stands for a row on the left and for a column on the right.
Formula matrix_product(Formula a, Formula b);

/// For an element that is stored as `count` neighbours: fills in the strides, with theirs last.
void add_inner_axis(Layout& layout, const Shape& shape, int count);

/// Two operands in their one exact domain.
std::pair<Formula, Formula> exact_operands(const Call& call, const std::string& first,
                                           const std::string& second);
/// `solve` in an exact field.
Formula solved_exactly(Formula a, Formula b);
/// The coefficients of elements of gf, along one more axis. What leads to them is computed modulo
/// p wherever it can be.
Formula coefficients_of(Formula x);

std::vector<Operator> elementwise_operators();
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
