// The derivative of each node of the core. Partial derivatives have their textbook forms, since a
// user's backward kernel is held to the bounds that follow from them.
#include "graph/autodiff/derivatives.h"

namespace assay {
namespace {

using enum Primitive;
using Partials = std::vector<Partial>;

Symbolic same(Symbolic change) { return change; }

/// The share of a change that goes to `own`, which wins where it is above `other`.
Symbolic if_above(Symbolic own, Symbolic other, Symbolic change) {
  const Symbolic tie = equal(own, other);
  const Symbolic zero = own.number(0);
  return at_tie(tie, at_tie(tie, change * own.number("0.5"), zero),
                select(own < other, zero, change));
}

/// `change` times the derivative of y in its operand number `side`. The operands are a and b.
Symbolic scaled(Symbolic y, size_t side, Symbolic change) {
  const Symbolic a = y.with(y->operands.front());
  const Symbolic b = y.with(y->operands.back());
  const Symbolic zero = y.number(0);
  const Symbolic one = y.number(1);
  const Symbolic two = y.number(2);
  const bool first = side == 0;
  switch (y->primitive()) {
    case add: return change;
    case sub: return first ? change : -change;
    case neg: return -change;
    case mul: return change * (first ? b : a);
    case div: return first ? change / b : -(change * (y / b));
    case square: return change * (two * a);
    case abs:
      return at_tie(is_zero(a), at_tie(is_zero(a), zero, -change),
                    select(a < zero, -change, change));
    case maximum: return first ? if_above(a, b, change) : if_above(b, a, change);
    case minimum: return first ? if_above(b, a, change) : if_above(a, b, change);
    case remainder: return first ? change : -(change * apply(floor, a / b));
    case sqrt: return change / (two * y);
    case exp: return change * y;
    case exp2: return change * y * apply(log, two);
    case expm1: return change * (y + one);
    case log: return change / a;
    case log2: return change / (a * apply(log, two));
    case log1p: return change / (one + a);
    case pow:
      return first ? select(is_zero(b), zero, change * b * apply(pow, a, b - one))
                   : select(is_zero(a) * (zero <= b), zero, change * y * apply(log, a));
    case sin: return change * apply(cos, a);
    case cos: return -(change * apply(sin, a));
    case tan: return change * (one + y * y);
    case asin: return change / apply(sqrt, one - a * a);
    case acos: return -change / apply(sqrt, one - a * a);
    case atan2:
      return select(is_zero(a) * is_zero(b), zero, change * (first ? b : -a) / (a * a + b * b));
    case sinh: return change * apply(cosh, a);
    case cosh: return change * apply(sinh, a);
    case tanh: return change * (one - y * y);
    case erf: return change * (two / apply(sqrt, y.number("pi"))) * apply(exp, -(a * a));
    case where: return side == 1 ? select(a, change, zero) : select(a, zero, change);
    default: throw Bug("a primitive with a derivative has no rule for it");
  }
}

Partials of_elementwise(Symbolic y) {
  Partials partials;
  if (y->primitive() == floor || y->primitive() == round || y->primitive() == bitcast)
    return partials;
  for (size_t side = 0; side < y->operands.size(); ++side) {
    partials.push_back(symmetric(y.with(y->operands[side]),
                                 [=](Symbolic change) { return scaled(y, side, change); }));
  }
  return partials;
}

/// For each element, the product of the others. Zeros are counted rather than divided by, so it
/// needs a derivative of its own: the products that leave out two.
Symbolic product_of_others(Symbolic x, int axis) {
  const Symbolic one = x.number(1);
  const Symbolic zero = is_zero(x).cast_to(Type::i64);
  const Symbolic rest = select(is_zero(x), one, x);
  const Symbolic others =
      masked(equal(zero.summed(axis), zero), rest.reduced(Reduction::product, axis) / rest);
  return with_rule(tagged(others, "product of others"), {symmetric(x, [=](Symbolic change) {
                     Shape square = x.unsqueezed(axis).shape();
                     square[static_cast<size_t>(axis)] = x.extent(axis);
                     const Symbolic same = equal(x.with(x.builder->iota(square, axis)),
                                                 x.with(x.builder->iota(square, axis + 1)));
                     const Symbolic pairs =
                         product_of_others(select(same, one, x.unsqueezed(axis)), axis + 1);
                     return select(same, x.number(0), pairs * change.unsqueezed(axis))
                         .summed(axis + 1)
                         .reshaped(x.shape());
                   })});
}

Partial of_reduction(Symbolic y, Symbolic x, int axis) {
  // Each element's share of a change in the result, and so also its weight in the result.
  const LinearMap share = [=](Symbolic change) {
    if (y->reduction() == Reduction::sum) return change.repeated(x.shape());
    if (y->reduction() == Reduction::product) return change * product_of_others(x, axis);
    const Symbolic wins = equal(x, y);
    const Symbolic count = select(wins, x.filled(1, {}), x.number(0)).summed(axis);
    const Symbolic tie = x.number(1) < count;
    return masked(wins, at_tie(tie, at_tie(tie, change / count, x.number(0)), change));
  };
  return {x.id, [=](Symbolic tangent) { return share(tangent).summed(axis); }, share};
}

bool is_transposed_matrix(Symbolic x) {
  return x->op == Op::transpose && x->permutation()[x->permutation().size() - 2] == x.rank() - 1;
}

Partials of_product(Symbolic a, Symbolic b, bool causal) {
  const auto seen = [=](Symbolic left) { return causal ? lower_triangle(left) : left; };
  return {{a.id, [=](Symbolic tangent) { return product(tangent, b, causal); },
           [=](Symbolic g) { return seen(product(g, transposed(b))); }},
          {b.id, [=](Symbolic tangent) { return product(a, tangent, causal); },
           [=](Symbolic g) {
             // Then the product comes out as b is stored, and g stays on the left, where the
             // planner can compute it as it goes.
             if (is_transposed_matrix(b)) return transposed(product(transposed(g), seen(a)));
             return product(transposed(seen(a)), g);
           }}};
}

Symbolic undo_transpose(const std::vector<int>& permutation, Symbolic g) {
  std::vector<int> inverse(permutation.size());
  for (size_t i = 0; i < inverse.size(); ++i)
    inverse[static_cast<size_t>(permutation[i])] = static_cast<int>(i);
  return g.permuted(inverse);
}

Symbolic undo_broadcast(Symbolic x, Symbolic g) {
  for (int axis = x.rank(); axis-- > 0;) {
    if (x.extent(axis) != g.extent(axis)) g = g.summed(axis);
  }
  return g;
}

Symbolic undo_slice(const Slice& slice, Symbolic x, Symbolic g) {
  const Size count = g.extent(slice.axis);
  const Size whole = x.extent(slice.axis);
  if (slice.step == 1)
    return padded(g, slice.axis, slice.start, whole - slice.start - count, g.number(0));
  if (slice.step == -1 && count == whole) return g.with(g.builder->reverse(g.id, slice.axis));
  const Symbolic index = g.range(count) * g.number(Size(slice.step)) + g.number(slice.start);
  return g.with(g.builder->scatter_add(g.filled(0, x.shape()).id, index.id, g.id, slice.axis));
}

Partials of_concat(Symbolic y, int axis) {
  Partials partials;
  Size start = 0;
  for (const NodeId part : y->operands) {
    const Size count = y.with(part).extent(axis);
    const Size after = y.extent(axis) - start - count;
    partials.push_back(
        {part, [=](Symbolic tangent) { return padded(tangent, axis, start, after, y.number(0)); },
         [=](Symbolic g) { return g.sliced(axis, start, count); }});
    start = start + count;
  }
  return partials;
}

/// Whether each entry of a scatter's index is the last to name its element.
Symbolic is_last_write(Symbolic x, Symbolic index, int axis) {
  GraphBuilder& builder = *x.builder;
  const bool slices = index.rank() == 1;
  const int along = slices ? 0 : axis;
  const Symbolic order = x.with(builder.iota(index.shape(), along));
  const Symbolic none = order.filled(0, slices ? Shape{x.extent(axis)} : x.shape());
  const NodeId last = builder.scatter(none.id, index.id, order.id, along);
  const Symbolic wins = equal(x.with(builder.gather(last, index.id, along)), order);
  if (!slices) return wins;
  Shape shape(static_cast<size_t>(x.rank() - axis), 1);
  shape[0] = index.extent(0);
  return wins.reshaped(shape);
}

Partials of_indexing(Symbolic y, const Node& node) {
  GraphBuilder* builder = y.builder;
  const Symbolic x = y.with(node.operands[0]);
  const Symbolic index = y.with(node.operands[1]);
  const Symbolic source = y.with(node.operands.back());
  const int axis = node.axis();
  const LinearMap gathered = [=](Symbolic from) {
    return y.with(builder->gather(from.id, index.id, axis));
  };
  const LinearMap added = [=](Symbolic values) {
    return y.with(builder->scatter_add(values.filled(0, x.shape()).id, index.id, values.id, axis));
  };
  if (node.op == Op::gather) return {{x.id, gathered, added}};
  if (node.op == Op::scatter_add) return {symmetric(x, same), {source.id, added, gathered}};
  const auto written = [=](Symbolic into, Symbolic values) {
    return y.with(builder->scatter(into.id, index.id, values.id, axis));
  };
  return {
      symmetric(x,
                [=](Symbolic change) { return written(change, change.filled(0, source.shape())); }),
      {source.id, [=](Symbolic tangent) { return written(tangent.filled(0, x.shape()), tangent); },
       [=](Symbolic g) { return masked(is_last_write(x, index, axis), gathered(g)); }}};
}

}  // namespace

std::vector<Partial> core_partials(Symbolic y) {
  GraphBuilder* builder = y.builder;
  const Node node = (*builder)[y.id];
  if (!is_float(node.type) || node.operands.empty() || node.literal) return {};
  const Symbolic x = y.with(node.operands[0]);
  switch (node.op) {
    case Op::elementwise: return of_elementwise(y);
    case Op::cast: return {symmetric(x, same)};
    case Op::call: return {symmetric(y.with(node.call().body), same)};
    case Op::reduce: return {of_reduction(y, x, node.axis())};
    case Op::scan:
      return {{x.id,
               [=](Symbolic tangent) { return y.with(builder->scan(tangent.id, node.axis())); },
               [=](Symbolic g) {
                 return y.with(builder->reverse(
                     builder->scan(builder->reverse(g.id, node.axis()), node.axis()), node.axis()));
               }}};
    case Op::contract: return of_product(x, y.with(node.operands[1]), node.is_causal());
    case Op::transpose:
      return {{x.id, [=](Symbolic tangent) { return tangent.permuted(node.permutation()); },
               [=](Symbolic g) { return undo_transpose(node.permutation(), g); }}};
    case Op::reshape:
      return {{x.id, [=](Symbolic tangent) { return tangent.reshaped(y.shape()); },
               [=](Symbolic g) { return g.reshaped(x.shape()); }}};
    case Op::broadcast:
      return {{x.id, [=](Symbolic tangent) { return tangent.repeated(y.shape()); },
               [=](Symbolic g) { return undo_broadcast(x, g); }}};
    case Op::slice:
      return {{x.id,
               [=](Symbolic tangent) {
                 return y.with(builder->slice(tangent.id, node.axis(), node.slice().start,
                                              y.extent(node.axis()), node.slice().step));
               },
               [=](Symbolic g) { return undo_slice(node.slice(), x, g); }}};
    case Op::concat: return of_concat(y, node.axis());
    case Op::gather:
    case Op::scatter_add:
    case Op::scatter: return of_indexing(y, node);
    case Op::factor: return factor_partials(y);
    case Op::recurrence: return recurrence_partials(y);
    default: throw Bug("a node with a float result has no derivative");
  }
}

}  // namespace assay
