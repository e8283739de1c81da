// Matrix products. A block takes a tile of the result, and walks the depth through a pipeline of
// tiles in shared memory, so that loads overlap the arithmetic. Where the tiles are too few to fill
// the GPU, several blocks share each one's depth, and a second kernel adds up their sums.
#include <algorithm>
#include <cmath>

#include "backends/gpu/products/matmul_parts.h"
#include "backends/gpu/rules/rules.h"
#include "planner/passes/operand_types.h"

namespace assay::gpu {
namespace {

using Kind = kernel::Synchronise::Kind;

struct MatmulSchedule {
  BlockShape block{};
  int64_t depth = 0;
  int64_t stages = 2;
  int64_t splits = 1;
  int64_t band = 1;
  double seconds = HUGE_VAL;
};

bool needs_conversion(const Region& region, size_t side, Type operand_types) {
  return unchanged_type(region, side) != operand_types;
}

/// The pipeline for a block of this shape; nothing if its sums and operands would not fit in
/// registers.
std::optional<MatmulSchedule> pipeline_for(const Region& region, const Machine& machine,
                                           const ProductUnit& unit, const BlockShape& block) {
  const Type operand_types = unit.operand_type(region);
  const int64_t size = byte_size(operand_types);
  const int64_t threads = block.waves_down * block.waves_across * machine.wave;
  MatmulSchedule made{block, 64 / size};
  int64_t waiting_bytes = 0;
  for (const size_t side : {0, 1}) {
    if (machine.copies_asynchronously && !needs_conversion(region, side, operand_types)) continue;
    waiting_bytes += (side == 0 ? block.rows() : block.columns()) * made.depth *
                     byte_size(region.views[region.operand_view(side)].type);
  }
  constexpr int64_t register_bytes = 144 * 4;
  const int64_t sum_bytes = std::max<int64_t>(size, 4) *
                            (unit.may_be_long(region, region.iteration_space.back()) ? 2 : 1);
  if ((block.rows() * block.columns() * sum_bytes + waiting_bytes) / threads > register_bytes)
    return std::nullopt;
  if (!machine.copies_asynchronously) return made;
  made.stages = 3;
  // Narrow operands are multiplied so fast that barriers show, so deeper tiles pay if two blocks
  // fit.
  const int64_t stage_bytes = (block.rows() + block.columns()) * made.depth * size;
  if (size < 4 && waiting_bytes == 0) {
    if (2 * made.stages * 2 * stage_bytes <= machine.shared_bytes) {
      made.depth *= 2;
    } else if (2 * 4 * stage_bytes <= machine.shared_bytes) {
      made.stages = 4;
    }
  }
  return made;
}

MatmulSchedule schedule_for(const Region& region, const Machine& machine, const ProductUnit& unit,
                            const DimValues& typical, bool split) {
  const size_t k = region.iteration_space.size() - 1;
  const auto extent = [&](size_t axis) {
    return std::max(elements({region.iteration_space[axis]}, typical), 1.0);
  };
  const double batches =
      elements({region.iteration_space.begin(), region.iteration_space.end() - 3}, typical);
  const Type operand_types = unit.operand_type(region);
  const auto multiprocessors = static_cast<double>(machine.multiprocessors);
  MatmulSchedule best;
  for (const BlockShape& block : unit.shapes(machine, operand_types)) {
    std::optional<MatmulSchedule> made = pipeline_for(region, machine, unit, block);
    const auto rows = static_cast<double>(block.rows());
    const auto columns = static_cast<double>(block.columns());
    const double down = std::ceil(extent(k - 2) / rows);
    const double tiles = batches * down * std::ceil(extent(k - 1) / columns);
    // A small tile does less with each operand that it reads.
    const auto reuse = static_cast<double>(block.wave_rows * block.wave_columns) /
                       static_cast<double>(block.wave_rows + block.wave_columns);
    const double rate = unit.rate(machine, operand_types) * reuse / (reuse + 12);
    for (int64_t splits = split ? 2 : 1; made && splits <= (split ? 32 : 1); splits *= 2) {
      const auto parts = static_cast<double>(splits);
      const double depth = extent(k) / parts + static_cast<double>(made->stages * made->depth);
      const double arithmetic =
          std::ceil(tiles * parts / multiprocessors) * rows * columns * depth / rate;
      const double memory = memory_seconds(region, machine, typical) /
                            std::clamp(tiles * parts / multiprocessors, 1 / multiprocessors, 1.0);
      const double partial_bytes = 2 * parts * batches * extent(k - 2) * extent(k - 1) * 4;
      // Filling the last round of blocks gains less than it seems to, since rounds overlap.
      made->seconds = launch_seconds + std::max(arithmetic, memory) * (split ? 1.15 : 1) +
                      (split ? launch_seconds + partial_bytes / machine.bytes_per_second : 0);
      made->splits = splits;
      made->band = down >= 16 ? 8 : 1;
      if (made->seconds < best.seconds) best = *made;
    }
  }
  return best;
}

/// [batches..., M, N] for each split.
int partial_sums(BlockLowering& out, Type type, int64_t splits, Role role) {
  Shape shape(out.iteration_space().begin(), out.iteration_space().end() - 1);
  shape.insert(shape.begin(), splits);
  return out.workspace(type, shape, role);
}

Access partial_at(int partials, const Index& split, const Site& site, size_t rank, int64_t width) {
  Shape indices(site.indices.begin(), site.indices.begin() + static_cast<ptrdiff_t>(rank));
  indices.insert(indices.begin(), split);
  return {partials, indices, rank, site.count, width};
}

class MatmulKernel {
 public:
  MatmulKernel(const Region& region, const Machine& machine, const ProductUnit& unit,
               const MatmulSchedule& schedule)
      : out_(region, machine, schedule.splits == 1 ? Role::output : Role::input),
        unit_(unit),
        schedule_(schedule),
        block_(schedule.block),
        operand_type_(unit.operand_type(region)),
        width_(result_width(region, operand_type_)),
        k_axis_(region.iteration_space.size() - 1),
        wave_row_(out_.thread_axis(block_.waves_down) * block_.wave_rows),
        wave_column_(out_.thread_axis(block_.waves_across) * block_.wave_columns),
        drain_(out_, block_.wave_columns, width_),
        tile_(out_, block_.rows(), block_.columns(), schedule.band, schedule.splits) {}

  /// Also gives the type of the sums.
  std::pair<Lowered, Type> lower() {
    Type type = operand_type_;
    out_.when(tile_.exists(), [&] {
      const WaveSums sums = unit_.finished(out_, multiply());
      type = sums.type;
      write(sums);
    });
    return {out_.lowered(), type};
  }

 private:
  Tile tile_for(size_t side) {
    const View& view = out_.region.views[out_.region.operand_view(side)];
    const bool along_depth =
        view.strides[k_axis_] == 1 || (view.strides[k_axis_ - 2 + side] != 1 && side == 0);
    return {
        out_,
        {operand_type_, side == 0 ? block_.rows() : block_.columns(), schedule_.depth, along_depth,
         unit_.swizzle_bytes(operand_type_,
                             along_depth ? TileUse::along_depth : TileUse::along_lines),
         schedule_.stages}};
  }

  TileLoader loader_for(size_t side, const Tile& tile) {
    const Region& region = out_.region;
    TileSource source{region.operand_view(side), tile_.corner, k_axis_ - 2 + side, k_axis_};
    if (needs_conversion(region, side, operand_type_)) {
      source.convert = [this, side](Value loaded) {
        return operand_as(out_, side, loaded, operand_type_);
      };
    }
    return {out_, tile, source};
  }

  WaveSums multiply() {
    const std::array tiles = {tile_for(0), tile_for(1)};
    const std::array loaders = {loader_for(0, tiles[0]), loader_for(1, tiles[1])};
    WaveSums sums = unit_.start(out_, block_.wave_rows, block_.wave_columns, tiles[0], tiles[1]);
    // The splits take the tiles of the depth in turn.
    const Index depth = out_.iteration_space()[k_axis_];
    const Index steps = ceil_div(ceil_div(depth, schedule_.depth) - tile_.split, schedule_.splits);
    const auto first_k = [&](const Index& step) {
      return (step * schedule_.splits + tile_.split) * schedule_.depth;
    };
    const int reduction = out_.reduction(out_.region.core_term(), Order::tree, true);
    const auto load_during = [&](const Index& step, const std::function<void()>& work) {
      const Index stage = kernel::remainder(step, schedule_.stages);
      out_.when(steps - 1 - step, [&] {
        for (const size_t side : {0, 1})
          loaders[side].start(stage, tile_.corner[k_axis_ - 2 + side], first_k(step));
      });
      if (out_.machine.copies_asynchronously) out_.synchronise(Kind::commit);
      work();
      out_.when(steps - 1 - step, [&] {
        for (const TileLoader& loader : loaders) loader.finish(stage);
      });
    };
    kernel::CarriedSums carried;
    if (unit_.may_be_long(out_.region, out_.region.iteration_space.back()))
      carried = unit_.carried(out_, sums.buffer, steps, schedule_.depth);
    const int64_t ahead = schedule_.stages - 1;
    out_.loop(ahead, [&](const Index& step) { load_during(step, [] {}); });
    out_.loop(steps, [&](const Index& step) {
      if (out_.machine.copies_asynchronously)
        out_.synchronise(Kind::await, static_cast<int>(ahead - 1));
      // After this, the step's tiles are whole, and no wave still reads the last step's.
      out_.barrier();
      load_during(step + ahead, [&] {
        const Index stage = kernel::remainder(step, schedule_.stages);
        out_.when(tile_.inside(wave_row_, wave_column_), [&] {
          const Site corner = Site{tile_.corner}
                                  .moved(k_axis_ - 2, tile_.corner[k_axis_ - 2] + wave_row_)
                                  .moved(k_axis_ - 1, tile_.corner[k_axis_ - 1] + wave_column_)
                                  .moved(k_axis_, first_k(step));
          unit_.add_product(out_, sums, {tiles[0], stage, wave_row_},
                            {tiles[1], stage, wave_column_}, schedule_.depth,
                            {out_.terms_at(reduction, corner), k_axis_ - 2, k_axis_ - 1});
        });
      });
      carried.after(step);
    });
    carried.finish();
    return sums;
  }

  void write(const WaveSums& sums) {
    const int partials =
        schedule_.splits > 1 ? partial_sums(out_, sums.type, schedule_.splits, Role::output) : 0;
    drain_.run(sums, [&](const Index& row, const Index& column, const Elements& elements) {
      const Site site = tile_.site(wave_row_ + row, wave_column_ + column, width_);
      out_.when(tile_.inside(wave_row_ + row, wave_column_ + column), [&] {
        if (schedule_.splits == 1) return finish_product(out_, site, width_, elements);
        out_.store_vector(partial_at(partials, tile_.split, site, k_axis_, width_), width_,
                          elements);
      });
    });
  }

  BlockLowering out_;
  const ProductUnit& unit_;
  MatmulSchedule schedule_;
  BlockShape block_;
  Type operand_type_;
  int64_t width_;
  size_t k_axis_;
  Index wave_row_, wave_column_;  ///< Of the wave's tile, within the block's.
  Drain drain_;
  ResultTile tile_;
};

Lowered sum_of_splits(const Region& region, const Machine& machine, Type type, int64_t splits,
                      const DimValues& typical) {
  BlockLowering out(region, machine);
  const int partials = partial_sums(out, type, splits, Role::input);
  const size_t rank = region.iteration_space.size() - 1;
  const int64_t width = result_width(region, type);
  Shape later = out.iteration_space();
  later.back() = splits - 1;
  const int reduction = out.add_reduction({"the sum of the splits", later, rank});
  out.for_each_vector({out.iteration_space().begin(), out.iteration_space().end() - 1},
                      evaluate(region.iteration_space, typical), rank - 1, width, [&](Site site) {
                        site.indices.emplace_back(0);
                        const int parts = out.registers(type, {splits, width});
                        out.unrolled(splits, [&](const Index& split) {
                          out.copy(partial_at(partials, split, site, rank, width),
                                   BlockLowering::vector(parts, {split, 0}, width));
                        });
                        finish_product(out, site, width, [&](const Index& place) {
                          const Value sum = out.variable(out.get(parts, {0, place}));
                          out.unrolled(splits - 1, [&](const Index& split) {
                            const Site element = BlockLowering::element_site(site, place);
                            out.assign(sum, sum + out.get(parts, {split + 1, place}),
                                       out.terms_at(reduction, element.moved(rank, split)));
                          });
                          return sum;
                        });
                      });
  return out.lowered();
}

}  // namespace

std::vector<Rule> matmul_rules(const Machine& machine,
                               const std::shared_ptr<const ProductUnit>& unit) {
  const auto rule = [&](bool split) {
    return Rule{unit->declaration(machine, Pattern::matmul, split ? ".split_k" : ""),
                [&machine, unit, split](const Region& region, const DimValues& typical) {
                  return schedule_for(region, machine, *unit, typical, split).seconds;
                },
                [&machine, unit, split](const Region& given, const DimValues& typical) {
                  const MatmulSchedule schedule =
                      schedule_for(given, machine, *unit, typical, split);
                  const Region region = with_whole_operands(given);
                  auto [product, type] = MatmulKernel(region, machine, *unit, schedule).lower();
                  if (!split) return product;
                  return in_order({std::move(product),
                                   sum_of_splits(region, machine, type, schedule.splits, typical)});
                }};
  };
  return {rule(false), rule(true)};
}

}  // namespace assay::gpu
