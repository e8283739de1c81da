// Flash attention, plain and causal. Each wave takes some queries, and walks the keys a tile at a
// time with an online softmax. The values load while the scores are made, and the next keys while
// the values are weighed. Heads wider than a tile are taken in parts.
#include <algorithm>

#include "backends/gpu/products/online_softmax.h"
#include "backends/gpu/rules/rules.h"
#include "kernel/math/math.h"

namespace assay::gpu {
namespace {

using Kind = kernel::Synchronise::Kind;

constexpr int64_t attention_threads = 128;

struct AttentionSchedule {
  int64_t wave_queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;  ///< Features of the queries and keys, in one tile.
  int64_t width = 0;  ///< Features of the values, in one block.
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
        depth_(out_.shape_of(keys).back()),
        wave_query_(out_.thread_axis(attention_threads / machine.wave) * schedule.wave_queries),
        drain_(out_, schedule.width, vector_width_),
        tiles_{tile(block_queries_, schedule.depth, TileUse::along_depth),
               tile(schedule.keys, schedule.depth, TileUse::along_depth),
               tile(schedule.width, schedule.keys, TileUse::after_sums)},
        corner_(attention_corner(out_, block_queries_, schedule.width)) {}

  Lowered lower() {
    const WaveSums sums =
        unit_.start(out_, schedule_.wave_queries, schedule_.width, tiles_[queries], tiles_[values]);
    const Index seen = keys_seen(out_, corner_, block_queries_);
    const Index steps = ceil_div(seen, schedule_.keys);
    OnlineSoftmax softmax(out_, unit_,
                          Site{corner_}.moved(token_axis_, first_query() + wave_query_).indices,
                          sums, steps, schedule_.keys);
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
      const WaveSums scores = score(softmax, first_key, needed);
      wait_for_tiles();
      out_.when(seen - 1 - first_key - schedule_.keys, [&] {
        out_.when(depth_ - 1 - schedule_.depth, [&] { load(queries, first_query(), 0); });
        load(keys, first_key + schedule_.keys, 0);
      });
      out_.when(needed, [&] {
        softmax.weigh(scores, first_key);
        softmax.rescale();
        unit_.add_product_of_sums(out_, sums, scores, {tiles_[values], 0, 0},
                                  softmax.placement(weighted_values, {first_key}));
      });
      softmax.carry(step);
    });
    softmax.finish(drain_, vector_width_);
    return out_.lowered();
  }

 private:
  [[nodiscard]] bool causal() const { return out_.region.core->is_causal(); }
  [[nodiscard]] const Index& first_query() const { return corner_[token_axis_]; }

  Tile tile(int64_t lines, int64_t depth, TileUse use) {
    return {out_,
            {operand_type_, lines, depth, use == TileUse::along_depth,
             unit_.swizzle_bytes(operand_type_, use)}};
  }

  void load(AttentionOperand operand, const Index& first_line, const Index& first_k) {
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

  WaveSums score(const OnlineSoftmax& softmax, const Index& first_key, const Index& needed) {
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
                          depth,
                          softmax.placement(score_products, {first_key, part * schedule_.depth}));
      });
    });
    return scores;
  }

  BlockLowering out_;
  const ProductUnit& unit_;
  AttentionSchedule schedule_;
  Type operand_type_;
  int64_t block_queries_, vector_width_;
  size_t token_axis_;
  Index tokens_, depth_;
  Index wave_query_;  ///< The wave's first, within the block.
  Drain drain_;
  std::array<Tile, 3> tiles_;
  Shape corner_;  ///< Of the block's part of the result.
};

Lowered lower(const Region& region, const Machine& machine, const ProductUnit& unit,
              const DimValues& typical) {
  const Type operand_types = unit.operand_type(region);
  const int64_t most = operand_types == Type::f64 ? 64 : 128;
  AttentionSchedule schedule{
      unit.shapes(machine, operand_types).back().wave_rows, most / 2,
      power_of_two(region.views[keys].shape.back().evaluate(typical), 32, most),
      power_of_two(region.result.shape.back().evaluate(typical), 32, most)};
  const bool compensates = unit.may_be_long(region, *(region.views[keys].shape.end() - 2));
  if (compensates) schedule.width = std::min(schedule.width, most / 2);
  // Twice the queries halve the reads of keys and values, if there are blocks to spare.
  const double waves =
      elements({region.result.shape.begin(), region.result.shape.end() - 1}, typical) /
      static_cast<double>(2 * schedule.wave_queries);
  if (is_half(operand_types) && schedule.width <= 64 && machine.copies_asynchronously &&
      !compensates && waves >= static_cast<double>(8 * machine.multiprocessors))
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
             const double rate = unit->rate(machine, unit->operand_type(region)) *
                                 static_cast<double>(machine.multiprocessors);
             return launch_seconds + memory_seconds(region, machine, typical) +
                    2 * attention_work(region, typical) / rate;
           },
           [&machine, unit](const Region& region, const DimValues& typical) {
             return lower(region, machine, *unit, typical);
           }}};
}

}  // namespace assay::gpu
