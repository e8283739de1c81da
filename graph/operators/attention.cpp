// Attention in all its variants. Whatever the flash rules can take is marked as one call.
#include <array>
#include <utility>

#include "graph/autodiff/derivatives.h"

namespace assay {
namespace {

using enum Primitive;

enum class Causal : uint8_t { no, top_left, bottom_right };

/// All but `scale` broadcast to the scores.
struct Variant {
  Causal causal = Causal::no;
  std::string scores = "softmax";
  std::optional<Symbolic> scale;
  std::optional<Symbolic> multiplier;
  std::optional<Symbolic> bias;
  std::optional<Symbolic> mask;
  std::optional<Symbolic> softcap;
};

/// The softmax of the scores, times v. A row whose scores are all -inf gives 0.
Symbolic averaged(Symbolic scores, const std::array<Symbolic, 3>& heads, bool causal,
                  bool is_plain) {
  const Symbolic v = heads[2];
  const int keys = v.rank() - 1;
  const Symbolic all_masked = equal(scores.reduced(Reduction::max, keys), v.number("-inf"));
  const Symbolic weights =
      tagged(select(all_masked, v.number(0), softmax(scores, keys)), "attention weights");
  with_rule(weights, {symmetric(scores, [=](Symbolic change) {
              return weights * (change - (weights * change).summed(keys));
            })});
  Symbolic y = product(weights, v, causal);
  if (is_plain)
    y.id = v.builder->call(Composite::attention, {heads[0].id, heads[1].id, v.id}, y.id, 0, causal);
  // Taking the rows' sums from y spares a pass over the weights, and its bound covers both ways.
  return with_rule(
      y,
      {{scores.id,
        [=](Symbolic tangent) {
          return product(weights * (tangent - (weights * tangent).summed(keys)), v);
        },
        [=](Symbolic g) { return weights * (product(g, transposed(v)) - (g * y).summed(keys)); }},
       {v.id, [=](Symbolic tangent) { return product(weights, tangent); },
        [=](Symbolic g) { return product(transposed(weights), g); }}});
}

/// For heads whose leading axes broadcast.
Symbolic attend(std::array<Symbolic, 3> heads, Variant variant) {
  auto& [q, k, v] = heads;
  GraphBuilder& builder = *q.builder;
  Shape batch;
  for (const Symbolic head : heads) {
    batch = builder.broadcast_shape(batch, Shape(head->shape.begin(), head->shape.end() - 2));
  }
  const Size ahead = k.extent(-2) - q.extent(-2);
  if (variant.causal == Causal::bottom_right && ahead == 0) variant.causal = Causal::top_left;
  if (variant.causal == Causal::bottom_right && q.extent(-2) == 1) variant.causal = Causal::no;
  const bool is_plain = variant.scores == "softmax" && variant.causal != Causal::bottom_right &&
                        !variant.multiplier && !variant.bias && !variant.mask && !variant.softcap;
  const Symbolic root = apply(sqrt, q.number(q.extent(-1)));
  if (is_plain || !variant.scale)
    builder.require(q.extent(-1) - 1, "D is 0, so there is no scale 1/sqrt(D)");
  if (is_plain && variant.scale) q = q * (*std::exchange(variant.scale, std::nullopt) * root);
  for (Symbolic& head : heads) {
    Shape shape = batch;
    shape.insert(shape.end(), {head.extent(-2), head.extent(-1)});
    head = head.repeated(shape);
  }

  Symbolic scores = product(q, transposed(k));
  const Shape shape = scores.shape();
  const auto fitting = [&](Symbolic given) {
    return given->literal ? given : given.repeated(shape);
  };
  scores = variant.scale ? scores * *variant.scale : scores / root;
  if (variant.multiplier) scores = scores * fitting(*variant.multiplier);
  if (variant.softcap) scores = *variant.softcap * apply(tanh, scores / *variant.softcap);
  if (variant.bias) scores = scores + fitting(*variant.bias);
  const Symbolic left_out = q.number("-inf");
  if (variant.mask) scores = select(fitting(*variant.mask), scores, left_out);
  if (variant.causal != Causal::no) {
    const Shape square = {q.extent(-2), k.extent(-2)};
    Symbolic position = q.with(builder.iota(square, 0));
    if (variant.causal == Causal::bottom_right) position = position + q.number(ahead);
    scores = select(q.with(builder.iota(square, 1)) <= position, scores, left_out);
  }
  const bool causal = variant.causal == Causal::top_left;
  if (variant.scores == "softmax") return averaged(scores, heads, causal, is_plain);
  return product(variant.scores == "relu" ? relu(scores) : sigmoid(scores), v, causal);
}

/// Query heads that share a key head become an axis of their own, along which k and v broadcast.
Symbolic attend_in_groups(Symbolic q, Symbolic k, Symbolic v, Variant variant) {
  if (q.rank() < 3 || k.rank() < 3 || v.rank() < 3) return attend({q, k, v}, variant);
  const Size heads = q.extent(-3);
  const Size shared = k.extent(-3);
  if (heads == shared || heads == 1 || shared == 1) return attend({q, k, v}, variant);
  const Shape groups = {shared, floor_div(heads, shared)};
  q.builder->require(shared - 1, "there are no key heads");
  q.builder->require(
      element_count(groups) - heads,
      fmt::format("the heads of k {} do not divide those of q {}", k.shape_text(), q.shape_text()));
  for (std::optional<Symbolic>* given : {&variant.multiplier, &variant.bias, &variant.mask}) {
    if (!*given || (*given)->rank() < 3) continue;
    const Symbolic each = **given;
    if (each.extent(-3) != 1 && each.extent(-3) != heads)
      fail("{} does not broadcast to the heads of q {}", each.shape_text(), q.shape_text());
    *given = each.extent(-3) == 1 ? each.unsqueezed(-3) : each.split(-3, groups);
  }
  const Symbolic y = attend({q.split(-3, groups), k.unsqueezed(-3), v.unsqueezed(-3)}, variant);
  Shape shape = y.shape();
  *shape.erase(shape.end() - 4) = heads;
  return y.reshaped(shape);
}

std::optional<Symbolic> if_given(const OperatorCall& call, const std::string& name) {
  return call.has(name) ? std::optional(operand(call, name)) : std::nullopt;
}

std::optional<Symbolic> scale_of(const OperatorCall& call) {
  const auto scale = if_given(call, "scale");
  if (scale && scale->rank() != 0)
    fail("the scale must be a scalar, but is {}", scale->shape_text());
  return scale;
}

NodeId attention(const OperatorCall& call) {
  const Symbolic q = float_operand(call, "q");
  const Symbolic k = float_operand(call, "k");
  const Symbolic v = float_operand(call, "v");
  if (q.rank() < 2 || k.rank() < 2 || v.rank() < 2 || q.extent(-1) != k.extent(-1) ||
      k.extent(-2) != v.extent(-2)) {
    fail("needs q [..., T, D], k [..., S, D] and v [..., S, E], but got {}, {} and {}",
         q.shape_text(), k.shape_text(), v.shape_text());
  }
  const std::string causal = call.word("causal", {"false", "true", "bottom_right"});
  Variant variant{causal == "false"  ? Causal::no
                  : causal == "true" ? Causal::top_left
                                     : Causal::bottom_right,
                  call.word("scores", {"softmax", "sigmoid", "relu"}),
                  scale_of(call),
                  if_given(call, "multiplier"),
                  if_given(call, "bias"),
                  if_given(call, "mask"),
                  if_given(call, "softcap")};
  if (variant.mask && is_float((*variant.mask)->type)) {
    const Symbolic added = *std::exchange(variant.mask, std::nullopt);
    variant.bias = variant.bias ? *variant.bias + added : added;
  }
  if (call.has("window")) {
    const Size ahead = variant.causal == Causal::bottom_right ? k.extent(-2) - q.extent(-2) : 0;
    const Symbolic back = q.range(q.extent(-2), 1) + q.number(ahead) - q.range(k.extent(-2));
    const Symbolic near = apply(abs, back) < operand(call, "window");
    variant.mask = variant.mask ? *variant.mask * near : near;
  }
  return attend_in_groups(q, k, v, variant).id;
}

Results cached_attention(const OperatorCall& call) {
  const Symbolic qkv = float_operand(call, "qkv");
  Symbolic cache = float_operand(call, "cache");
  if (qkv.rank() != 2 || cache.rank() != 4 || cache.extent(0) != 2) {
    fail("needs qkv [T, (H + 2 G) D] and a cache [2, G, S, D], but got {} and {}", qkv.shape_text(),
         cache.shape_text());
  }
  const Size rows = qkv.extent(0);
  const Size shared = cache.extent(1);
  const Size width = cache.extent(3);
  const Size heads = floor_div(qkv.extent(1), width) - 2 * shared;
  qkv.builder->require(heads - 1, "qkv has no columns left for the queries");
  const Symbolic all = qkv.split(1, {heads + 2 * shared, width}).permuted({1, 0, 2});
  const Symbolic fresh = all.sliced(0, heads, 2 * shared).split(0, {2, shared});

  Variant variant{.causal = Causal::bottom_right, .scale = scale_of(call)};
  Symbolic seen = cache;
  if (call.has("length")) {
    const Symbolic length = typed_like(operand(call, "length"), qkv.range(1));
    if (!length.is_plain_integer() || length.rank() != 0)
      fail("the length must be an integer scalar");
    cache = overwritten(cache, fresh, length, 2);
    const Size capacity = cache.extent(2);
    variant.causal = Causal::no;
    variant.mask = qkv.range(capacity) <= qkv.range(rows, 1) + length;
    // A weight of zero would not keep an unused slot's NaN out.
    seen = masked(qkv.range(capacity, 1) - length < qkv.number(rows), cache);
  } else {
    seen = cache = joined({cache, fresh}, 2);
  }
  const auto half = [](Symbolic both, int which) { return both.sliced(0, which, 1).split(0, {}); };
  const Symbolic y =
      attend_in_groups(all.sliced(0, 0, heads), half(seen, 0), half(seen, 1), variant);
  return {y.permuted({1, 0, 2}).reshaped({rows, heads * width}).id, half(fresh, 0).id,
          half(fresh, 1).id, cache.id};
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {
      {"attention",
       "q, k, v, causal=false, scale?, mask?, bias?, multiplier?, scores=softmax, window?, "
       "softcap?",
       attention,
       "softmax(multiplier·scale·q kᵀ + bias)·v, on [..., T, D], [..., S, D] and [..., S, E]. The "
       "scale is 1/√D by default. k and v may have fewer heads, which groups of q's share. Query t "
       "sees the keys j ≤ t if `causal=true`, and j ≤ S − T + t if `bottom_right`. A bool `mask` "
       "keeps its true keys, and a float one is added. `scores` may be `sigmoid` or `relu`. A "
       "`window` keeps the keys fewer than so many places from the query. A `softcap` c turns a "
       "score s into c·tanh(s/c), before the bias."},
      {"cached_attention", "qkv, cache, length?, scale?", cached_attention,
       "qkv is [T, (H + 2G)·D], as Q, K and V, and the cache is [2, G, S, D]. It appends K and V, "
       "and attends causally. The results are the context [T, H·D], this step's K and V, and the "
       "cache. With `length`, the number of slots in use, the cache keeps its size, and an "
       "overflow "
       "is an error."},
  };
}

}  // namespace assay
