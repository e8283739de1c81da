// Recomputed attention: a task takes a few vectors of rows, and for each block of columns makes the
// inner products in scratch memory, turns them into weights, and takes those in. The lanes are
// rows.
#include "planner/fusion/recomputed_attention.h"

#include <algorithm>

#include "backends/cpu/rules/rules.h"
#include "planner/lowering/reducer.h"

namespace assay::cpu {
namespace {

using kernel::Access;
using kernel::Index;
using kernel::Value;

class RecomputedAttentionKernel {
 public:
  RecomputedAttentionKernel(const Region& region, const Target& target)
      : out_(region, target.vector_bytes, target.fuses),
        axes_(region),
        tile_(RegisterTile::fitting(target, 4)),
        lanes_(out_.lanes()),
        block_rows_(tile_.vectors * lanes_),
        block_columns_(16 * tile_.rows),
        root_(region.terms.back()),
        reduction_(out_.reduction(region.terms.size() - 1, Order::ascending, true)),
        corner_(out_.iteration_space().size(), 0) {
    for (size_t axis = 0; axis < axes_.rows; ++axis) corner_[axis] = out_.grid_axis(extent(axis));
    corner_[axes_.rows] = out_.grid_axis(ceil_div(extent(axes_.rows), block_rows_)) * block_rows_;
    for (const InnerProduct& product : inner_products(region)) {
      inner_.push_back({product, out_.reduction(product.term, Order::ascending, true),
                        rows_of(extent(product.depth_axis)), rows_of(block_columns_)});
    }
  }

  Lowered lower() {
    for (const Inner& each : inner_) {
      for_each_vector(extent(each.depth_axis), [&](const Index& k, int64_t vector) {
        out_.store(at(each.packed, k, vector),
                   out_.read(each.along_rows, rows(vector).moved(each.depth_axis, k)));
      });
    }
    root_.op == Op::reduce ? reduce() : multiply();
    return out_.lowered();
  }

 private:
  struct Inner : InnerProduct {
    int reduction, packed, scores;
  };
  using Weights = std::function<void(const Index& offset, int64_t vector, Value weight)>;

  [[nodiscard]] const Index& extent(size_t axis) const { return out_.iteration_space()[axis]; }
  /// Scratch memory with a column for each of the task's rows.
  int rows_of(const Index& count) {
    return out_.scratch(out_.region.working, {count, block_rows_});
  }
  [[nodiscard]] Access at(int buffer, const Index& line, int64_t vector) const {
    return {buffer, {line, vector * lanes_}, 1, lanes_};
  }
  [[nodiscard]] Site rows(int64_t vector) const {
    const Index first = corner_[axes_.rows] + vector * lanes_;
    return Site{corner_, axes_.rows, extent(axes_.rows) - first}.moved(axes_.rows, first);
  }
  /// For every lane, whether or not its row exists.
  [[nodiscard]] kernel::Terms terms(int reduction, Site site) const {
    site.count = lanes_;
    return out_.terms_at(reduction, site);
  }
  Value zero() { return out_.literal(out_.region.working, 0); }

  void for_each_vector(const Index& lines, const std::function<void(const Index&, int64_t)>& body) {
    out_.loop(lines, [&](const Index& line) {
      for (int64_t vector = 0; vector < tile_.vectors; ++vector) body(line, vector);
    });
  }

  [[nodiscard]] Index columns_seen() const {
    const Index& all = extent(axes_.columns);
    return root_.node->is_causal() ? min(all, corner_[axes_.rows] + block_rows_) : all;
  }
  [[nodiscard]] Index blocks() const { return ceil_div(columns_seen(), block_columns_); }
  [[nodiscard]] bool may_sum_more_than(int64_t count) const {
    const Region& region = out_.region;
    return region.may_sum_more_than(count, region.iteration_space[axes_.columns], region.working);
  }

  void for_each_block(const std::function<void(const Index& first, const Index& count)>& body) {
    out_.loop(blocks(), [&](const Index& block) {
      const Index first = block * block_columns_;
      const Index count = min(columns_seen() - first, block_columns_);
      for (const Inner& each : inner_) score(each, first, count);
      body(first, count);
      carried_.after(block);
    });
  }

  void score(const Inner& product, const Index& first, const Index& count) {
    out_.loop(ceil_div(count, tile_.rows), [&](const Index& band) {
      const Index column = first + band * tile_.rows;
      const Accumulators sums(out_, tile_, [&](int64_t, int64_t) { return zero(); });
      out_.loop(extent(product.depth_axis), [&](const Index& k) {
        sums.add_outer_product(
            [&](int64_t i) {
              const Index inside = min(column + i, extent(axes_.columns) - 1);
              return out_.read(
                  product.along_columns,
                  Site{corner_}.moved(product.depth_axis, k).moved(axes_.columns, inside));
            },
            [&](int64_t vector) { return out_.load(at(product.packed, k, vector)); },
            [&](int64_t i, int64_t vector) {
              kernel::Terms taken =
                  terms(product.reduction,
                        rows(vector).moved(product.depth_axis, k).moved(axes_.columns, column + i));
              taken.counts[axes_.features] = extent(axes_.features);
              return taken;
            });
      });
      sums.for_each([&](int64_t i, int64_t vector, Value sum) {
        out_.store(at(product.scores, band * tile_.rows + i, vector), sum);
      });
    });
  }

  void weigh(const Index& first, const Index& count, const Weights& use) {
    for_each_vector(count, [&](const Index& offset, int64_t vector) {
      TermValues known;
      for (const Inner& each : inner_)
        known[each.term] = out_.load(at(each.scores, offset, vector));
      use(offset, vector,
          out_.term(root_.operands[0], rows(vector).moved(axes_.columns, first + offset), known));
    });
  }

  void reduce() {
    std::vector<Reducer> states;
    states.reserve(tile_.vectors);
    while (std::ssize(states) < tile_.vectors)
      states.emplace_back(out_, root_.node->reduction(), out_.region.working);
    if (may_sum_more_than(block_columns_)) std::ranges::for_each(states, &Reducer::compensate);
    for_each_block([&](const Index& first, const Index& count) {
      weigh(first, count, [&](const Index& offset, int64_t vector, Value weight) {
        states[static_cast<size_t>(vector)].take(
            weight, terms(reduction_, rows(vector).moved(axes_.columns, first + offset)), 0,
            lanes_);
      });
      std::ranges::for_each(states, &Reducer::carry);
    });
    std::ranges::for_each(states, &Reducer::finish);
    for (int64_t vector = 0; vector < tile_.vectors; ++vector)
      out_.write(rows(vector), states[static_cast<size_t>(vector)].result());
  }

  void multiply() {
    const Index& width = extent(axes_.features);
    const size_t values = out_.region.terms[root_.operands[1]].which;
    const int weights = rows_of(block_columns_);
    const int totals = rows_of(width + tile_.rows);
    for_each_vector(width + tile_.rows, [&](const Index& feature, int64_t vector) {
      out_.store(at(totals, feature, vector), zero());
    });
    if (may_sum_more_than(longest_plain_product))
      carried_ = {out_, totals, blocks(), terms_in_a_product_run / block_columns_};
    for_each_block([&](const Index& first, const Index& count) {
      weigh(first, count, [&](const Index& offset, int64_t vector, Value weight) {
        if (root_.node->is_causal()) {
          const Index ahead = first + offset - rows(vector).indices[axes_.rows];
          weight = select(out_.lanes_below(ahead), zero(), weight);
        }
        out_.store(at(weights, offset, vector), weight);
      });
      out_.loop(ceil_div(width, tile_.rows), [&](const Index& band) {
        const Index feature = band * tile_.rows;
        const Accumulators sums(out_, tile_, [&](int64_t i, int64_t vector) {
          return out_.load(at(totals, feature + i, vector));
        });
        out_.loop(count, [&](const Index& offset) {
          const Index column = first + offset;
          sums.add_outer_product(
              [&](int64_t i) {
                return out_.read(values, Site{corner_}
                                             .moved(axes_.columns, column)
                                             .moved(axes_.features, min(feature + i, width - 1)));
              },
              [&](int64_t vector) { return out_.load(at(weights, offset, vector)); },
              [&](int64_t i, int64_t vector) {
                return terms(
                    reduction_,
                    rows(vector).moved(axes_.columns, column).moved(axes_.features, feature + i));
              });
        });
        sums.for_each([&](int64_t i, int64_t vector, Value sum) {
          out_.store(at(totals, feature + i, vector), sum);
        });
      });
    });
    carried_.finish();
    for_each_vector(width, [&](const Index& feature, int64_t vector) {
      out_.write(rows(vector).moved(axes_.features, feature),
                 out_.load(at(totals, feature, vector)));
    });
  }

  Lowering out_;
  RecomputedAxes axes_;
  RegisterTile tile_;
  int64_t lanes_, block_rows_, block_columns_;
  const Term& root_;
  int reduction_;
  Shape corner_;
  std::vector<Inner> inner_;
  kernel::CarriedSums carried_;  ///< Of a product's sums.
};

}  // namespace

std::vector<Rule> recomputed_attention_rules(const Target& target) {
  const auto cost = [&target](const Region& region, const DimValues& typical) {
    return memory_seconds(region, typical) +
           recomputed_steps(region, typical) / lanes_of(region, target) * seconds_per_vector_step;
  };
  return {{declare("cpu.chain", {Pattern::recomputed_attention}), cost,
           [&target](const Region& region, const DimValues&) {
             return RecomputedAttentionKernel(region, target).lower();
           }}};
}

}  // namespace assay::cpu
