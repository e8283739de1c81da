#include "backends/gpu/products/online_softmax.h"

#include <cmath>
#include <numbers>

#include "kernel/math/math.h"

namespace assay::gpu {

Shape attention_corner(BlockLowering& out, int64_t block_queries, int64_t width) {
  const Shape& shape = out.result_shape();
  const size_t token_axis = shape.size() - 2;
  Shape corner;
  for (size_t axis = 0; axis < token_axis; ++axis) corner.push_back(out.grid_axis(shape[axis]));
  corner.push_back(out.grid_axis(ceil_div(out.shape_of(queries)[token_axis], block_queries)) *
                   block_queries);
  corner.push_back(out.grid_axis(ceil_div(shape.back(), width)) * width);
  return corner;
}

Index keys_seen(const BlockLowering& out, const Shape& corner, int64_t block_queries) {
  const size_t token_axis = corner.size() - 2;
  const Index all = out.shape_of(keys)[token_axis];
  return out.region.core->is_causal() ? min(all, corner[token_axis] + block_queries) : all;
}

double attention_work(const Region& region, const DimValues& typical) {
  Shape products = region.views[queries].shape;
  products.back() = products.back() + region.result.shape.back();
  products.push_back(region.views[keys].shape[products.size() - 2]);
  return (1 + elements(products, typical)) / (region.core->is_causal() ? 2 : 1);
}

OnlineSoftmax::OnlineSoftmax(BlockLowering& out, const ProductUnit& unit, Shape corner,
                             const WaveSums& sums, const Index& steps, int64_t step_keys)
    : out_(out),
      corner_(std::move(corner)),
      sums_(sums),
      token_axis_(corner_.size() - 2),
      tops_(out.registers(sums.type, {sums.rows.count})),
      totals_(out.registers(sums.type, {sums.rows.count})),
      shrinks_(out.registers(sums.type, {sums.rows.count})) {
  for (const auto& [which, name] : reductions_of(out.region))
    reductions_.push_back(out.reduction(which, Order::tree, true));
  out.unrolled(sums.rows.count, [&](const Index& row) {
    out.put(tops_, {row}, number(-HUGE_VALL));
    out.put(totals_, {row}, number(0));
  });
  const Value root = out.apply(kernel::Operation::square_root, sums.type,
                               {out.index(sums.type, out.shape_of(keys).back())});
  scale_ = number(sums.type == Type::f32 ? std::numbers::log2e_v<long double> : 1) / root;
  if (unit.may_be_long(out.region, out.region.views[keys].shape[token_axis_])) {
    carried_sums_ = unit.carried(out, sums.buffer, steps, step_keys);
    carried_totals_ = unit.carried(out, totals_, steps, step_keys);
  }
}

Placement OnlineSoftmax::placement(AttentionReduction which, const Shape& last) const {
  Site corner{corner_};
  corner.indices.insert(corner.indices.end(), last.begin(), last.end());
  Placement made{out_.terms_at(reductions_[which], corner), token_axis_, token_axis_ + 1};
  if (which != weighted_values) made.corner.counts[made.column_axis++] = sums_.columns.extent();
  return made;
}

void OnlineSoftmax::mask(const WaveSums& scores, const Index& first_key) {
  const Index last_key = out_.shape_of(keys)[token_axis_] - 1;
  const int64_t step_keys = scores.columns.extent();
  // How far into this tile the last key is that one of the wave's queries may see.
  const auto last_seen = [&](const Index& row) {
    return (out_.region.core->is_causal() ? min(last_key, corner_[token_axis_] + row) : last_key) -
           first_key;
  };
  out_.when(step_keys - 2 - last_seen(0), [&] {
    out_.unrolled(scores.rows.count, [&](const Index& row) {
      const Value last =
          out_.index(Type::i32, max(min(last_seen(scores.rows.at(row)), step_keys), -1));
      out_.unrolled(scores.columns.count, [&](const Index& column) {
        const Value seen = out_.index(Type::i32, scores.columns.at(column)) <= last;
        const Value score = out_.get(scores.buffer, {row, column});
        out_.put(scores.buffer, {row, column}, select(seen, score, number(-HUGE_VALL)));
      });
    });
  });
}

Value OnlineSoftmax::across_row(Value value, Value (*combine)(Value, Value)) {
  for (int64_t distance = sums_.columns.threads / 2; distance > 0; distance /= 2)
    value = combine(out_.from_partner(value, distance), value);
  return value;
}

void OnlineSoftmax::scale_row(const Index& row, Value factor) {
  out_.unrolled(sums_.columns.count, [&](const Index& column) {
    out_.put(sums_.buffer, {row, column}, out_.get(sums_.buffer, {row, column}) * factor);
  });
}

void OnlineSoftmax::weigh(const WaveSums& scores, const Index& first_key) {
  mask(scores, first_key);
  out_.unrolled(scores.rows.count, [&](const Index& row) {
    const Value before = out_.get(tops_, {row});
    // The maximum passes over a NaN, which reaches the result through its weight instead.
    const Value own_top = out_.variable(before);
    out_.unrolled(scores.columns.count, [&](const Index& column) {
      out_.assign(own_top, greater_of(out_.get(scores.buffer, {row, column}), own_top),
                  placement(greatest_score, {first_key}).at(scores, row, column));
    });
    const Value top = across_row(own_top, kernel::greater_of);
    out_.put(tops_, {row}, top);
    // While all scores are -inf there is nothing to subtract, and -inf - -inf would be NaN.
    const Value zero = number(0);
    const Value shift = select(top == number(-HUGE_VALL), zero, top);
    // Scaling after the subtraction keeps the greatest weight at exactly 1, however large its
    // score.
    const auto weight_of = [&](Value score) {
      const Value exponent = (score - shift) * scale_;
      return score.type == Type::f32
                 ? out_.apply(kernel::Operation::power_of_two, score.type, {exponent})
                 : kernel::exp(exponent);
    };
    const Value shrink = weight_of(before);
    out_.put(shrinks_, {row}, shrink);
    carried_totals_.scale_total({totals_, {row}}, shrink);
    const Value total = out_.variable(out_.get(totals_, {row}) * shrink);
    out_.unrolled(scores.columns.count, [&](const Index& column) {
      const Value weight = weight_of(out_.get(scores.buffer, {row, column}));
      out_.put(scores.buffer, {row, column}, weight);
      out_.assign(total, total + weight,
                  placement(total_weight, {first_key}).at(scores, row, column));
    });
    out_.put(totals_, {row}, total);
  });
}

void OnlineSoftmax::rescale() {
  out_.unrolled(sums_.rows.count, [&](const Index& row) {
    const Value shrink = out_.get(shrinks_, {row});
    scale_row(row, shrink);
    out_.unrolled(sums_.columns.count, [&](const Index& column) {
      carried_sums_.scale_total({sums_.buffer, {row, column}}, shrink);
    });
  });
}

void OnlineSoftmax::carry(const Index& step) const {
  carried_sums_.after(step);
  carried_totals_.after(step);
}

void OnlineSoftmax::finish(const Drain& drain, int64_t width) {
  carried_sums_.finish();
  carried_totals_.finish();
  out_.unrolled(sums_.rows.count, [&](const Index& row) {
    const Value total = across_row(out_.get(totals_, {row}), kernel::operator+);
    // A query that sees no key has sums of zero, and gives them.
    const Value one = number(1);
    scale_row(row, one / select(total == number(0), one, total));
  });
  drain.run(sums_, [&](const Index& row, const Index& column, const Elements& elements) {
    Shape indices = corner_;
    indices[token_axis_] = indices[token_axis_] + row;
    indices.back() = indices.back() + column;
    const Index left = out_.result_shape().back() - indices.back();
    out_.when(min(out_.shape_of(queries)[token_axis_] - indices[token_axis_], left) - 1, [&] {
      out_.write_vector(BlockLowering::vector_site(indices, token_axis_ + 1, left, width), width,
                        elements);
    });
  });
}

}  // namespace assay::gpu
