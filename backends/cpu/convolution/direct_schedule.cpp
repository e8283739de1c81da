#include "backends/cpu/convolution/direct_schedule.h"

#include <cmath>

#include "backends/cpu/convolution/epilogue.h"
#include "backends/cpu/matmul/packed_schedule.h"

namespace assay::cpu {
namespace {

/// Whether the sizes alone show that no window leaves the input.
bool stays_inside(const Region& region) {
  const Window& window = region.window;
  const Shape& input = region.views[window.input].shape;
  const auto fits = [](const Window::Axis& axis, const Size& windows, const Size& extent) {
    if (axis.before != 0) return false;
    if (axis.size == 1 && axis.stride == 1 && windows == extent) return true;
    return windows.constant() && extent.constant() &&
           axis.reach(*windows.constant()) <= *extent.constant();
  };
  const Size& pixels = region.iteration_space[column_axis];
  return window.width == 0 ? fits(window.rows, region.iteration_space[row_axis], input[row_axis]) &&
                                 fits(window.columns, pixels, input[column_axis])
                           : fits(window.rows, floor_div(pixels, window.width), input[row_axis]) &&
                                 fits(window.columns, window.width, input[column_axis]);
}

}  // namespace

double DirectSchedule::size_staging(const Window& window, int64_t length) {
  const int64_t width = window.width;
  const int64_t lines =
      width == 0 ? 1
                 : std::min((pixels + width - 1 + (pixels % width == 0 ? 0 : width - 1)) / width,
                            length / width);
  staged_rows = window.rows.reach(lines);
  staged_columns = window.columns.reach(width == 0 ? pixels : width);
  return static_cast<double>(staged_rows * staged_columns * in_channels);
}

DirectSchedule::DirectSchedule(const Region& region, const Target& target, const DimValues& typical,
                               const ScheduleVariant& variant) {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const Window& window = region.window;
  const Extents sizes = evaluate(region.iteration_space, typical);
  const int64_t length = std::max<int64_t>(sizes[column_axis], 1);
  const int64_t lanes = lanes_of(region, target);
  in_channels = sizes[tap_axis] / window.taps();
  out_channels = sizes[channel_axis] / window.groups;
  tile = best_register_tile(target, variant.vectors, [&](const RegisterTile& each) {
    return steps_of(each) * Problem::pieces(length, each.rows) *
           Problem::pieces(out_channels, each.vectors * lanes);
  });
  // A block's sums are one chain of additions, so a long sum takes several.
  block_channels =
      even_block(in_channels, variant.deepest(576 / window.taps()), in_channels % 4 == 0 ? 4 : 1);
  stages_input = !stays_inside(region);
  keeps_weights = region.views[window.weight].is_constant;

  const int64_t all_panels = (out_channels + tile.vectors * lanes - 1) / (tile.vectors * lanes);
  const double room = real(target.second_level_bytes / byte_size(region.working));
  const double depth = real(sizes[tap_axis]);
  const double panel_size = depth * real(tile.vectors * lanes);
  const double lines = real(sizes[image_axis]) * real(sizes[row_axis]) * real(window.groups);
  double least_time = HUGE_VAL;
  std::pair<int64_t, int64_t> best;
  // Lines of unknown length may be much shorter than the typical ones.
  const int64_t longest = region.iteration_space[column_axis].constant() ? 4096 : 192;
  for (int64_t most = std::max(
           variant.lines < 1 ? variant.most_lines(std::min(length, longest)) : longest, tile.rows);
       most >= tile.rows; most = most * 7 / 8) {
    pixels = even_block(length, most, tile.rows);
    const double read = size_staging(window, length);
    for (int64_t parts = 1; parts <= all_panels; ++parts) {
      panels = (all_panels + parts - 1) / parts;
      const double weights = panel_size * real(panels);
      const bool are_near = keeps_weights && panel_size * real(all_panels) < room / 4;
      const double rereads = read > room / 2 ? real(panels) : 1;
      const double task =
          depth * steps_of(tile) * real(pixels / tile.rows) * real(panels) + 400 +
          read / real(lanes) * (stages_input ? 5 : 2) * rereads +
          weights / real(lanes) *
              (are_near        ? 0
               : keeps_weights ? 2
                               : 10) +
          // The result is written a panel at a time, so its lines of the cache must stay.
          (real(pixels * panels * tile.vectors * lanes) > room / 2 ? real(pixels * panels) : 0);
      const double tasks =
          lines * Problem::pieces(length, pixels) * Problem::pieces(all_panels, panels);
      const double rounds = std::ceil(tasks / real(target.threads));
      // Threads that share out the pixels, as the steps around do, keep to their own caches.
      const bool shares_pixels = lines * Problem::pieces(length, pixels) >= real(target.threads);
      const double handed_over =
          shares_pixels ? 0 : real(length * (in_channels + out_channels)) / real(lanes);
      const double time = (rounds + (target.threads > 1 ? 0.05 : 0)) * task + 8 * handed_over;
      if (time >= least_time) continue;
      least_time = time;
      best = {pixels, panels};
    }
  }
  std::tie(pixels, panels) = best;
  size_staging(window, length);
  tiles_outside = keeps_weights && block_channels >= in_channels &&
                  panel_size * real(panels) <= room / 4 && length > 4 * tile.rows;
}

}  // namespace assay::cpu
