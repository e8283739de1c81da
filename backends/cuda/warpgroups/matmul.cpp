// Persistent matrix products. While a block finishes one tile of the result, its producer already
// fills the stages for the next.
#include <cmath>

#include "backends/cuda/backend.h"
#include "backends/cuda/warpgroups/operands.h"
#include "backends/cuda/warpgroups/rules.h"
#include "backends/gpu/products/matmul_parts.h"
#include "backends/gpu/rules/rules.h"
#include "planner/passes/operand_types.h"

namespace assay::cuda {
namespace {

using namespace gpu;

struct WarpgroupMatmulSchedule {
  int64_t rows, columns, stages;
  double share_of_peak;  ///< An estimate, which only orders the schedules.
};

constexpr auto matmul_schedules = std::to_array<WarpgroupMatmulSchedule>(
    {{128, 256, 4, 0.9}, {128, 128, 6, 0.8}, {64, 128, 8, 0.55}});

MappedOperands matmul_operands(const Region& region) {
  const Type type = warpgroup_type(region);
  const size_t k = region.iteration_space.size() - 1;
  MappedOperands operands;
  for (const size_t side : {0, 1})
    operands.emplace_back(region, region.operand_view(side), k - 2 + side, k, type,
                          unchanged_type(region, side) != type);
  return operands;
}

class WarpgroupMatmul {
 public:
  WarpgroupMatmul(const Region& region, const Target& target,
                  const WarpgroupMatmulSchedule& schedule, const DimValues& typical)
      : region_(with_whole_operands(region)),
        target_(target),
        typical_(typical),
        unit_(tensor_cores(target)),
        type_(warpgroup_type(region)),
        is_long_(unit_->may_be_long(region, region.iteration_space.back())),
        k_axis_(region.iteration_space.size() - 1),
        depth_(kernel::panel_row_bytes / byte_size(type_)),
        schedule_(schedule) {
    // Each further set of sums halves the columns that fit in registers.
    schedule_.columns =
        std::min<int64_t>(schedule.columns, 256 >> ((is_long_ ? 1 : 0) + (is_fp8(type_) ? 1 : 0)));
  }

  [[nodiscard]] double seconds() const {
    const Machine& machine = target_.machine;
    const double batches =
        elements({region_.iteration_space.begin(), region_.iteration_space.end() - 3}, typical_);
    const double tiles = batches * tiles_along(k_axis_ - 2, schedule_.rows) *
                         tiles_along(k_axis_ - 1, schedule_.columns);
    const auto multiprocessors = static_cast<double>(machine.multiprocessors);
    // Starting a tile and writing it take about as long as four steps.
    const double work = static_cast<double>(schedule_.rows * schedule_.columns * depth_) *
                        (tiles_along(k_axis_, depth_) + 4);
    const double rate = target_.warpgroup_rate * schedule_.share_of_peak * 2 / byte_size(type_);
    const double memory = memory_seconds(region_, machine, typical_) /
                          std::clamp(tiles / multiprocessors, 1 / multiprocessors, 1.0);
    return launch_seconds + packing_seconds(region_, machine, matmul_operands(region_), typical_) +
           std::max(std::ceil(tiles / multiprocessors) * work / rate, memory);
  }

  [[nodiscard]] Lowered lower() const {
    PipelinedLowering out(region_, target_.machine, matmul_operands(region_),
                          schedule_.rows / kernel::group_rows);
    const int64_t width = result_width(region_, type_);
    const Drain drain(out, drained_columns, width);
    const ResultTile tile(out, schedule_.rows, schedule_.columns,
                          tiles_along(k_axis_ - 2, schedule_.rows) >= 16 ? 8 : 1);
    out.make_persistent();
    out.when(tile.exists(), [&] {
      drain.run(multiply(out, tile),
                [&](const Index& row, const Index& column, const Elements& sums) {
                  out.when(tile.inside(out.wave_row + row, column), [&] {
                    finish_product(out, tile.site(out.wave_row + row, column, width), width, sums);
                  });
                });
    });
    return out.with_packing(typical_);
  }

 private:
  [[nodiscard]] double tiles_along(size_t axis, int64_t size) const {
    return std::ceil(std::max(elements({region_.iteration_space[axis]}, typical_), 1.0) /
                     static_cast<double>(size));
  }

  WaveSums multiply(PipelinedLowering& out, const ResultTile& tile) const {
    const int pipeline = out.pipeline(
        schedule_.stages, {{0, schedule_.rows, depth_}, {1, schedule_.columns, depth_}});
    const int reduction = out.reduction(region_.core_term(), Order::tree, true);
    const Index steps = ceil_div(out.iteration_space()[k_axis_], depth_);
    WaveSums sums = out.start_sums(schedule_.columns);
    // The tensor cores keep few bits of a sum of 8-bit floats, so each stage's is added apart.
    const WaveSums parts = is_fp8(type_) ? out.start_sums(schedule_.columns) : sums;
    kernel::CarriedSums carried;
    if (is_long_) carried = unit_->carried(out, sums.buffer, steps, depth_);
    const int running = is_long_ || is_fp8(type_) ? 0 : 1;
    const auto await = [&](int pending) {
      out.add({kernel::AwaitProducts{
          pending, pending == 0 ? std::vector{parts.buffer} : std::vector<int>{}}});
      out.add({kernel::Release{pipeline, pending}});
    };
    out.loop(steps, [&](const Index& step) {
      const auto corner_of = [&](size_t side) {
        return out.tile_corner(side, tile.corner, tile.corner[k_axis_ - 2 + side], step * depth_);
      };
      out.add({kernel::Receive{pipeline, {corner_of(0), corner_of(1)}}});
      const Site corner{tile.site(out.wave_row, 0, 1).moved(k_axis_, step * depth_).indices};
      out.add({kernel::MultiplyTiles{
          out.tile(0), out.group_row, out.tile(1), depth_, parts.buffer, !is_fp8(type_),
          out.group_terms({out.terms_at(reduction, corner), k_axis_ - 2, k_axis_ - 1},
                          schedule_.columns, depth_)}});
      await(running);
      if (is_fp8(type_)) {
        sums.for_each(out, [&](const Index& row, const Index& column) {
          out.put(sums.buffer, {row, column},
                  out.get(sums.buffer, {row, column}) + out.get(parts.buffer, {row, column}));
        });
      }
      carried.after(step);
    });
    if (running > 0) await(0);
    carried.finish();
    return sums;
  }

  Region region_;
  const Target& target_;
  const DimValues& typical_;
  std::shared_ptr<const ProductUnit> unit_;
  Type type_;
  bool is_long_;
  size_t k_axis_;
  int64_t depth_;
  WarpgroupMatmulSchedule schedule_;
};

}  // namespace

std::vector<Rule> warpgroup_matmul_rules(const Target& target) {
  std::vector<Rule> rules;
  rules.reserve(matmul_schedules.size());
  for (const WarpgroupMatmulSchedule& schedule : matmul_schedules) {
    rules.push_back({declare_warpgroup_rule(Pattern::matmul, schedule.rows, schedule.columns),
                     [&](const Region& region, const DimValues& typical) {
                       return WarpgroupMatmul(region, target, schedule, typical).seconds();
                     },
                     [&](const Region& region, const DimValues& typical) {
                       return WarpgroupMatmul(region, target, schedule, typical).lower();
                     }});
  }
  return rules;
}

}  // namespace assay::cuda
