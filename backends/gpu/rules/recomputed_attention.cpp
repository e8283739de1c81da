// Recomputed attention: each wave takes some rows, and walks the columns a tile at a time. The
// inner products stay in its registers, where they become weights, which multiply a tile of values
// or are reduced.
#include "planner/fusion/recomputed_attention.h"

#include <cmath>

#include "backends/gpu/rules/rules.h"
#include "kernel/math/math.h"

namespace assay::gpu {
namespace {

using Kind = kernel::Synchronise::Kind;

constexpr int64_t block_threads = 128;
/// Of the columns, and of an inner product's depth, in one tile.
constexpr int64_t span = 32;

class RecomputedAttentionKernel {
 public:
  RecomputedAttentionKernel(const Region& region, const Machine& machine, const ProductUnit& unit,
                            const DimValues& typical)
      : out_(region, machine),
        unit_(unit),
        axes_(region),
        root_(region.terms.back()),
        wave_rows_(std::max(machine.wave / 2, unit.least_rows())),
        block_rows_(wave_rows_ * block_threads / machine.wave),
        compensates_(!takes_maximum() &&
                     unit.may_be_long(region, region.iteration_space[axes_.columns])),
        width_(power_of_two(region.iteration_space[axes_.features].evaluate(typical), 32,
                            compensates_ ? 32 : 256 / byte_size(region.working))),
        vector_width_(std::min(vector_bytes / byte_size(region.working),
                               vector_bytes / byte_size(region.result.type))),
        wave_row_(out_.thread_axis(block_threads / machine.wave) * wave_rows_),
        drain_(out_, width_, vector_width_),
        left_(tile(block_rows_, TileUse::along_depth)),
        right_(tile(span, TileUse::along_depth)),
        values_(tile(width_, TileUse::after_sums)),
        corner_(region.iteration_space.size(), 0) {
    for (size_t axis = 0; axis <= axes_.features; ++axis) {
      const int64_t block = axis == axes_.rows ? block_rows_ : axis == axes_.features ? width_ : 1;
      corner_[axis] = out_.grid_axis(ceil_div(extent(axis), block)) * block;
    }
  }

  Lowered lower() {
    const WaveSums sums = unit_.start(out_, wave_rows_, width_, left_, values_);
    const int reduction = out_.reduction(out_.region.terms.size() - 1, Order::tree, true);
    const bool reduces = root_.op == Op::reduce;
    if (reduces)
      out_.unrolled(sums.rows.count, [&](const Index& row) {
        out_.put(sums.buffer, {row, 0}, neutral());
      });
    const Index& all = extent(axes_.columns);
    const Index seen = root_.node->is_causal() ? min(all, corner_[axes_.rows] + block_rows_) : all;
    kernel::CarriedSums carried;
    if (compensates_) carried = unit_.carried(out_, sums.buffer, ceil_div(seen, span), span);
    out_.loop(ceil_div(seen, span), [&](const Index& step) {
      const Index first = step * span;
      const WaveSums weights = weigh(first);
      if (reduces) {
        const Placement place = placement(reduction, first, axes_.columns);
        weights.for_each(out_, [&](const Index& row, const Index& column) {
          out_.put(
              sums.buffer, {row, 0},
              combined(out_.get(sums.buffer, {row, 0}), out_.get(weights.buffer, {row, column})),
              place.at(weights, row, column));
        });
        return carried.after(step);
      }
      load(values_, out_.region.terms[root_.operands[1]].which, axes_.features,
           corner_[axes_.features], axes_.columns, first);
      wait_for_tiles();
      unit_.add_product_of_sums(out_, sums, weights, {values_, 0, 0},
                                placement(reduction, first, axes_.features));
      carried.after(step);
    });
    carried.finish();
    if (reduces) pool(sums);
    write(sums);
    return out_.lowered();
  }

 private:
  [[nodiscard]] const Index& extent(size_t axis) const { return out_.iteration_space()[axis]; }
  [[nodiscard]] Index first_row() const { return corner_[axes_.rows] + wave_row_; }
  [[nodiscard]] bool takes_maximum() const {
    return root_.op == Op::reduce && root_.node->reduction() == Reduction::max;
  }
  Value neutral() { return out_.literal(out_.region.working, takes_maximum() ? -HUGE_VALL : 0); }
  [[nodiscard]] Value combined(Value a, Value b) const {
    return takes_maximum() ? extreme(true, a, b) : a + b;
  }

  Tile tile(int64_t lines, TileUse use) {
    const Type type = out_.region.working;
    return {out_, {type, lines, span, use == TileUse::along_depth, unit_.swizzle_bytes(type, use)}};
  }

  /// Of the wave's terms in the tile at this column. Its sums lie along `across`.
  [[nodiscard]] Placement placement(int reduction, const Index& first, size_t across) const {
    const Site site = Site{corner_}.moved(axes_.rows, first_row()).moved(axes_.columns, first);
    Placement made{out_.terms_at(reduction, site), axes_.rows, across};
    if (across != axes_.features) made.corner.counts[axes_.features] = width_;
    return made;
  }

  void load(const Tile& into, size_t view, size_t line_axis, const Index& line, size_t depth_axis,
            const Index& k) {
    TileSource source{view, corner_, line_axis, depth_axis};
    if (out_.region.views[view].type != into.type)
      source.convert = [](Value value) { return value; };
    const TileLoader loader(out_, into, source);
    loader.start(0, line, k);
    loader.finish(0);
  }

  void wait_for_tiles() {
    if (out_.machine.copies_asynchronously) {
      out_.synchronise(Kind::commit);
      out_.synchronise(Kind::await);
    }
    out_.barrier();
  }

  WaveSums score(const InnerProduct& product, const Index& first) {
    WaveSums sums = unit_.start(out_, wave_rows_, span, left_, right_);
    Placement place =
        placement(out_.reduction(product.term, Order::ascending, true), first, axes_.columns);
    place.depth_axis = product.depth_axis;
    out_.loop(ceil_div(extent(product.depth_axis), span), [&](const Index& part) {
      load(left_, product.along_rows, axes_.rows, corner_[axes_.rows], product.depth_axis,
           part * span);
      load(right_, product.along_columns, axes_.columns, first, product.depth_axis, part * span);
      wait_for_tiles();
      place.corner.first[product.depth_axis] = part * span;
      unit_.add_product(out_, sums, {left_, 0, wave_row_}, {right_, 0, 0}, span, place);
      out_.barrier();
    });
    return sums;
  }

  WaveSums weigh(const Index& first) {
    // No wave still reads the last step's values, even if the inner products have no depth.
    out_.barrier();
    std::map<size_t, WaveSums> scores;
    for (const InnerProduct& product : inner_products(out_.region))
      scores.emplace(product.term, score(product, first));
    const WaveSums& weights = scores.begin()->second;
    weights.for_each(out_, [&](const Index& row, const Index& column) {
      const Index own_row = first_row() + weights.rows.at(row);
      const Index own_column = first + weights.columns.at(column);
      const Index last = extent(axes_.columns) - 1;
      TermValues known;
      for (const auto& [term, sums] : scores) known[term] = out_.get(sums.buffer, {row, column});
      const Site inside = Site{corner_}
                              .moved(axes_.rows, min(own_row, extent(axes_.rows) - 1))
                              .moved(axes_.columns, min(own_column, last));
      const Value weight = out_.term(root_.operands[0], inside, known);
      const Index room = (root_.node->is_causal() ? min(last, own_row) : last) - own_column;
      out_.put(weights.buffer, {row, column},
               select(out_.holds(max(min(room, 0), -1)), weight, neutral()));
    });
    return weights;
  }

  /// Joins the threads' first sums, which hold their shares of each row's result.
  void pool(const WaveSums& sums) {
    out_.unrolled(sums.rows.count, [&](const Index& row) {
      Value result = out_.get(sums.buffer, {row, 0});
      for (int64_t distance = sums.columns.threads / 2; distance > 0; distance /= 2)
        result = combined(out_.from_partner(result, distance), result);
      out_.put(sums.buffer, {row, 0}, result);
    });
  }

  void write(const WaveSums& sums) {
    drain_.run(sums, [&](const Index& row, const Index& column, const Elements& elements) {
      const Site site = Site{corner_}
                            .moved(axes_.rows, first_row() + row)
                            .moved(axes_.features, corner_[axes_.features] + column);
      const Index left = extent(axes_.features) - site.indices[axes_.features];
      out_.when(min(extent(axes_.rows) - site.indices[axes_.rows], left) - 1, [&] {
        out_.write_vector(
            BlockLowering::vector_site(site.indices, axes_.features, left, vector_width_),
            vector_width_, elements);
      });
    });
  }

  BlockLowering out_;
  const ProductUnit& unit_;
  RecomputedAxes axes_;
  const Term& root_;
  int64_t wave_rows_, block_rows_;
  bool compensates_;
  int64_t width_, vector_width_;
  Index wave_row_;
  Drain drain_;
  Tile left_, right_, values_;
  Shape corner_;
};

}  // namespace

std::vector<Rule> recomputed_attention_rules(const Machine& machine) {
  const auto cost = [&machine](const Region& region, const DimValues& typical) {
    return launch_seconds + memory_seconds(region, machine, typical) +
           recomputed_steps(region, typical) / machine.f32_rate /
               static_cast<double>(machine.multiprocessors);
  };
  return {{declare(machine.backend + ".chain", {Pattern::recomputed_attention}), cost,
           [&machine](const Region& region, const DimValues& typical) {
             return RecomputedAttentionKernel(region, machine, *scalar_unit(), typical).lower();
           }}};
}

}  // namespace assay::gpu
