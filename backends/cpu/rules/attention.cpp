// Attention with an online softmax, which never holds more than one block of scores.
// The lanes are queries: keys and values are read in place, and no step works across lanes.
#include <algorithm>
#include <cmath>

#include "backends/cpu/rules/rules.h"
#include "kernel/builders/lanes.h"
#include "kernel/math/math.h"

namespace assay::cpu {
namespace {

using kernel::Access;
using kernel::Index;
using kernel::Value;

enum Operand : size_t { queries, keys, values };

constexpr int64_t reproducible_keys = 96;

RegisterTile tile_for(const Region& region, const Target& target, const DimValues& typical) {
  const Shape& shape = region.views[queries].shape;
  return RegisterTile::fitting(
      target, ceil_div(shape[shape.size() - 2], lanes_of(region, target)).evaluate(typical));
}

class AttentionKernel {
 public:
  AttentionKernel(const Region& region, const Target& target, const DimValues& typical)
      : out_(region, target.vector_bytes, target.fuses),
        tile_(tile_for(region, target, typical)),
        lanes_(out_.lanes()),
        block_queries_(tile_.vectors * lanes_),
        block_keys_(region.reproducible ? reproducible_keys : 16 * tile_.rows),
        token_axis_(out_.result_shape().size() - 2),
        tokens_(out_.shape_of(queries)[token_axis_]),
        key_count_(out_.shape_of(keys)[token_axis_]),
        depth_(out_.shape_of(keys).back()),
        width_(out_.shape_of(values).back()) {
    for (size_t axis = 0; axis < token_axis_; ++axis)
      batch_.push_back(out_.grid_axis(out_.result_shape()[axis]));
    first_query_ = out_.grid_axis(ceil_div(tokens_, block_queries_)) * block_queries_;
    for (const auto& [which, name] : reductions_of(region))
      reductions_.push_back(out_.reduction(which, Order::ascending, true));
    // All three are transposed: a row for each feature or key, and a column for each query.
    packed_ = out_.scratch(region.working, {depth_ + lanes_, block_queries_});
    weights_ = out_.scratch(region.working,
                            {ceil_div(block_keys_, tile_.rows) * tile_.rows, block_queries_});
    sums_ = out_.scratch(region.working, {width_ + lanes_ + tile_.rows, block_queries_});
  }

  Lowered lower() {
    pack_queries();
    const Value zero = number(0);
    out_.loop(width_ + lanes_ + tile_.rows, [&](const Index& feature) {
      for (int64_t vector = 0; vector < tile_.vectors; ++vector)
        out_.store(at(sums_, feature, vector), zero);
    });
    for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
      tops_.push_back(out_.variable(number(-HUGE_VALL)));
      totals_.push_back(out_.variable(zero));
    }
    const Value root =
        out_.apply(kernel::Operation::square_root, zero.type, {out_.index(zero.type, depth_)});
    const Value scale = number(1) / root;
    const bool causal = out_.region.core->is_causal();
    const Index seen = causal ? min(key_count_, first_query_ + block_queries_) : key_count_;
    const int64_t run = compensate(ceil_div(seen, block_keys_));
    out_.loop(ceil_div(seen, block_keys_), [&](const Index& block) {
      const Index first = block * block_keys_;
      const Index count = min(seen - first, block_keys_);
      const KeyBlock span{first, count,
                          causal ? max(min(first_query_ + 1 - first, count), 0) : count};
      score(span, scale);
      accumulate(span, exponentiate(span));
      carried_sums_.after(block);
      after_each_run(out_, block, run,
                     [&] { std::ranges::for_each(carried_totals_, &kernel::CarriedSum::carry); });
    });
    carried_sums_.finish();
    std::ranges::for_each(carried_totals_, &kernel::CarriedSum::finish);
    write_results();
    return out_.lowered();
  }

 private:
  /// The first `unmasked` keys are seen by every query of the task.
  struct KeyBlock {
    Index first, count, unmasked;
  };

  /// Gives long sums their totals. Returns how many blocks of keys make a run.
  int64_t compensate(const Index& blocks) {
    const Region& region = out_.region;
    const int64_t terms = region.reproducible ? reproducible_run : terms_in_a_product_run;
    const int64_t run = (terms + block_keys_ - 1) / block_keys_;
    if (region.may_sum_more_than(std::max(run * block_keys_, longest_plain_product),
                                 region.views[keys].shape[token_axis_], region.working)) {
      carried_sums_ = {out_, sums_, blocks, run};
      for (const Value total : totals_) carried_totals_.emplace_back(total);
    }
    return run;
  }

  Value number(long double value) { return out_.literal(out_.region.working, value); }
  /// The terms at these last indices, of one vector of queries and of one or all result features.
  [[nodiscard]] kernel::Terms terms(AttentionReduction which, int64_t vector, const Shape& last,
                                    const std::optional<Index>& feature = {}) const {
    kernel::Terms made{reductions_[which],
                       site(first_query_ + vector * lanes_, feature.value_or(0)).indices};
    made.first.insert(made.first.end(), last.begin(), last.end());
    made.counts.assign(made.first.size(), 1);
    made.counts[token_axis_] = lanes_;
    made.counts[token_axis_ + 1] = feature ? 1 : width_;
    return made;
  }
  [[nodiscard]] Access at(int buffer, const Index& row, const Index& vector) const {
    return {buffer, {row, vector * lanes_}, 1, lanes_};
  }
  [[nodiscard]] Site site(const Index& token, const Index& feature,
                          const std::optional<Index>& count = {}) const {
    Site made{batch_, count ? std::optional(token_axis_ + 1) : std::nullopt, count.value_or(1)};
    made.indices.insert(made.indices.end(), {token, feature});
    return made;
  }

  /// The lanes of one vector of queries that may see this key.
  Value sees(const Index& key, int64_t vector) {
    const Type type = integer_type(Lowering::lane_bytes(out_.region), true);
    const Value lane = out_.index(type, vector * lanes_, 1);
    return out_.index(type, key - first_query_) <= lane;
  }

  void pack_queries() {
    out_.loop(tile_.vectors, [&](const Index& vector) {
      out_.loop(ceil_div(depth_, lanes_), [&](const Index& step) {
        const Index feature = step * lanes_;
        std::vector<Value> square;
        for (int64_t i = 0; i < lanes_; ++i) {
          const Index token = min(first_query_ + vector * lanes_ + i, tokens_ - 1);
          square.push_back(
              out_.read(queries, site(token, feature, out_.count_at(depth_, feature, lanes_))));
        }
        int64_t row = 0;
        for (const Value transposed : transposed(square))
          out_.store(at(packed_, feature + row++, vector), transposed);
      });
    });
  }

  void score(const KeyBlock& block, Value scale) {
    out_.loop(ceil_div(block.count, tile_.rows), [&](const Index& band) {
      const Index first = band * tile_.rows;
      const Accumulators scores(out_, tile_, [&](int64_t, int64_t) { return number(0); });
      out_.loop(depth_, [&](const Index& feature) {
        scores.add_outer_product(
            [&](int64_t row) {
              return out_.read(keys, site(min(block.first + first + row, key_count_ - 1), feature));
            },
            [&](int64_t vector) { return out_.load(at(packed_, feature, vector)); },
            [&](int64_t row, int64_t vector) {
              return terms(score_products, vector, {block.first + first + row, feature});
            });
      });
      scores.for_each([&](int64_t row, int64_t vector, Value sum) {
        out_.store(at(weights_, first + row, vector), sum * scale);
      });
    });
    out_.loop(block.count - block.unmasked, [&](const Index& offset) {
      const Index key = block.unmasked + offset;
      for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
        const Value score = out_.load(at(weights_, key, vector));
        out_.store(at(weights_, key, vector),
                   select(sees(block.first + key, vector), score, number(-HUGE_VALL)));
      }
    });
  }

  /// Turns the scores into weights. Returns the factors by which earlier sums must shrink.
  std::vector<Value> exponentiate(const KeyBlock& block) {
    const auto each_score =
        [&](AttentionReduction which,
            const std::function<void(size_t, const Access&, const kernel::Terms&)>& use) {
          out_.loop(block.count, [&](const Index& key) {
            out_.interleaved(tile_.vectors, [&](int64_t vector) {
              use(static_cast<size_t>(vector), at(weights_, key, vector),
                  terms(which, vector, {block.first + key}));
            });
          });
        };
    std::vector<Value> before;
    before.reserve(tops_.size());
    for (const Value top : tops_) before.push_back(out_.variable(top));
    // The maximum passes over a NaN, which reaches the result through its weight instead.
    each_score(greatest_score, [&](size_t vector, const Access& score, const kernel::Terms& taken) {
      out_.assign(tops_[vector], greater_of(out_.load(score), tops_[vector]), taken);
    });
    std::vector<Value> shifts;
    std::vector<Value> factors;
    for (size_t vector = 0; vector < tops_.size(); ++vector) {
      // While all scores are -inf there is nothing to subtract, and -inf - -inf would be NaN.
      shifts.push_back(select(tops_[vector] == number(-HUGE_VALL), number(0), tops_[vector]));
      factors.push_back(kernel::exp(before[vector] - shifts[vector]));
      out_.assign(totals_[vector], totals_[vector] * factors[vector]);
      if (!carried_totals_.empty()) carried_totals_[vector].scale_total(factors[vector]);
    }
    each_score(total_weight, [&](size_t vector, const Access& score, const kernel::Terms& taken) {
      const Value weight = kernel::exp_of_nonpositive(out_.load(score) - shifts[vector]);
      out_.store(score, weight);
      out_.assign(totals_[vector], totals_[vector] + weight, taken);
    });
    return factors;
  }

  void accumulate(const KeyBlock& block, const std::vector<Value>& factors) {
    out_.loop(ceil_div(width_, tile_.rows), [&](const Index& band) {
      const Index first = band * tile_.rows;
      const Accumulators sums(out_, tile_, [&](int64_t row, int64_t vector) {
        return out_.load(at(sums_, first + row, vector)) * factors[static_cast<size_t>(vector)];
      });
      const auto take = [&](const Index& key, const Accumulators::Line& lanes) {
        sums.add_outer_product(
            [&](int64_t row) {
              return out_.read(values, site(block.first + key, min(first + row, width_ - 1)));
            },
            [&](int64_t vector) { return out_.load(at(weights_, key, vector)); },
            [&](int64_t row, int64_t vector) {
              return terms(weighted_values, vector, {block.first + key}, first + row);
            },
            lanes);
      };
      out_.loop(block.unmasked, [&](const Index& key) { take(key, {}); });
      // A masked key is left out, not weighted by zero: its value may be infinite.
      out_.loop(block.count - block.unmasked, [&](const Index& offset) {
        const Index key = block.unmasked + offset;
        take(key, [&](int64_t vector) { return sees(block.first + key, vector); });
      });
      sums.for_each([&](int64_t row, int64_t vector, Value sum) {
        out_.store(at(sums_, first + row, vector), sum);
      });
      sums.for_each([&](int64_t row, int64_t vector, Value) {
        carried_sums_.scale_total(at(sums_, first + row, vector),
                                  factors[static_cast<size_t>(vector)]);
      });
    });
  }

  void write_results() {
    const int totals = out_.scratch(out_.region.working, {1, block_queries_});
    const int square = out_.scratch(out_.region.working, {lanes_, lanes_});
    int64_t column = 0;
    // A query that sees no key has sums of zero, and gives them.
    for (const Value total : totals_)
      out_.store(at(totals, 0, column++), select(total == number(0), number(1), total));
    out_.loop(tile_.vectors, [&](const Index& vector) {
      const Value total = out_.load(at(totals, 0, vector));
      out_.loop(ceil_div(width_, lanes_), [&](const Index& step) {
        const Index feature = step * lanes_;
        std::vector<Value> rows;
        rows.reserve(lanes_);
        for (int64_t i = 0; i < lanes_; ++i)
          rows.push_back(out_.reduced(out_.load(at(sums_, feature + i, vector))) / total);
        int64_t row = 0;
        for (const Value transposed : transposed(rows))
          out_.store(at(square, row++, 0), transposed);
        const Index first = first_query_ + vector * lanes_;
        out_.loop(min(tokens_ - first, lanes_), [&](const Index& i) {
          out_.write(site(first + i, feature, out_.count_at(width_, feature, lanes_)),
                     out_.load(at(square, i, 0)));
        });
      });
    });
  }

  Lowering out_;
  RegisterTile tile_;
  int64_t lanes_, block_queries_, block_keys_;
  size_t token_axis_;
  Index tokens_, key_count_, depth_, width_;
  Shape batch_;
  Index first_query_;
  std::vector<int> reductions_;
  int packed_ = 0, weights_ = 0, sums_ = 0;
  std::vector<Value> tops_;    ///< The greatest score so far, for each vector of queries.
  std::vector<Value> totals_;  ///< The sum of the weights so far.
  kernel::CarriedSums carried_sums_;
  std::vector<kernel::CarriedSum> carried_totals_;
};

}  // namespace

std::vector<Rule> attention_rules(const Target& target) {
  const auto cost = [&target](const Region& region, const DimValues& typical) {
    Shape scores = region.views[queries].shape;
    const Size depth = scores.back();
    scores.back() = region.views[keys].shape[scores.size() - 2];
    constexpr int steps_of_softmax = 20;
    const double steps =
        elements({depth + region.views[values].shape.back() + steps_of_softmax}, typical);
    return memory_seconds(region, typical) + elements(scores, typical) / lanes_of(region, target) *
                                                 steps * seconds_per_vector_step *
                                                 (region.core->is_causal() ? 0.5 : 1);
  };
  return {{reproducing(declare("cpu.attention.flash", {Pattern::attention})), cost,
           [&target](const Region& region, const DimValues& typical) {
             return AttentionKernel(region, target, typical).lower();
           }}};
}

}  // namespace assay::cpu
