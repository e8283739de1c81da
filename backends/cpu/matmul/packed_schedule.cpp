#include "backends/cpu/matmul/packed_schedule.h"

#include <cmath>

namespace assay::cpu {
namespace {

double real(int64_t number) { return static_cast<double>(number); }

/// For one term of the whole product.
double tile_steps(const Problem& problem, const RegisterTile& tile, bool reads_in_place) {
  double each = steps_of(tile);
  if (reads_in_place && problem.left_rows_collide) {
    // Rows a page apart fill one set of the first-level cache.
    if (tile.rows > 6) each *= 1.1;
    if (tile.rows > 4 && problem.lanes * problem.element_bytes < line_bytes) each *= 1.02;
  }
  return each * Problem::pieces(problem.rows, tile.rows) *
         Problem::pieces(problem.columns, tile.vectors * problem.lanes);
}

/// For one vector of the right operand.
double packing_steps(const Problem& problem, int64_t group) {
  // With a row or two it waits for that operand, of which it reads a single stream.
  if (problem.right_is_constant && group == 1) return problem.rows <= 2 ? 4 : 1;
  if (problem.right_along_columns) return 3 + real(group);
  if (problem.right_has_digits) return steps_to_find_digits * real(problem.lanes * group);
  return problem.right_along_depth ? 8 : 2 * real(problem.lanes * group);
}

/// For one vector of the left operand, each time that a task goes through it.
double reading_steps(const Problem& problem, PackedSchedule::Left left, int64_t group) {
  if (left == PackedSchedule::Left::in_place)
    return problem.left_along_depth || problem.left_has_digits ? 6 : 2 * real(problem.lanes);
  if (left == PackedSchedule::Left::by_block) return 16 * real(group);
  return problem.left_along_depth ? 12 : 2 * real(problem.lanes * group);
}

/// A dozen rows do not repay the packing of the right operand. One or two have a rule of their own.
bool is_worth_streaming(const Problem& problem) {
  return problem.rows > 2 && problem.rows <= 12 && problem.columns >= 128 &&
         problem.right_is_plain && problem.right_along_columns && !problem.left_has_digits &&
         !problem.result_along_rows;
}

}  // namespace

PackedSchedule::PackedSchedule(const Problem& problem, const Target& target, int64_t group,
                               const ScheduleVariant& variant) {
  const bool reads_in_place = group == 1 && (problem.left_has_digits ||
                                             (problem.left_is_plain && problem.left_along_depth));
  left = reads_in_place                                         ? Left::in_place
         : problem.left_along_rows && !problem.left_along_depth ? Left::by_block
                                                                : Left::by_band;
  tile = best_register_tile(target, variant.vectors, [&](const RegisterTile& each) {
    return tile_steps(problem, each, reads_in_place);
  });
  const int64_t panel = tile.vectors * problem.lanes;
  const double depth = Problem::pieces(problem.depth, group);
  constexpr int64_t first_level_bytes = 32 << 10;
  packs_right = group > 1 || !problem.right_is_plain || !problem.right_along_columns ||
                problem.columns % panel != 0 ||
                depth * real(problem.columns * problem.element_bytes) > first_level_bytes;
  keeps_right = packs_right && problem.right_is_constant && group == 1;
  if (packs_right && !keeps_right && reads_in_place && is_worth_streaming(problem)) {
    stream_right(problem, target);
    return;
  }

  // The second-level cache holds the packed block, the next one's source, and the sums.
  has_few_rows = problem.rows <= 256;
  const int64_t share = left == Left::by_block ? 2 : has_few_rows && !keeps_right ? 8 : 4;
  const int64_t room =
      std::max<int64_t>(target.second_level_bytes / share, 128 << 10) / problem.element_bytes;
  const int64_t least_depth = std::min<int64_t>(static_cast<int64_t>(depth), keeps_right    ? 512
                                                                             : has_few_rows ? 128
                                                                                            : 256);
  const int64_t widest = std::max<int64_t>(room / least_depth / panel, 1) * panel;
  const bool keeps_all_sums = left == Left::by_block || problem.result_along_rows;
  const int64_t tallest =
      std::max(variant.most_lines(std::min<int64_t>(keeps_all_sums ? 576 : 2048,
                                                    variant.lines < 1 ? problem.rows : INT32_MAX)),
               tile.rows);
  const double per_element = tile_steps(problem, tile, reads_in_place) /
                             Problem::padded(problem.rows, tile.rows) /
                             Problem::padded(problem.columns, panel);
  double least_time = HUGE_VAL;
  for (int64_t most_columns = panel; most_columns <= widest; most_columns += panel) {
    for (int64_t most_rows = tallest; most_rows >= tile.rows; most_rows = most_rows * 3 / 4) {
      const int64_t rows = even_block(problem.rows, most_rows, tile.rows);
      const int64_t columns = even_block(problem.columns, most_columns, panel);
      const double across = Problem::pieces(problem.columns, columns);
      const double down = Problem::pieces(problem.rows, rows);
      const double right = depth * real(columns / problem.lanes) * packing_steps(problem, group);
      const double task = depth * real(rows) *
                              (real(columns) * per_element +
                               reading_steps(problem, left, group) / real(problem.lanes)) +
                          right + 200;
      // Some core is late, and nothing hides the fetching of a core's first block.
      const double rounds = std::ceil(problem.batches * across * down / real(target.cores));
      const double time = (rounds + (target.cores > 1 ? 0.05 : 0)) * task +
                          2 * right * std::min(1.0, real(room / columns) / depth);
      if (time >= least_time) continue;
      least_time = time;
      block_rows = rows;
      block_columns = columns;
      steps =
          depth * (tile_steps(problem, tile, reads_in_place) +
                   Problem::padded(problem.columns, panel) / real(problem.lanes) *
                       packing_steps(problem, group) +
                   real(problem.rows) / real(problem.lanes) * reading_steps(problem, left, group));
    }
  }
  const int64_t deepest =
      room / std::max(block_columns, left == Left::by_block ? block_rows / 2 : 1);
  block_depth =
      even_block(problem.depth, variant.deepest(std::min<int64_t>(deepest, 1024)) * group,
                 reads_in_place && problem.left_run > 1 ? problem.left_run : problem.lanes * group);
  if (problem.result_along_rows)
    steps += 8 * Problem::pieces(problem.rows, problem.lanes) *
             Problem::padded(problem.columns, problem.lanes);
}

void PackedSchedule::stream_right(const Problem& problem, const Target& target) {
  const int64_t panel = tile.vectors * problem.lanes;
  packs_right = false;
  has_few_rows = true;
  block_rows = rounded_up(problem.rows, tile.rows);
  block_columns = streamed_columns(problem, target, 2048, panel);
  // Rows a page apart share a set of the first-level cache, which must hold the sums too.
  block_depth = 6;
  constexpr double steps_to_carry_a_sum = 2.5;
  steps = real(problem.depth) * tile_steps(problem, tile, true) *
          (1 + steps_to_carry_a_sum / real(block_depth));
}

}  // namespace assay::cpu
