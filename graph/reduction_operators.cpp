// Reductions, running sums and the softmax family.
#include <algorithm>

#include "graph/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

using enum Primitive;
using AlongAxis = Formula (*)(Formula, int);

Formula marked(const std::string& name, Formula x, int axis, Formula body) {
  return x.with(x.builder->call(name, {x.id}, body.id, axis));
}

Formula non_empty(Formula x, int axis) {
  x.builder->require(x.extent(axis) - 1, "the axis is empty, so there is no result");
  return x;
}

/// Sums of bools are counts.
Formula countable(Formula x) {
  return x->type == Type::boolean ? x.with(x.builder->cast(x.id, Type::i64)) : x;
}

Formula sum(Formula x, int axis) { return countable(x).reduced(Reduction::sum, axis); }

template <Reduction reduction>
Formula extreme(Formula x, int axis) {
  return non_empty(x, axis).reduced(reduction, axis);
}

/// Rounded down, from a sum in 64 bits.
Formula integer_mean(Formula x, int axis) {
  const Formula wide = x.with(x.builder->cast(x.id, integer_type(8, x->type != Type::u64)));
  const Formula total = sum(wide, axis);
  const Formula count = x.number(x.extent(axis));
  const Formula quotient = total / count;
  return x.with(x.builder->cast((quotient - apply(lt, total, quotient * count)).id, x->type));
}

Formula checked_mean(Formula x, int axis) {
  if (x->type == Type::boolean) fail("needs a number, but got bool; cast it first");
  non_empty(x, axis);
  return is_float(x->type) ? mean(x, axis) : integer_mean(x, axis);
}

Formula logsumexp(Formula x, int axis) {
  const Formula top = x.reduced(Reduction::max, axis);
  const Formula shift = apply(where, apply(lt, apply(abs, top), x.number("inf")), top, x.number(0));
  return marked("logsumexp", x, axis, apply(log, sum(apply(exp, x - shift), axis)) + shift);
}

Formula log_softmax(Formula x, int axis) {
  const Formula shifted = x - x.reduced(Reduction::max, axis);
  return marked("log_softmax", x, axis, shifted - apply(log, sum(apply(exp, shifted), axis)));
}

std::vector<int> reduced_axes(const Call& call, Formula x) {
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
NodeId reduce_axes(const Call& call, Formula x, AlongAxis along) {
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
  const Formula flat = x.with(x.builder->transpose(x.id, order)).reshaped(kept);
  return along(flat, flat.rank() - 1).reshaped(result).id;
}

Operator reduction(const std::string& name, AlongAxis along, bool floats_only = false) {
  return {name, "x, axis?, keepdims?", [=](const Call& call) {
            return reduce_axes(call, floats_only ? float_operand(call) : operand(call), along);
          }};
}

Operator normalisation(const std::string& name, AlongAxis along) {
  return {name, "x, axis?", [=](const Call& call) {
            const Formula x = float_operand(call);
            return along(x, x.builder->checked_axis(x.id, call.integer("axis", -1))).id;
          }};
}

NodeId cumsum(const Call& call) {
  const Formula x = countable(operand(call));
  if (!call.has("axis") && x.rank() > 1) fail("'axis' is missing");
  return x.builder->scan(x.id, x.builder->checked_axis(x.id, call.integer("axis", 0)));
}

}  // namespace

Formula mean(Formula x, int axis) {
  return marked("mean", x, axis, sum(x, axis) / x.number(x.extent(axis)));
}

Formula variance(Formula x, int axis) {
  return marked("variance", x, axis, mean(apply(square, x - mean(x, axis)), axis));
}

Formula softmax(Formula x, int axis) {
  const Formula weights = apply(exp, x - x.reduced(Reduction::max, axis));
  return marked("softmax", x, axis, weights / sum(weights, axis));
}

std::vector<Operator> reduction_operators() {
  return {
      reduction("sum", sum),
      reduction("mean", checked_mean),
      reduction("max", extreme<Reduction::max>),
      reduction("min", extreme<Reduction::min>),
      reduction("argmax", extreme<Reduction::argmax>),
      reduction("logsumexp", logsumexp, true),
      {"cumsum", "x, axis?", cumsum},
      normalisation("softmax", softmax),
      normalisation("log_softmax", log_softmax),
  };
}

}  // namespace assay
