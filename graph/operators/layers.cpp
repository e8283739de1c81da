// Norms, rotary embeddings, routing and dropout.
#include <cmath>
#include <numeric>

#include "graph/autodiff/derivatives.h"

namespace assay {
namespace {

using enum Primitive;

struct Standardised {
  Symbolic values;
  Symbolic centre;
  Symbolic spread;
  Symbolic scale;  ///< 1 / sqrt(spread + eps)
};

/// Along the last axis.
Standardised standardised(const OperatorCall& call, Symbolic x, bool centred) {
  const int last = x.axis(-1);
  const Symbolic centre = centred ? mean(x, last) : x;
  const Symbolic deviation = centred ? x - centre : x;
  const Symbolic spread = centred ? variance(x, last) : mean(x * x, last);
  const Symbolic scale = x.number(1) / apply(sqrt, spread + x.with(call.number("eps")));
  const Symbolic values = tagged(deviation * scale, "standardised");
  with_rule(values, {symmetric(x, [=](Symbolic change) {
              const Symbolic own = centred ? change - mean(change, last) : change;
              return scale * (own - values * mean(change * values, last));
            })});
  return {values, centre, spread, scale};
}

/// A scalar, or one number for each position along `axis`, shaped to broadcast with x.
Symbolic per_feature(const OperatorCall& call, const std::string& name, Symbolic x, int axis) {
  const Symbolic given = operand(call, name);
  if (given.rank() == 0) return given;
  Shape features = {x.extent(axis)};
  if (given.shape() != features) {
    fail("the {} must be a scalar or have shape {}, but has {}", name,
         x.builder->graph.text(features), given.shape_text());
  }
  features.resize(static_cast<size_t>(x.rank() - x.axis(axis)), 1);
  return given.reshaped(features);
}

NodeId affine(const OperatorCall& call, Symbolic x, int axis) {
  if (call.has("weight")) x = x * per_feature(call, "weight", x, axis);
  if (call.has("bias")) x = x + per_feature(call, "bias", x, axis);
  return x.id;
}

Results layer_norm(const OperatorCall& call) {
  const Standardised rows = standardised(call, float_operand(call), true);
  return {affine(call, rows.values, -1), rows.centre.id, rows.scale.id};
}

Results rms_norm(const OperatorCall& call) {
  const Standardised rows = standardised(call, float_operand(call), false);
  return {affine(call, rows.values, -1), rows.scale.id};
}

Symbolic channels_second(const OperatorCall& call) {
  const Symbolic x = float_operand(call);
  if (x.rank() < 2) fail("needs [N, C, ...], but got {}", x.shape_text());
  return x;
}

/// The number of elements in one channel of one sample.
Size channel_size(Symbolic x) { return element_count(Shape(x->shape.begin() + 2, x->shape.end())); }

Results group_norm(const OperatorCall& call) {
  const Symbolic x = channels_second(call);
  const Size groups = call.size("groups");
  x.builder->require(groups - 1, "'groups' must be at least 1");
  const Size channels = floor_div(x.extent(1), groups);
  x.builder->require(channels * groups - x.extent(1), "the groups do not divide the channels");
  const Standardised rows =
      standardised(call, x.reshaped({x.extent(0), groups, channels * channel_size(x)}), true);
  return {affine(call, rows.values.reshaped(x.shape()), 1), rows.centre.split(2, {}).id,
          rows.scale.split(2, {}).id};
}

Results batch_norm(const OperatorCall& call) {
  const Symbolic x = channels_second(call);
  const bool running = call.has("running_mean");
  if (running != call.has("running_var") || (!running && !call.flag("training")))
    fail("needs both running_mean and running_var, or neither and training=true");
  if (running) {
    const Symbolic centre = per_feature(call, "running_mean", x, 1);
    const Symbolic spread = per_feature(call, "running_var", x, 1);
    if (!call.flag("training")) {
      return {affine(call, (x - centre) / apply(sqrt, spread + x.with(call.number("eps"))), 1),
              call.tensor("running_mean"), call.tensor("running_var")};
    }
  }
  std::vector<int> swapped(static_cast<size_t>(x.rank()));
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[0], swapped[1]);
  const Symbolic by_channel = x.permuted(swapped);
  const Size count = x.extent(0) * channel_size(x);
  x.builder->require(count - 2, "training needs more than one value in each channel");
  const Standardised rows = standardised(call, by_channel.reshaped({x.extent(1), count}), true);
  const NodeId y = affine(call, rows.values.reshaped(by_channel.shape()).permuted(swapped), 1);
  if (!running) return y;
  const Symbolic momentum = operand(call, "momentum");
  const auto updated = [&](const std::string& name, Symbolic seen) {
    return ((x.number(1) - momentum) * operand(call, name) + momentum * seen.split(1, {})).id;
  };
  return {y, updated("running_mean", rows.centre),
          updated("running_var", rows.spread * (x.number(count) / x.number(count - 1)))};
}

/// A pair (a, b) becomes (a, b) cos + (b, a) (-sin, sin), so the whole is one elementwise step.
NodeId rotary(const OperatorCall& call) {
  const Symbolic x = float_operand(call);
  const bool interleaved = call.flag("interleaved");
  const Size half = floor_div(x.extent(-1), 2);
  x.builder->require(2 * half - x.extent(-1), "the last axis must be even");
  const Shape pairs = interleaved ? Shape{half, 2} : Shape{2, half};
  const int across = interleaved ? -1 : -2;
  const Symbolic values = x.split(-1, pairs);
  const auto table = [&](const std::string& name) {
    const Symbolic given = operand(call, name);
    if (given.rank() == 0 || (given.extent(-1) != half && given.extent(-1) != x.extent(-1))) {
      fail("{} must have one entry for each pair or each feature of {}, but is {}", name,
           x.shape_text(), given.shape_text());
    }
    return given.extent(-1) == half ? given.unsqueezed(across) : given.split(-1, pairs);
  };
  const Symbolic sines = table("sin");
  const Symbolic signed_sines = select(is_zero(x.range(2, -across - 1)), -sines, sines);
  const Symbolic swapped = x.with(x.builder->reverse(values.id, values.axis(across)));
  return (values * table("cos").repeated(values.shape()) +
          swapped * signed_sines.repeated(values.shape()))
      .reshaped(x.shape())
      .id;
}

/// A gate is chosen if fewer than k come before it. Counting those needs no sort.
Results moe_route(const OperatorCall& call) {
  const Symbolic gates = float_operand(call, "gates");
  const Size experts = gates.extent(-1);
  const Size count = call.size("k");
  gates.builder->require(count - 1, "k must be at least 1");
  gates.builder->require(experts - count, "k is more than there are experts");
  const Symbolic own = gates.unsqueezed(-1);
  const Symbolic other = gates.unsqueezed(-2);
  const Shape square = gates.builder->broadcast_shape(own.shape(), other.shape());
  const Symbolic position = gates.with(gates.builder->iota(square, gates.rank() - 1));
  const Symbolic others = gates.with(gates.builder->iota(square, gates.rank()));
  const Symbolic before =
      select(others < position, own <= other, (position < others) * (own < other));
  const Symbolic chosen = before.cast_to(Type::i32).summed(-1).split(-1, {}) < gates.number(count);
  const Symbolic kept = masked(chosen, gates);
  return {(kept / kept.summed(-1)).id, chosen.id};
}

/// SplitMix64's output function.
Symbolic mixed(Symbolic bits) {
  const auto folded = [](Symbolic value, int shift) {
    return apply(bitwise_xor, value, apply(shift_right, value, value.number(shift)));
  };
  bits = folded(bits, 30) * bits.number("13787848793156543929");
  return folded(folded(bits, 27) * bits.number("10723151780598845931"), 31);
}

/// Element i, in row-major order, is output i of SplitMix64 from the mixed key.
Symbolic random_bits(const OperatorCall& call, const Shape& shape) {
  const Symbolic given = operand(call, "rng_key");
  const Symbolic key = typed_like(given, given.range(1).cast_to(Type::u64));
  if (!key.is_plain_integer() || key.rank() != 0) fail("'rng_key' must be an integer scalar");
  const Shape strides = row_major_strides(shape);
  Symbolic counter = key.range(1).filled(1, {});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    counter = counter + key.with(key.builder->iota(shape, static_cast<int>(axis))) *
                            key.number(strides[axis]);
  }
  return mixed(mixed(key.cast_to(Type::u64)) +
               counter.cast_to(Type::u64) * key.number("11400714819323198485"));
}

Results dropout(const OperatorCall& call) {
  const Symbolic x = float_operand(call);
  const Symbolic p = x.with(call.number("p"));
  const long double share = p->op == Op::constant ? nearest_value<long double>(p->constant()) : -1;
  if (!(share >= 0 && share < 1)) fail("'p' must be a plain number, at least 0 and below 1");
  if (x->is_in_a_body && !call.has("rng_key")) fail("in a scan's body it needs an 'rng_key'");
  if (!call.flag("training"))
    return {x.id, x.number(1).cast_to(Type::boolean).repeated(x.shape()).id};
  if (!call.has("rng_key")) {
    std::vector<FreeMask>& masks = x.builder->graph.masks;
    const Tag tag{fmt::format("mask {} {}", masks.size(), p->constant()), Tag::Kind::mask};
    const Symbolic all = x.number(1).cast_to(Type::boolean).repeated(x.shape());
    const Symbolic drawn = share == 0 ? all : x.with(x.builder->tagged(all.id, tag, true));
    if (share != 0) masks.push_back({drawn.id, static_cast<double>(1 - share)});
    return {masked(drawn, x / (x.number(1) - p)).id, drawn.id};
  }
  // Integers are compared, so that no backend's rounding of p can change the mask.
  const Size threshold = static_cast<int64_t>(std::ceil(std::ldexp(share, 32)));
  const Symbolic kept =
      x.number(threshold) <= apply(shift_right, random_bits(call, x.shape()), x.number(32));
  return {masked(kept, x / (x.number(1) - p)).id, kept.id};
}

}  // namespace

std::vector<Operator> layer_operators() {
  return {
      {"layer_norm", "x, weight?, bias?, eps=1e-5", layer_norm,
       "Over the last axis. The results are y, the mean, and 1/√(variance + eps); those two keep "
       "the axis, with extent 1."},
      {"rms_norm", "x, weight?, eps=1e-5", rms_norm,
       "Over the last axis. The results are y and 1/√(mean(x²) + eps)."},
      {"group_norm", "x, groups, weight?, bias?, eps=1e-5", group_norm,
       "PyTorch's, on [N, C, ...]. The results are y, and the statistics of `layer_norm` as "
       "[N, groups]."},
      {"batch_norm",
       "x, running_mean?, running_var?, weight?, bias?, training=false, momentum=0.1, eps=1e-5",
       batch_norm,
       "PyTorch's, on [N, C, ...]. The results are y, and the two running statistics as they are "
       "afterwards."},
      {"rotary", "x, cos, sin, interleaved=false", rotary,
       "Rotates pairs of features: the two halves, or neighbours. The tables broadcast, and have "
       "an "
       "entry for each pair or for each feature."},
      {"moe_route", "gates, k", moe_route,
       "The k largest gates of each row, rescaled to sum to 1, with zeros for the rest; and the "
       "mask of those chosen. Ties go to the lower expert."},
      {"dropout", "x, p, rng_key?, training=true", dropout,
       "x/(1 − p) where u ≥ p, else 0; and that mask. For element i, u is the top 32 bits of "
       "output "
       "i of SplitMix64, over 2³², from the state that its output function makes of the key. "
       "Without a key, [the kernel draws the mask](contracts.md#dropout)."},
  };
}

}  // namespace assay
