// Direct convolution: a tile of pixels by output channels in registers, times panels of weights.
#include "backends/cpu/convolution/direct_schedule.h"
#include "backends/cpu/convolution/epilogue.h"
#include "backends/cpu/matmul/product.h"

namespace assay::cpu {
namespace {

using kernel::Access;
using kernel::Index;
using kernel::Value;
using Role = kernel::Buffer::Role;

/// The weights as panels of one block of input channels each.
class WeightPanels {
 public:
  WeightPanels(Lowering& out, const DirectSchedule& schedule, Role role)
      : width(schedule.tile.vectors * out.lanes()),
        count((schedule.out_channels + width - 1) / width),
        blocks((schedule.in_channels + schedule.block_channels - 1) / schedule.block_channels),
        out_(out),
        schedule_(schedule),
        steps_(schedule.block_channels * out.region.window.taps()),
        held_steps_(rounded_up(steps_, out.lanes())) {
    const Type type = out.region.working;
    if (schedule.keeps_weights)
      buffer_ = add_workspace(out, role, type,
                              {out.region.window.groups, count, blocks, held_steps_, width});
  }

  const int64_t width, count, blocks;

  /// The calls that follow are about this one.
  void turn_to(const Index& group, const Index& panel, const Index& block) {
    which_ = {group, panel, block};
  }

  void pack() {
    if (!schedule_.keeps_weights) buffer_ = out_.scratch(out_.region.working, {held_steps_, width});
    const size_t view = out_.region.window.weight;
    const bool along_depth = out_.region.views[view].strides[channel_axis] != 1;
    const MatrixBlock block{{{which_[0], 0, 0, which_[1] * width, which_[2] * steps_}},
                            channel_axis,
                            tap_axis,
                            schedule_.out_channels,
                            out_.iteration_space()[tap_axis]};
    const auto read = [&](const Index& column, const Index& step) {
      return out_.read(view, block.site(out_, column, step, along_depth));
    };
    copy_panels(out_,
                {schedule_.tile.vectors, 1, held_steps_, along_depth, read,
                 [&](const Index&, const Index& step, const Index& j) { return at(step, j); }});
  }

  [[nodiscard]] Access at(const Index& step, const Index& column) const {
    Shape indices = schedule_.keeps_weights ? which_ : Shape{};
    indices.insert(indices.end(), {step, column});
    return {buffer_, indices, indices.size() - 1, out_.lanes()};
  }

  /// Asks for one of so many pieces of the block after this one.
  void prefetch_next(const Index& piece, int64_t pieces) {
    if (schedule_.keeps_weights)
      return out_.prefetch(at(held_steps_, piece * ((steps_ * width + pieces - 1) / pieces)),
                           false);
    // Each output channel's weights are a run of their own.
    const size_t view = out_.region.window.weight;
    const Index k = floor_div(piece, width) * ((steps_ * width + pieces - 1) / pieces);
    const Index channel = which_[1] * width + kernel::remainder(piece, width);
    const Index last = floor_div(which_[2] + 1, blocks);
    out_.prefetch(out_.access(view, {{which_[0], 0, 0, channel + last * width,
                                      (which_[2] + 1 - last * blocks) * steps_ + k}}),
                  false);
  }

 private:
  Lowering& out_;
  const DirectSchedule& schedule_;
  int64_t steps_, held_steps_;
  Shape which_;
  int buffer_ = 0;
};

class DirectKernel {
 public:
  DirectKernel(const Region& region, const Target& target, const DirectSchedule& schedule)
      : window_(region.window),
        schedule_(schedule),
        tile_(schedule.tile),
        out_(region, target.vector_bytes, target.fuses),
        epilogue_(out_, Role::input),
        weights_(out_, schedule, Role::input),
        lanes_(out_.lanes()),
        length_(out_.iteration_space()[column_axis]),
        image_(out_.grid_axis(out_.iteration_space()[image_axis])),
        line_(out_.grid_axis(out_.iteration_space()[row_axis])),
        first_(out_.grid_axis(ceil_div(length_, schedule.pixels)) * schedule.pixels),
        group_(out_.grid_axis(window_.groups)),
        first_panel_(out_.grid_axis(ceil_div(weights_.count, schedule.panels)) * schedule.panels),
        first_row_(window_.width == 0 ? line_ : floor_div(first_, window_.width)),
        first_column_(window_.width == 0 ? first_ : 0),
        reduction_(out_.reduction(region.core_term(), Order::ascending)),
        is_planar_(region.views[window_.input].strides[channel_axis] != 1),
        interleaves_(interleaving(region, target, tile_.vectors) > 1),
        vectors_in_a_line_(std::max<int64_t>(line_bytes / target.vector_bytes, 1)) {}

  Lowered lower() {
    Shape earlier = out_.iteration_space();
    earlier.back() = weights_.blocks - 1;
    carried_ = out_.add_reduction({"the sum of the blocks", earlier, tap_axis});
    sums_ = out_.scratch(out_.region.working,
                         {weights_.blocks > 1 ? schedule_.pixels : tile_.rows, weights_.width});
    if (schedule_.stages_input) stage_input();
    const Index tiles = ceil_div(part_of(length_, first_, schedule_.pixels), tile_.rows);
    const Index panels = part_of(weights_.count, first_panel_, schedule_.panels);
    if (schedule_.tiles_outside) {
      out_.loop(tiles, [&](const Index& tile) {
        out_.loop(panels, [&](const Index& panel) { multiply(tile, first_panel_ + panel, 0); });
      });
      return out_.lowered();
    }
    out_.loop(panels, [&](const Index& panel) {
      out_.loop(weights_.blocks, [&](const Index& block) {
        weights_.turn_to(group_, first_panel_ + panel, block);
        if (!schedule_.keeps_weights) weights_.pack();
        out_.loop(tiles, [&](const Index& tile) { multiply(tile, first_panel_ + panel, block); });
      });
    });
    return out_.lowered();
  }

 private:
  [[nodiscard]] Access staged(const Index& row, const Index& column, const Index& channel) const {
    return is_planar_ ? Access{staged_, {channel, row, column}, 2, lanes_}
                      : Access{staged_, {row, column, channel}, 2, lanes_};
  }

  /// The lanes lie along the input's channels, or if it is planar, along its columns.
  void stage_input() {
    const int64_t rows = schedule_.staged_rows;
    const int64_t columns = schedule_.staged_columns;
    const int64_t channels = schedule_.in_channels;
    const Type type = out_.region.working;
    // One more line of the cache keeps neighbouring pixels out of one set.
    const int64_t gap = channels % 64 == 0 ? line_bytes / byte_size(type) : 0;
    staged_ =
        out_.scratch(type, is_planar_ ? Shape{channels, rows, columns + lanes_}
                                      : Shape{rows, columns, rounded_up(channels, lanes_) + gap});
    const Shape& input = out_.shape_of(window_.input);
    const Index left = first_column_ * window_.columns.stride - window_.columns.before;
    const Value zero = out_.literal(type, 0);
    out_.loop(rows, [&](const Index& row) {
      const Index y = first_row_ * window_.rows.stride - window_.rows.before + row;
      const Index inside_row = min(y, input[row_axis] - 1 - y);
      const auto source = [&](const Index& x, const Index& channel) {
        return Shape{image_, y, x, group_ * channels + channel, 0};
      };
      if (is_planar_) {
        return out_.loop(channels, [&](const Index& channel) {
          out_.loop(ceil_div(columns, lanes_), [&](const Index& vector) {
            out_.store(staged(row, vector * lanes_, channel), zero);
          });
          const Index start = max(left, 0);
          const Index count = min(input[column_axis], left + columns) - start;
          out_.when(inside_row, [&] {
            out_.loop(ceil_div(count, lanes_), [&](const Index& vector) {
              const Index done = vector * lanes_;
              const Value read = out_.read(
                  window_.input, {source(start + done, channel), column_axis, count - done});
              // An input of one column fills every lane.
              out_.store(staged(row, start - left + done, channel),
                         input[column_axis] == 1 ? select(out_.lanes_below(1), read, zero) : read);
            });
          });
        });
      }
      out_.loop(columns, [&](const Index& column) {
        const Index x = left + column;
        const Index inside = min(inside_row, min(x, input[column_axis] - 1 - x));
        const auto fill = [&](const Index& slack, const std::function<Value(const Index&)>& value) {
          out_.when(slack, [&] {
            out_.loop(ceil_div(channels, lanes_), [&](const Index& vector) {
              out_.store(staged(row, column, vector * lanes_), value(vector * lanes_));
            });
          });
        };
        fill(inside, [&](const Index& channel) {
          return out_.read(window_.input, {source(x, channel), channel_axis,
                                           out_.count_at(channels, channel, lanes_)});
        });
        fill(-1 - inside, [&](const Index&) { return zero; });
      });
    });
  }

  /// A tile that hangs over the end of the line repeats its last pixel.
  Value input_at(const Index& pixel, const Index& channel, const Index& down, const Index& across) {
    const bool whole = length_.constant().value_or(1) % tile_.rows == 0 && length_.constant();
    const Index kept = whole ? pixel : min(pixel, length_ - 1);
    const Index row = window_.width == 0 ? line_ : floor_div(kept, window_.width);
    const Index column = kept - row * window_.width;
    const auto place = [&](const Index& first_row, const Index& first_column) {
      return std::pair(window_.rows.tap_of(row - first_row, down),
                       window_.columns.tap_of(column - first_column, across));
    };
    if (!schedule_.stages_input) {
      const auto [y, x] = place(0, 0);
      return out_.read(window_.input,
                       {{image_, y, x, group_ * schedule_.in_channels + channel, 0}});
    }
    const auto [y, x] = place(first_row_, first_column_);
    return out_.load({staged_, staged(y, x, channel).indices});
  }

  [[nodiscard]] int64_t channels_in_a_round() const {
    return window_.taps() == 1 && schedule_.in_channels % 4 == 0 ? 4 : 1;
  }

  /// Each round spells out a few steps: a small window, a row of a large one, or four channels.
  void for_each_step(const Index& block,
                     const std::function<void(const Index& round, int64_t rounds)>& before_round,
                     const std::function<void(const Index&, const Index&, const Index&)>& take) {
    constexpr int64_t most_unrolled = 9;
    const int64_t together = channels_in_a_round();
    const int64_t height = window_.rows.size;
    const int64_t rows = window_.taps() <= most_unrolled ? height : 1;
    const int64_t columns = window_.columns.size <= most_unrolled ? window_.columns.size : 1;
    const Index channels =
        part_of(schedule_.in_channels / together, block * (schedule_.block_channels / together),
                schedule_.block_channels / together);
    out_.loop(channels, [&](const Index& channel) {
      out_.loop(height / rows, [&](const Index& down) {
        before_round(channel * (height / rows) + down,
                     schedule_.block_channels / together * (height / rows));
        out_.loop(window_.columns.size / columns, [&](const Index& across) {
          for (int64_t step = 0; step < together * rows * columns; ++step)
            take(channel * together + step / (rows * columns), down + step / columns % rows,
                 across + step % columns);
        });
      });
    });
  }

  void multiply(const Index& tile, const Index& panel, const Index& block) {
    weights_.turn_to(group_, panel, block);
    const Index pixel = first_ + tile * tile_.rows;
    const auto site = [&](const Index& i, int64_t vector, const Index& k) {
      const Index channel = panel * weights_.width + vector * lanes_;
      return Site{{image_, line_, pixel + i, group_ * schedule_.out_channels + channel, k},
                  channel_axis,
                  out_.count_at(schedule_.out_channels, channel, weights_.width)};
    };
    const auto sum_at = [&](const Index& i, int64_t vector) {
      return Access{
          sums_, {weights_.blocks > 1 ? tile * tile_.rows + i : i, vector * lanes_}, 1, lanes_};
    };
    out_.when(block + 1 - weights_.blocks, [&] {
      for (int64_t i = 0; i < tile_.rows; ++i) {
        for (int64_t vector = 0; vector < tile_.vectors; vector += vectors_in_a_line_)
          epilogue_.prefetch(site(i, vector, 0));
      }
    });
    const Accumulators sums(out_, tile_,
                            [&](int64_t, int64_t) { return out_.literal(out_.region.working, 0); });
    const auto prefetch = [&](const Index& round, int64_t rounds) {
      if (!schedule_.tiles_outside)
        weights_.prefetch_next(tile * rounds + round, schedule_.pixels / tile_.rows * rounds);
    };
    for_each_step(block, prefetch, [&](const Index& own, const Index& down, const Index& across) {
      const Index step = (own * window_.rows.size + down) * window_.columns.size + across;
      const Index first_channel = block * schedule_.block_channels;
      sums.add_outer_product(
          [&](int64_t i) { return input_at(pixel + i, first_channel + own, down, across); },
          [&](int64_t vector) { return out_.load(weights_.at(step, vector * lanes_)); },
          [&](int64_t i, int64_t vector) {
            return out_.terms_at(reduction_,
                                 site(i, vector, first_channel * window_.taps() + step));
          });
    });
    out_.when(block - 1, [&] {
      sums.for_each([&](int64_t i, int64_t vector, Value sum) {
        out_.assign(sum, sum + out_.load(sum_at(i, vector)),
                    out_.terms_at(carried_, site(i, vector, block - 1)));
      });
    });
    sums.for_each(
        [&](int64_t i, int64_t vector, Value sum) { out_.store(sum_at(i, vector), sum); });
    out_.when(block + 1 - weights_.blocks, [&] {
      const auto finish_rows = [&](const Index& first, int64_t rows) {
        const auto finish = [&](int64_t place) {
          const Index i = first + place / tile_.vectors;
          const int64_t vector = place % tile_.vectors;
          epilogue_.finish(site(i, vector, 0), out_.load(sum_at(i, vector)));
        };
        if (interleaves_) return out_.interleaved(rows * tile_.vectors, finish);
        for (int64_t vector = 0; vector < tile_.vectors; ++vector) finish(vector);
      };
      // A row of the tile has too few vectors to hide a function's latency.
      constexpr int64_t most_interleaved = 6;
      const Index rows = part_of(length_, pixel, tile_.rows);
      const int64_t together =
          interleaves_ && length_.constant()
              ? std::clamp<int64_t>(most_interleaved / tile_.vectors, 1, tile_.rows)
              : 1;
      const Index rounds = floor_div(rows, together);
      out_.loop(rounds, [&](const Index& round) { finish_rows(round * together, together); });
      if (together > 1)
        out_.loop(rows - rounds * together,
                  [&](const Index& i) { finish_rows(rounds * together + i, 1); });
    });
  }

  const Window& window_;
  const DirectSchedule& schedule_;
  RegisterTile tile_;
  Lowering out_;
  WindowEpilogue epilogue_;
  WeightPanels weights_;
  int64_t lanes_;
  Index length_, image_, line_, first_, group_, first_panel_;
  Index first_row_, first_column_;  ///< Of the task's windows.
  int reduction_;
  bool is_planar_, interleaves_;
  int64_t vectors_in_a_line_;
  int carried_ = 0, sums_ = 0, staged_ = 0;
};

Lowered pack_weights(const Region& region, const Target& target, const DirectSchedule& schedule) {
  PackingKernel out(region, target);
  WindowEpilogue epilogue(out, Role::output);
  WeightPanels weights(out, schedule, Role::output);
  const Index group = out.grid_axis(region.window.groups);
  const Index panel = out.grid_axis(weights.count);
  // A tile may be wider than a group.
  const int64_t filled = (schedule.out_channels + out.lanes() - 1) / out.lanes();
  out.loop(std::min(schedule.tile.vectors, filled), [&](const Index& vector) {
    const Index channel = panel * weights.width + vector * out.lanes();
    epilogue.compute_channel_terms(group * schedule.out_channels + channel,
                                   out.count_at(schedule.out_channels, channel, weights.width));
  });
  out.loop(schedule.keeps_weights ? weights.blocks : 0, [&](const Index& block) {
    weights.turn_to(group, panel, block);
    weights.pack();
  });
  return out.packing();
}

}  // namespace

std::vector<Rule> direct_convolution_rules(const Target& target) {
  return rules_by_schedule([&](const ScheduleVariant& variant) -> Rule {
    return {declare("cpu.convolution.direct", {Pattern::convolution}),
            [&target](const Region& region, const DimValues& typical) {
              return elements(region.iteration_space, typical) / lanes_of(region, target) *
                         seconds_per_vector_step +
                     memory_seconds(region, typical);
            },
            [&target, variant](const Region& region, const DimValues& typical) {
              const DirectSchedule schedule(region, target, typical, variant);
              Lowered last = DirectKernel(region, target, schedule).lower();
              if (schedule.keeps_weights || WindowEpilogue::has_channel_terms(region))
                last.before = {pack_weights(region, target, schedule)};
              return last;
            }};
  });
}

}  // namespace assay::cpu
