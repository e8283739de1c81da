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
  [[nodiscard]] Size extent(int axis) const { return builder->extent(id, axis); }
  [[nodiscard]] int rank() const { return builder->rank(id); }
  [[nodiscard]] Formula reshaped(const Shape& shape) const {
    return with(builder->reshape(id, shape));
  }
  [[nodiscard]] Formula reduced(Reduction reduction, int axis) const {
    return with(builder->reduce(reduction, id, axis));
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

inline Formula operand(const Call& call, const std::string& name = "x") {
  return {&call.builder(), call.tensor(name)};
}

inline Formula float_operand(const Call& call, const std::string& name = "x") {
  const Formula value = operand(call, name);
  if (!is_float(value->type))
    fail("needs a float, but got {}; cast it first", name_of(value->type));
  return value;
}

/// These keep the axis, with extent 1 where they reduce it.
Formula mean(Formula x, int axis);
Formula variance(Formula x, int axis);
Formula softmax(Formula x, int axis);

/// Swaps the last two axes.
Formula transposed(Formula x);

std::vector<Operator> elementwise_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> layer_operators();

}  // namespace assay
