// Reductions, running sums and the softmax family.
#include <algorithm>

#include "graph/autodiff/derivatives.h"
#include "support/text.h"

namespace assay {
namespace {

using enum Primitive;
using AlongAxis = std::function<Symbolic(Symbolic, int)>;

Symbolic marked(Composite composite, Symbolic x, int axis, Symbolic body) {
  return x.with(x.builder->call(composite, {x.id}, body.id, axis));
}

Symbolic non_empty(Symbolic x, int axis) {
  x.builder->require(x.extent(axis) - 1, "the axis is empty, so there is no result");
  return x;
}

/// Sums of bools are counts.
Symbolic countable(Symbolic x) {
  return x->type == Type::boolean ? x.with(x.builder->cast(x.id, Type::i64)) : x;
}

Symbolic sum(Symbolic x, int axis) { return countable(x).reduced(Reduction::sum, axis); }

template <Reduction reduction>
Symbolic extreme(Symbolic x, int axis) {
  return non_empty(x, axis).reduced(reduction, axis);
}

/// Turns the order round, without the overflow of negating the least integer.
Symbolic argmin(Symbolic x, int axis) {
  const Symbolic number = countable(x);
  return extreme<Reduction::argmax>(is_float(x->type) ? -x : -number - x.number(1), axis);
}

Symbolic prod(Symbolic x, int axis) { return countable(x).reduced(Reduction::product, axis); }

Symbolic any(Symbolic x, int axis) { return x.number(0) < sum(x.cast_to(Type::boolean), axis); }

Symbolic all(Symbolic x, int axis) { return is_zero(sum(is_zero(x), axis)); }

Symbolic sum_squares(Symbolic x, int axis) {
  if (!is_complex(x->type)) return sum(x * x, axis);
  const Symbolic real = x.with(x.builder->real(x.id));
  const Symbolic imaginary = x.with(x.builder->imaginary(x.id));
  return sum(real * real + imaginary * imaginary, axis);
}

Symbolic norm_l2(Symbolic x, int axis) {
  const Symbolic total = sum_squares(x, axis);
  const Symbolic y = tagged(apply(sqrt, total), "norm_l2");
  return with_rule(y, {symmetric(total, [=](Symbolic change) {
                     return select(is_zero(y), y.number(0), change / (y.number(2) * y));
                   })});
}

/// Rounded down, from a sum in 64 bits.
Symbolic integer_mean(Symbolic x, int axis) {
  const Symbolic wide = x.with(x.builder->cast(x.id, integer_type(8, x->type != Type::u64)));
  const Symbolic total = sum(wide, axis);
  const Symbolic count = x.number(x.extent(axis));
  const Symbolic quotient = total / count;
  return x.with(x.builder->cast((quotient - apply(lt, total, quotient * count)).id, x->type));
}

Symbolic checked_mean(Symbolic x, int axis) {
  if (x->type == Type::boolean) fail("needs a number, but got bool; cast it first");
  non_empty(x, axis);
  if (x->domain.kind == Domain::Kind::integer) {
    const Symbolic total = sum(x, axis);
    const Symbolic count = x.number(x.extent(axis));
    return (total - apply(remainder, total, count)) / count;
  }
  return !x.is_plain_integer() ? mean(x, axis) : integer_mean(x, axis);
}

Symbolic logsumexp(Symbolic x, int axis) {
  const Symbolic top = x.reduced(Reduction::max, axis);
  const Symbolic shift =
      apply(where, apply(lt, apply(abs, top), x.number("inf")), top, x.number(0));
  return with_rule(
      marked(Composite::logsumexp, x, axis, apply(log, sum(apply(exp, x - shift), axis)) + shift),
      {{x.id, [=](Symbolic tangent) { return sum(softmax(x, axis) * tangent, axis); },
        [=](Symbolic g) { return softmax(x, axis) * g; }}});
}

Symbolic log_softmax(Symbolic x, int axis) {
  const Symbolic shifted = x - x.reduced(Reduction::max, axis);
  const Symbolic y =
      marked(Composite::log_softmax, x, axis, shifted - apply(log, sum(apply(exp, shifted), axis)));
  return with_rule(
      y, {{x.id, [=](Symbolic tangent) { return tangent - sum(apply(exp, y) * tangent, axis); },
           [=](Symbolic g) { return g - apply(exp, y) * sum(g, axis); }}});
}

std::vector<int> reduced_axes(const OperatorCall& call, Symbolic x) {
  std::vector<int> axes;
  for (const int64_t given : call.integers("axis")) {
    const int axis = x.builder->checked_axis(x.id, given);
    if (contains(axes, axis)) fail("axis {} is named twice", axis);
    axes.push_back(axis);
  }
  if (call.has("axis") && axes.empty()) fail("the list of axes is empty");
  for (int axis = 0; !call.has("axis") && axis < x.rank(); ++axis) axes.push_back(axis);
  std::sort(axes.begin(), axes.end());
  return axes;
}

/// Several axes are moved to the end and flattened into one.
NodeId reduce_axes(const OperatorCall& call, Symbolic x, const AlongAxis& along) {
  const std::vector<int> axes = reduced_axes(call, x);
  Shape kept;
  Shape with_ones;
  Size length = 1;
  std::vector<int> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = contains(axes, axis);
    with_ones.push_back(reduced ? 1 : x.extent(axis));
    if (reduced) {
      length = length * x.extent(axis);
    } else {
      kept.push_back(x.extent(axis));
      order.push_back(axis);
    }
  }
  const Shape result = call.flag("keepdims") ? with_ones : kept;
  if (axes.size() == 1) return along(x, axes[0]).reshaped(result).id;
  order.insert(order.end(), axes.begin(), axes.end());
  kept.push_back(length);
  const Symbolic flat = x.with(x.builder->transpose(x.id, order)).reshaped(kept);
  return along(flat, flat.rank() - 1).reshaped(result).id;
}

Operator reduction(const std::string& name, const AlongAxis& along, const std::string& summary,
                   bool floats_only = false) {
  return {name, "x, axis?, keepdims=false",
          [=](const OperatorCall& call) {
            return reduce_axes(call, floats_only ? float_operand(call) : operand(call), along);
          },
          summary};
}

Operator normalisation(const std::string& name, const AlongAxis& along,
                       const std::string& summary) {
  return {name, "x, axis=-1",
          [=](const OperatorCall& call) {
            const Symbolic x = float_operand(call);
            return along(x, x.axis(call.integer("axis"))).id;
          },
          summary};
}

NodeId var(const OperatorCall& call) {
  const Size correction = call.size("correction");
  return reduce_axes(call, float_operand(call), [&](Symbolic x, int axis) {
    const Size count = non_empty(x, axis).extent(axis);
    if (correction == 0) return variance(x, axis);
    return variance(x, axis) *
           (x.number(count) / x.number(x.builder->greatest(count - correction, 0)));
  });
}

NodeId cumsum(const OperatorCall& call) {
  const Symbolic x = countable(operand(call));
  if (!call.has("axis") && x.rank() > 1) fail("'axis' is missing");
  return x.builder->scan(x.id, x.builder->checked_axis(x.id, call.integer("axis", 0)));
}

}  // namespace

Symbolic mean(Symbolic x, int axis) {
  return marked(Composite::mean, x, axis, sum(x, axis) / x.number(x.extent(axis)));
}

Symbolic variance(Symbolic x, int axis) {
  const Symbolic deviation = x - mean(x, axis);
  const auto partial = [=] { return deviation * (x.number(2) / x.number(x.extent(axis))); };
  return with_rule(marked(Composite::variance, x, axis, mean(apply(square, deviation), axis)),
                   {{x.id, [=](Symbolic tangent) { return sum(tangent * partial(), axis); },
                     [=](Symbolic g) { return g * partial(); }}});
}

Symbolic softmax(Symbolic x, int axis) {
  const Symbolic weights = apply(exp, x - x.reduced(Reduction::max, axis));
  const Symbolic y = marked(Composite::softmax, x, axis, weights / sum(weights, axis));
  return with_rule(
      y, {symmetric(x, [=](Symbolic change) { return y * (change - sum(change * y, axis)); })});
}

std::vector<Operator> reduction_operators() {
  return {
      reduction("sum", sum,
                "`axis` may be a list; without it, every axis is reduced. A sum of bools is an i64 "
                "count."),
      reduction("mean", checked_mean, "On integers it rounds down, from a 64-bit sum."),
      reduction("prod", prod, "The product. Its first two derivatives are right at zeros too."),
      reduction("max", extreme<Reduction::max>,
                "NaN propagates, and ties split a gradient evenly."),
      reduction("min", extreme<Reduction::min>, "Likewise."),
      reduction("argmax", extreme<Reduction::argmax>,
                "The i64 position of the first NaN, or else of the first of the greatest."),
      reduction("argmin", argmin, "Likewise, of the least."),
      reduction("any", any, "Whether some element is not zero."),
      reduction("all", all, "Whether no element is zero."),
      reduction("logsumexp", logsumexp, "log Σeˣ, in a form that cannot overflow.", true),
      reduction("sum_squares", sum_squares, "Σ abs(x)², of real or complex values."),
      reduction("norm_l2", norm_l2, "The root of `sum_squares`. Its gradient is 0 at 0."),
      {"var", "x, axis?, keepdims=false, correction=1", var, "Σ(x − mean)²/(n − correction)."},
      {"cumsum", "x, axis?", cumsum, "Running sums."},
      normalisation("softmax", softmax, "eˣ/Σeˣ, in a form that cannot overflow."),
      normalisation("log_softmax", log_softmax, "The logarithm of `softmax`."),
  };
}

}  // namespace assay
