// Flash attention, plain and causal. Each wave takes some queries, and walks the keys a tile at a
// time with an online softmax. The values load while the scores are made, and the next keys while
// the values are weighed. Heads wider than a tile are taken in parts.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/gpu/rules/rules.h"
#include "kernel/math/math.h"

namespace assay::gpu {
namespace {

using Kind = kernel::Synchronise::Kind;

enum Operand : size_t { queries, keys, values };

constexpr int64_t attention_threads = 128;

struct AttentionSchedule {
  int64_t wave_queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;  ///< Features of the queries and keys, in one tile.
  int64_t width = 0;  ///< Features of the values, in one block.
  bool compensates = false;
};

class AttentionKernel {
 public:
  AttentionKernel(const Region& region, const Machine& machine, const ProductUnit& unit,
                  const AttentionSchedule& schedule)
      : out_(region, machine),
        unit_(unit),
        schedule_(schedule),
        operand_type_(unit.operand_type(region)),
        block_queries_(schedule.wave_queries * attention_threads / machine.wave),
        vector_width_(std::min(vector_width(region), vector_bytes / byte_size(region.working))),
        token_axis_(region.result.shape.size() - 2),
        tokens_(out_.shape_of(queries)[token_axis_]),
        key_count_(out_.shape_of(keys)[token_axis_]),
        depth_(out_.shape_of(keys).back()),
        wave_query_(out_.thread_axis(attention_threads / machine.wave) * schedule.wave_queries),
        drain_(out_, schedule.width, vector_width_),
        tiles_{tile(block_queries_, schedule.depth, TileUse::along_depth),
               tile(schedule.keys, schedule.depth, TileUse::along_depth),
               tile(schedule.width, schedule.keys, TileUse::after_sums)} {
    for (size_t axis = 0; axis < token_axis_; ++axis)
      corner_.push_back(out_.grid_axis(out_.result_shape()[axis]));
    corner_.push_back(out_.grid_axis(ceil_div(tokens_, block_queries_)) * block_queries_);
    corner_.push_back(out_.grid_axis(ceil_div(out_.result_shape().back(), schedule.width)) *
                      schedule.width);
    for (const auto& [which, name] : reductions_of(region))
      reductions_.push_back(out_.reduction(which, Order::tree, true));
  }

  Lowered lower() {
    const WaveSums sums =
        unit_.start(out_, schedule_.wave_queries, schedule_.width, tiles_[queries], tiles_[values]);
    tops_ = out_.registers(sums.type, {sums.rows.count});
    totals_ = out_.registers(sums.type, {sums.rows.count});
    out_.unrolled(sums.rows.count, [&](const Index& row) {
      out_.put(tops_, {row}, number(-HUGE_VALL));
      out_.put(totals_, {row}, number(0));
    });
    const Value root =
        out_.apply(kernel::Operation::square_root, sums.type, {out_.index(sums.type, depth_)});
    scale_ = number(sums.type == Type::f32 ? std::numbers::log2e_v<long double> : 1) / root;

    const Index seen = causal() ? min(key_count_, first_query() + block_queries_) : key_count_;
    const Index steps = ceil_div(seen, schedule_.keys);
    if (schedule_.compensates) {
      carried_sums_ = unit_.carried(out_, sums.buffer, steps, schedule_.keys);
      carried_totals_ = unit_.carried(out_, totals_, steps, schedule_.keys);
    }
    load(queries, first_query(), 0);
    load(keys, 0, 0);
    out_.loop(steps, [&](const Index& step) {
      const Index first_key = step * schedule_.keys;
      // A wave rests if it has no query, or if none of its queries sees these keys.
      Index needed = tokens_ - 1 - first_query() - wave_query_;
      if (causal())
        needed = min(needed, first_query() + wave_query_ + schedule_.wave_queries - 1 - first_key);
      wait_for_tiles();
      load(values, corner_.back(), first_key);
      const WaveSums scores = score(first_key, needed);
      wait_for_tiles();
      out_.when(seen - 1 - first_key - schedule_.keys, [&] {
        out_.when(depth_ - 1 - schedule_.depth, [&] { load(queries, first_query(), 0); });
        load(keys, first_key + schedule_.keys, 0);
      });
      out_.when(needed, [&] {
        mask(scores, first_key);
        exponentiate(scores, sums, first_key);
        unit_.add_product_of_sums(out_, sums, scores, {tiles_[values], 0, 0},
                                  placement(weighted_values, {first_key}));
      });
      carried_sums_.after(step);
      carried_totals_.after(step);
    });
    carried_sums_.finish();
    carried_totals_.finish();
    normalise(sums);
    write(sums);
    return out_.lowered();
  }

 private:
  [[nodiscard]] bool causal() const { return out_.region.core->is_causal(); }
  [[nodiscard]] const Index& first_query() const { return corner_[token_axis_]; }
  Value number(long double value) { return out_.literal(out_.region.working, value); }

  /// Of the wave's terms from these last indices on. Its columns are features of the result, or
  /// else keys, and then each term serves all the block's features.
  [[nodiscard]] Placement placement(AttentionReduction which, const Shape& last) const {
    Site corner = Site{corner_}.moved(token_axis_, first_query() + wave_query_);
    corner.indices.insert(corner.indices.end(), last.begin(), last.end());
    Placement made{out_.terms_at(reductions_[which], corner), token_axis_, token_axis_ + 1};
    if (which != weighted_values) made.corner.counts[made.column_axis++] = schedule_.width;
    return made;
  }

  Tile tile(int64_t lines, int64_t depth, TileUse use) {
    return {out_,
            {operand_type_, lines, depth, use == TileUse::along_depth,
             unit_.swizzle_bytes(operand_type_, use)}};
  }

  void load(Operand operand, const Index& first_line, const Index& first_k) {
    TileSource source{operand, corner_, token_axis_, token_axis_ + 1};
    if (operand == values) std::swap(source.line_axis, source.depth_axis);
    if (out_.region.views[operand].type != operand_type_)
      source.convert = [this](Value value) { return kernel::cast(value, operand_type_); };
    const TileLoader loader(out_, tiles_[operand], source);
    loader.start(0, first_line, first_k);
    loader.finish(0);
    if (out_.machine.copies_asynchronously) out_.synchronise(Kind::commit);
  }

  /// After this, what was loaded is whole, and no wave still reads the other tiles.
  void wait_for_tiles() {
    if (out_.machine.copies_asynchronously) out_.synchronise(Kind::await);
    out_.barrier();
  }

  WaveSums score(const Index& first_key, const Index& needed) {
    WaveSums scores =
        unit_.start(out_, schedule_.wave_queries, schedule_.keys, tiles_[queries], tiles_[keys]);
    const int64_t depth = std::min(depth_.constant().value_or(schedule_.depth), schedule_.depth);
    const Index parts = ceil_div(depth_, schedule_.depth);
    out_.loop(parts, [&](const Index& part) {
      out_.when(part - 1, [&] {
        out_.barrier();
        load(queries, first_query(), part * schedule_.depth);
        load(keys, first_key, part * schedule_.depth);
        wait_for_tiles();
      });
      out_.when(needed, [&] {
        unit_.add_product(out_, scores, {tiles_[queries], 0, wave_query_}, {tiles_[keys], 0, 0},
                          depth, placement(score_products, {first_key, part * schedule_.depth}));
      });
    });
    return scores;
  }

  void mask(const WaveSums& scores, const Index& first_key) {
    // How far into this tile the last key is that one of the wave's queries may see.
    const auto last_seen = [&](const Index& row) {
      return (causal() ? min(key_count_ - 1, first_query() + wave_query_ + row) : key_count_ - 1) -
             first_key;
    };
    out_.when(schedule_.keys - 2 - last_seen(0), [&] {
      out_.unrolled(scores.rows.count, [&](const Index& row) {
        const Value last =
            out_.index(Type::i32, max(min(last_seen(scores.rows.at(row)), schedule_.keys), -1));
        out_.unrolled(scores.columns.count, [&](const Index& column) {
          const Value seen = out_.index(Type::i32, scores.columns.at(column)) <= last;
          const Value score = out_.get(scores.buffer, {row, column});
          out_.put(scores.buffer, {row, column}, select(seen, score, number(-HUGE_VALL)));
        });
      });
    });
  }

  /// Combines a value with those of the other threads that hold the same row.
  Value across_row(const WaveSums& sums, Value value, Value (*combine)(Value, Value)) {
    for (int64_t distance = sums.columns.threads / 2; distance > 0; distance /= 2)
      value = combine(out_.from_partner(value, distance), value);
    return value;
  }

  void scale_row(const WaveSums& sums, const Index& row, Value factor) {
    out_.unrolled(sums.columns.count, [&](const Index& column) {
      out_.put(sums.buffer, {row, column}, out_.get(sums.buffer, {row, column}) * factor);
    });
  }

  /// Turns the scores into weights, and shrinks what was summed under a lower maximum.
  void exponentiate(const WaveSums& scores, const WaveSums& sums, const Index& first_key) {
    out_.unrolled(scores.rows.count, [&](const Index& row) {
      const Value before = out_.get(tops_, {row});
      // The maximum passes over a NaN, which reaches the result through its weight instead.
      const Value own_top = out_.variable(before);
      out_.unrolled(scores.columns.count, [&](const Index& column) {
        out_.assign(own_top, greater_of(out_.get(scores.buffer, {row, column}), own_top),
                    placement(greatest_score, {first_key}).at(scores, row, column));
      });
      const Value top = across_row(scores, own_top, kernel::greater_of);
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
      scale_row(sums, row, shrink);
      carried_totals_.scale_total({totals_, {row}}, shrink);
      out_.unrolled(sums.columns.count, [&](const Index& column) {
        carried_sums_.scale_total({sums.buffer, {row, column}}, shrink);
      });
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

  void normalise(const WaveSums& sums) {
    out_.unrolled(sums.rows.count, [&](const Index& row) {
      const Value total = across_row(sums, out_.get(totals_, {row}), kernel::operator+);
      // A query that sees no key has sums of zero, and gives them.
      const Value one = number(1);
      scale_row(sums, row, one / select(total == number(0), one, total));
    });
  }

  void write(const WaveSums& sums) {
    drain_.run(sums, [&](const Index& row, const Index& column, const Elements& elements) {
      Shape indices = corner_;
      indices[token_axis_] = first_query() + wave_query_ + row;
      indices.back() = indices.back() + column;
      const Index left = out_.result_shape().back() - indices.back();
      out_.when(min(tokens_ - indices[token_axis_], left) - 1, [&] {
        out_.write_vector(BlockLowering::vector_site(indices, token_axis_ + 1, left, vector_width_),
                          vector_width_, elements);
      });
    });
  }

  BlockLowering out_;
  const ProductUnit& unit_;
  AttentionSchedule schedule_;
  Type operand_type_;
  int64_t block_queries_, vector_width_;
  size_t token_axis_;
  Index tokens_, key_count_, depth_;
  Index wave_query_;  ///< The wave's first, within the block.
  Drain drain_;
  std::array<Tile, 3> tiles_;
  Shape corner_;  ///< Of the block's part of the result.
  Value scale_;
  std::vector<int> reductions_;
  int tops_ = 0;    ///< The greatest score so far, for each of the thread's queries.
  int totals_ = 0;  ///< The sum of the thread's own weights so far.
  kernel::CarriedSums carried_sums_, carried_totals_;
};

Lowered lower(const Region& region, const Machine& machine, const ProductUnit& unit,
              const DimValues& typical) {
  const Type operand_types = unit.operand_type(region);
  const int64_t most = operand_types == Type::f64 ? 64 : 128;
  AttentionSchedule schedule{
      unit.shapes(machine, operand_types).back().wave_rows, most / 2,
      power_of_two(region.views[keys].shape.back().evaluate(typical), 32, most),
      power_of_two(region.result.shape.back().evaluate(typical), 32, most)};
  schedule.compensates = unit.may_be_long(region, *(region.views[keys].shape.end() - 2));
  if (schedule.compensates) schedule.width = std::min(schedule.width, most / 2);
  // Twice the queries halve the reads of keys and values, if there are blocks to spare.
  const double waves =
      elements({region.result.shape.begin(), region.result.shape.end() - 1}, typical) /
      static_cast<double>(2 * schedule.wave_queries);
  if (is_half(operand_types) && schedule.width <= 64 && machine.copies_asynchronously &&
      !schedule.compensates && waves >= static_cast<double>(8 * machine.multiprocessors))
    schedule.wave_queries *= 2;
  if (!is_half(operand_types) && schedule.width > 64) schedule.keys = 32;
  // With as many, these sums and operands would not fit in registers.
  if (operand_types == Type::f64 || (unit.operand_types().empty() && schedule.width > 64))
    schedule.wave_queries = std::max(schedule.wave_queries / 2, unit.least_rows());
  // Tiles that wait in registers on their way in must be small.
  if (operand_types == Type::f64 && !machine.copies_asynchronously)
    schedule.depth = schedule.width = 32;
  if (unit.least_rows() == 1 && !machine.copies_asynchronously) {
    schedule.keys = 32;
    schedule.width = std::min<int64_t>(schedule.width, 64);
  }
  for (;;) {
    Lowered made = AttentionKernel(region, machine, unit, schedule).lower();
    if (made.kernel.shared_offsets().back() <= machine.shared_bytes) return made;
    int64_t& largest = schedule.keys > 32    ? schedule.keys
                       : schedule.depth > 32 ? schedule.depth
                                             : schedule.width;
    ensure(largest > 32, "the smallest tiles fit in shared memory");
    largest /= 2;
  }
}

}  // namespace

std::vector<Rule> attention_rules(const Machine& machine,
                                  const std::shared_ptr<const ProductUnit>& unit) {
  return {{unit->declaration(machine, Pattern::attention),
           [&machine, unit](const Region& region, const DimValues& typical) {
             Shape products = region.views[queries].shape;
             products.back() = products.back() + region.result.shape.back();
             products.push_back(region.views[keys].shape[products.size() - 2]);
             const double rate = unit->rate(machine, unit->operand_type(region)) *
                                 static_cast<double>(machine.multiprocessors);
             return launch_seconds + memory_seconds(region, machine, typical) +
                    (1 + elements(products, typical)) * (region.core->is_causal() ? 1 : 2) / rate;
           },
           [&machine, unit](const Region& region, const DimValues& typical) {
             return lower(region, machine, *unit, typical);
           }}};
}

}  // namespace assay::gpu
