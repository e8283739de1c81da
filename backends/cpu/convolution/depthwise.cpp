// Depthwise convolution and pooling, on an input whose channels are last. The lanes lie along the
// channels, and a vector that is loaded once serves every window of a tile that holds it.
#include <set>

#include "backends/cpu/convolution/epilogue.h"
#include "backends/cpu/matmul/product.h"

namespace assay::cpu {
namespace {

using kernel::Access;
using kernel::Index;
using kernel::Value;
using Role = kernel::Buffer::Role;
using Kind = WindowOperator::Kind;

/// [vectors of channels, taps, lanes]
int declare_taps(Lowering& out, Role role) {
  const Window& window = out.region.window;
  if (window.kind != Kind::convolution) return 0;
  return add_workspace(out, role, out.region.working,
                       {ceil_div(window.groups, out.lanes()), window.taps(), out.lanes()});
}

Lowered pack_taps(const Region& region, const Target& target) {
  const Window& window = region.window;
  PackingKernel out(region, target);
  WindowEpilogue epilogue(out, Role::output);
  const int taps = declare_taps(out, Role::output);
  out.loop(ceil_div(window.groups, out.lanes()), [&](const Index& vector) {
    const Index channel = vector * out.lanes();
    const Index count = out.count_at(window.groups, channel, out.lanes());
    epilogue.compute_channel_terms(channel, count);
    out.loop(window.kind == Kind::convolution ? window.taps() : 0, [&](const Index& tap) {
      out.store({taps, {vector, tap, 0}, 2, out.lanes()},
                out.read(window.weight, {{channel, 0, 0, 0, tap}, 0, count}));
    });
  });
  return out.packing();
}

class DepthwiseKernel {
 public:
  DepthwiseKernel(const Region& region, const Target& target, const DimValues& typical)
      : window_(region.window),
        out_(region, target.vector_bytes, target.fuses),
        epilogue_(out_, Role::input),
        taps_(declare_taps(out_, Role::input)),
        lanes_(out_.lanes()),
        width_(out_.iteration_space()[column_axis]),
        tile_(
            even_block(std::max<int64_t>(region.iteration_space[column_axis].evaluate(typical), 1),
                       std::clamp<int64_t>(target.registers - 2 - window_.columns.size, 4, 8), 1)),
        block_(even_block(window_.groups, 32 * lanes_, lanes_)),
        image_(out_.grid_axis(out_.iteration_space()[image_axis])),
        row_(out_.grid_axis(out_.iteration_space()[row_axis])),
        first_channel_(out_.grid_axis(ceil_div(window_.groups, block_)) * block_),
        reduction_(out_.reduction(region.core_term(), Order::ascending)),
        copies_(interleaving(region, target, block_ / lanes_)) {}

  Lowered lower() {
    const Index vectors = ceil_div(part_of(window_.groups, first_channel_, block_), lanes_);
    sums_ = out_.scratch(out_.region.working, {tile_, block_ + copies_ * lanes_});
    out_.loop(ceil_div(width_, tile_), [&](const Index& tile) {
      const Index column = tile * tile_;
      for_each_kind(tile, [&](const Index& known_column, bool is_inside) {
        out_.loop(vectors,
                  [&](const Index& vector) { sum(column, known_column, is_inside, vector); });
      });
      out_.loop(part_of(width_, column, tile_), [&](const Index& j) {
        const bool whole = window_.groups % block_ == 0 && block_ % (copies_ * lanes_) == 0;
        const int64_t copies = whole ? copies_ : 1;
        out_.loop(ceil_div(vectors, copies), [&](const Index& round) {
          out_.interleaved(copies, [&](int64_t copy) {
            const Index vector = round * copies + copy;
            Value sums = out_.load({sums_, {j, vector * lanes_}, 1, lanes_});
            if (window_.kind == Kind::mean) sums = sums / sums.like(window_.taps());
            epilogue_.finish(site(column + j, vector, 0), sums);
          });
        });
      });
    });
    return out_.lowered();
  }

 private:
  [[nodiscard]] Site site(const Index& column, const Index& vector, const Index& tap) const {
    const Index channel = first_channel_ + vector * lanes_;
    return {{image_, row_, column, channel, tap},
            channel_axis,
            out_.count_at(window_.groups, channel, lanes_)};
  }

  /// At least 0 if the tile's windows meet no padding.
  [[nodiscard]] Index margin_of(const Index& column) const {
    const Index first = window_.columns.tap_of(column, 0) - window_.columns.before;
    return min(first,
               out_.shape_of(window_.input)[column_axis] - first - window_.columns.reach(tile_));
  }

  /// At fixed sizes, each of the few tiles on the border has code of its own, with no test in it.
  void for_each_kind(const Index& tile, const std::function<void(const Index&, bool)>& body) {
    constexpr size_t most_borders = 3;
    const int64_t tiles = ceil_div(width_, tile_).constant().value_or(0);
    std::vector<int64_t> borders;
    for (int64_t each = 0; each < tiles && borders.size() <= most_borders; ++each) {
      if (margin_of(each * tile_).constant().value_or(-1) < 0) borders.push_back(each);
    }
    const Index margin = margin_of(tile * tile_);
    if (std::ssize(borders) != tiles || tiles == 0 || borders.size() > most_borders)
      out_.when(margin, [&] { body(tile * tile_, true); });
    if (tiles == 0 || borders.size() > most_borders || !margin_of(0).constant())
      return out_.when(-1 - margin, [&] { body(tile * tile_, false); });
    for (const int64_t each : borders)
      out_.when(min(tile - each, each - tile), [&] { body(each * tile_, false); });
  }

  Value read(const Index& y, const Index& x, bool is_inside, const Index& vector, Value filler) {
    Site at = site(x, vector, 0).moved(row_axis, y);
    const Index slack = min(x, out_.shape_of(window_.input)[column_axis] - 1 - x);
    if (is_inside || slack.constant().value_or(-1) >= 0) return out_.read(window_.input, at);
    if (slack.constant()) return filler;
    const Value value = out_.variable(filler);
    out_.when(slack, [&] { out_.assign(value, out_.read(window_.input, at)); });
    return value;
  }

  void sum(const Index& column, const Index& known_column, bool is_inside, const Index& vector) {
    const Window::Axis& across = window_.columns;
    const Value filler = out_.literal(out_.region.working, window_.filler());
    std::vector<Value> sums;
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> users;
    for (int64_t j = 0; j < tile_; ++j) {
      sums.push_back(out_.variable(filler));
      for (int64_t tap = 0; tap < across.size; ++tap)
        users[across.tap_of(j, tap).evaluate({})].emplace_back(j, tap);
    }
    out_.loop(window_.rows.size, [&](const Index& down) {
      const Index y = window_.rows.tap_of(row_, down) - window_.rows.before;
      std::vector<Value> weights;
      for (int64_t tap = 0; tap < across.size && window_.kind == Kind::convolution; ++tap) {
        weights.push_back(
            out_.load({taps_,
                       {floor_div(first_channel_, lanes_) + vector, down * across.size + tap, 0},
                       2,
                       lanes_}));
      }
      const auto take_row = [&](const std::function<Value(const Index&)>& value_at) {
        for (const auto& [offset, pairs] : users) {
          const Value value = value_at(known_column * across.stride - across.before + offset);
          for (const auto& [j, tap] : pairs) {
            const Value old = sums[static_cast<size_t>(j)];
            out_.assign(
                old,
                window_.kind == Kind::maximum ? extreme(true, old, value)
                : window_.kind == Kind::mean
                    ? old + value
                    : multiply_add(value, weights[static_cast<size_t>(tap)], old),
                out_.terms_at(reduction_, site(column + j, vector, down * across.size + tap)));
          }
        }
      };
      const Index inside = min(y, out_.shape_of(window_.input)[row_axis] - 1 - y);
      out_.when(inside, [&] {
        take_row([&](const Index& x) { return read(y, x, is_inside, vector, filler); });
      });
      // Zero times an infinite weight is NaN, so the padding's terms are taken too.
      out_.when(-1 - inside, [&] { take_row([&](const Index&) { return filler; }); });
    });
    for (int64_t j = 0; j < tile_; ++j)
      out_.store({sums_, {j, vector * lanes_}, 1, lanes_}, sums[static_cast<size_t>(j)]);
  }

  const Window& window_;
  Lowering out_;
  WindowEpilogue epilogue_;
  int taps_;
  int64_t lanes_;
  Index width_;
  int64_t tile_, block_;  ///< Of pixels along a row, and of channels.
  Index image_, row_, first_channel_;
  int reduction_;
  int64_t copies_;
  int sums_ = 0;
};

}  // namespace

std::vector<Rule> depthwise_rules(const Target& target) {
  return {{declare("cpu.convolution.depthwise", {Pattern::depthwise}),
           [&target](const Region& region, const DimValues& typical) {
             return 2 * elements(region.iteration_space, typical) / lanes_of(region, target) *
                        seconds_per_vector_step +
                    memory_seconds(region, typical);
           },
           [&target](const Region& region, const DimValues& typical) {
             Lowered last = DepthwiseKernel(region, target, typical).lower();
             if (region.window.kind == Kind::convolution ||
                 WindowEpilogue::has_channel_terms(region))
               last.before = {pack_taps(region, target)};
             return last;
           }}};
}

}  // namespace assay::cpu
