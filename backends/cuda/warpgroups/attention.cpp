// Flash attention. The tensor cores weigh one tile's values while the threads turn the next tile's
// scores into weights.
#include <cmath>

#include "backends/cuda/backend.h"
#include "backends/cuda/warpgroups/operands.h"
#include "backends/cuda/warpgroups/rules.h"
#include "backends/gpu/products/online_softmax.h"
#include "backends/gpu/rules/rules.h"

namespace assay::cuda {
namespace {

using namespace gpu;

struct WarpgroupAttentionSchedule {
  int64_t queries, keys, stages;
  double share_of_peak;  ///< An estimate, which only orders the schedules.
};

constexpr auto attention_schedules = std::to_array<WarpgroupAttentionSchedule>(
    {{128, 128, 2, 0.6}, {128, 64, 4, 0.55}, {64, 128, 2, 0.4}});

/// Only the scores' product may be in an 8-bit type, since no contract lets the weights be.
MappedOperands attention_operands(const Region& region) {
  const size_t tokens = region.result.shape.size() - 2;
  const auto operand = [&](size_t view, size_t lines, size_t depth, Type type) {
    return MappedOperand(region, view, lines, depth, type, region.views[view].type != type);
  };
  return {operand(queries, tokens, tokens + 1, warpgroup_type(region)),
          operand(keys, tokens, tokens + 1, warpgroup_type(region)),
          operand(values, tokens + 1, tokens, *region.operand_type)};
}

class WarpgroupAttention {
 public:
  WarpgroupAttention(const Region& region, const Target& target,
                     const WarpgroupAttentionSchedule& schedule, const DimValues& typical)
      : out_(region, target.machine, attention_operands(region),
             schedule.queries / kernel::group_rows),
        unit_(tensor_cores(target)),
        token_axis_(region.result.shape.size() - 2),
        vector_width_(std::min<int64_t>(vector_width(region), 4)),
        drain_(out_, drained_columns, vector_width_),
        block_queries_(schedule.queries),
        keys_(schedule.keys),
        // Compensated sums take as many registers again.
        width_(unit_->may_be_long(region, region.views[keys].shape[token_axis_])
                   ? 64
                   : power_of_two(region.result.shape.back().evaluate(typical), 64, 128)),
        corner_(attention_corner(out_, block_queries_, width_)) {
    const int64_t size = byte_size(warpgroup_type(region));
    while (region.may_exceed(depth_, region.views[keys].shape.back())) depth_ += 32;
    out_.limit(out_.shape_of(keys).back(), depth_);
    const int64_t tile_depth =
        power_of_two(depth_, kernel::panel_row_bytes / size, widest_mapped_head);
    // Causal tasks differ in length, and the GPU's own scheduler balances them better.
    if (!region.core->is_causal()) out_.make_persistent();
    pipelines_ = {out_.pipeline(1, {{queries, block_queries_, tile_depth}}),
                  out_.pipeline(schedule.stages, {{keys, keys_, tile_depth}}),
                  out_.pipeline(schedule.stages, {{values, width_, keys_}})};
  }

  Lowered lower(const DimValues& typical) {
    const WaveSums sums = out_.start_sums(width_);
    const WaveSums scores = out_.start_sums(keys_);
    const int weights = out_.registers(Type::u32, {keys_ / 16, 4});
    const Index steps = ceil_div(keys_seen(out_, corner_, block_queries_), keys_);
    OnlineSoftmax softmax(
        out_, *unit_,
        Site{corner_}.moved(token_axis_, corner_[token_axis_] + out_.wave_row).indices, sums, steps,
        keys_);
    const auto start_scores = [&](const Index& step) {
      receive(keys, step * keys_, 0);
      out_.add({kernel::MultiplyTiles{
          out_.tile(queries), out_.group_row, out_.tile(keys), depth_, scores.buffer, false,
          out_.group_terms(softmax.placement(score_products, {step * keys_, 0}), keys_, depth_)}});
    };
    const auto start_sums = [&](const Index& step) {
      out_.add({kernel::MultiplyTiles{
          weights, 0, out_.tile(values), keys_, sums.buffer, true,
          out_.group_terms(softmax.placement(weighted_values, {step * keys_}), width_, keys_)}});
    };
    out_.when(steps - 1, [&] {
      receive(queries, corner_[token_axis_], 0);
      start_scores(0);
      await(0, {scores.buffer}, {pipelines_[keys]});
      softmax.weigh(scores, 0);
      round(scores, weights);
      receive(values, corner_.back(), 0);
      out_.loop(steps - 1, [&](const Index& step) {
        start_scores(step + 1);
        start_sums(step);
        await(1, {scores.buffer}, {pipelines_[keys]});
        softmax.weigh(scores, (step + 1) * keys_);
        // With no such wait between them, ptxas would move the await above the softmax.
        receive(values, corner_.back(), (step + 1) * keys_);
        await(0, {sums.buffer, weights}, {pipelines_[values], 1});
        softmax.carry(step);
        softmax.rescale();
        round(scores, weights);
      });
      out_.add({kernel::Release{pipelines_[queries]}});
      start_sums(steps - 1);
      await(0, {sums.buffer, weights}, {pipelines_[values]});
    });
    softmax.finish(drain_, vector_width_);
    return out_.with_packing(typical);
  }

 private:
  void receive(AttentionOperand operand, const Index& line, const Index& k) {
    out_.add({kernel::Receive{pipelines_[operand], {out_.tile_corner(operand, corner_, line, k)}}});
  }

  void await(int pending, std::vector<int> registers, const kernel::Release& done) {
    out_.add({kernel::AwaitProducts{pending, std::move(registers)}});
    out_.add({done});
  }

  /// A thread's scores are already in the order of its words of a left operand.
  void round(const WaveSums& scores, int words) {
    out_.unrolled(keys_ / 16, [&](const Index& step) {
      for (int64_t word = 0; word < 4; ++word) {
        const auto own = [&](int64_t half) {
          return out_.get(scores.buffer, {word % 2, step * 4 + word / 2 * 2 + half});
        };
        out_.put(words, {step, word}, out_.pair_of(own(0), own(1), *out_.region.operand_type));
      }
    });
  }

  PipelinedLowering out_;
  std::shared_ptr<const ProductUnit> unit_;
  size_t token_axis_;
  int64_t vector_width_;
  Drain drain_;
  int64_t block_queries_, keys_;
  int64_t width_;       ///< Features of the values, in one block.
  int64_t depth_ = 32;  ///< Features of the queries and keys, with their padding.
  Shape corner_;
  std::array<int, 3> pipelines_{};
};

double attention_seconds(const Region& region, const Target& target,
                         const WarpgroupAttentionSchedule& schedule, const DimValues& typical) {
  const Machine& machine = target.machine;
  const Shape& shape = region.result.shape;
  const double tokens = std::max(elements({*(shape.end() - 2)}, typical), 1.0);
  const double blocks_of_a_head = std::ceil(tokens / static_cast<double>(schedule.queries));
  const double blocks =
      std::max(elements({shape.begin(), shape.end() - 2}, typical), 1.0) * blocks_of_a_head;
  const double padding = blocks_of_a_head * static_cast<double>(schedule.queries) / tokens;
  const double rate = target.warpgroup_rate * schedule.share_of_peak *
                      std::min(blocks, static_cast<double>(machine.multiprocessors));
  return launch_seconds + packing_seconds(region, machine, attention_operands(region), typical) +
         memory_seconds(region, machine, typical) +
         padding * attention_work(region, typical) / rate;
}

}  // namespace

std::vector<Rule> warpgroup_attention_rules(const Target& target) {
  std::vector<Rule> rules;
  rules.reserve(attention_schedules.size());
  for (const WarpgroupAttentionSchedule& schedule : attention_schedules) {
    rules.push_back({declare_warpgroup_rule(Pattern::attention, schedule.queries, schedule.keys),
                     [&](const Region& region, const DimValues& typical) {
                       return attention_seconds(region, target, schedule, typical);
                     },
                     [&](const Region& region, const DimValues& typical) {
                       return WarpgroupAttention(region, target, schedule, typical).lower(typical);
                     }});
  }
  return rules;
}

}  // namespace assay::cuda
