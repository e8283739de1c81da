#include "planner/fusion/whole_windows.h"

#include <numeric>

namespace assay {
namespace {

/// A task copies whole rows of an image that wraps.
constexpr int64_t widest_wrapped_image = 128;

/// For [images, rows, columns, channels], the entry of [images, channels, rows, columns]. Images
/// and rows may be missing.
std::vector<int> channels_last(std::vector<int> axes, size_t spatial) {
  if (spatial == 1) axes.insert(axes.end() - 1, -1);
  if (axes.size() == 3) axes.insert(axes.begin(), -1);
  return {axes[0], axes[2], axes[3], axes[1]};
}

View with_channels_last(const View& view, size_t spatial) {
  std::vector<int> axes(view.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  Mapping mapping(axes.size());
  int place = 0;
  for (const int axis : channels_last(axes, spatial)) {
    if (axis >= 0) mapping[static_cast<size_t>(axis)] = place;
    ++place;
  }
  return in_frame(view, mapping, 5);
}

/// Tiles that run on from row to row waste no registers on a narrow image.
void wrap_rows(Region& region, View& input) {
  Window& window = region.window;
  const Shape& space = region.iteration_space;
  const bool is_pointwise = window.taps() == 1 && window.rows.stride * window.columns.stride == 1 &&
                            input.shape[1] == space[1] && input.shape[2] == space[2] &&
                            input.strides[1] == input.strides[2] * input.shape[2];
  const int64_t width = space[1].constant() ? space[2].constant().value_or(0) : 0;
  if (is_pointwise && merge_axes(region, 2)) {
    input.shape[1] = 1;
    input.shape[2] = space[2];
  } else if (width > 0 && width <= widest_wrapped_image && space[1] != 0 && merge_axes(region, 2)) {
    window.width = width;
  }
}

}  // namespace

size_t add_window_terms(Region& region, const WindowOperands& operands) {
  static const Node addition{.op = Op::elementwise, .attributes = Primitive::add};
  const Type type = region.core->type;
  const size_t sums = region.terms.size();
  region.terms.push_back({Op::contract, type, {}, 0, region.core});
  if (!operands.bias) return sums;
  const int channels = channels_last(operands.mapping, operands.whole->given->kernel.size())[3];
  region.terms.push_back({Op::input, type, {}, region.views.size()});
  region.views.push_back(in_frame(*operands.bias, {channels}, region.iteration_space.size()));
  region.terms.push_back({Op::elementwise, type, {sums, sums + 1}, 0, &addition});
  return sums + 2;
}

void arrange_windows(Region& region, const WindowOperands& operands) {
  const size_t spatial = operands.whole->given->kernel.size();
  Window& window = region.window = operands.whole->window;
  std::vector<int> order = channels_last(operands.mapping, spatial);
  order.push_back(-1);
  reorder_iteration_space(region, order);
  region.iteration_space.back() = operands.weight ? operands.weight->shape.back() : window.taps();
  View input = with_channels_last(operands.input, spatial);
  if (region.pattern == Pattern::convolution) wrap_rows(region, input);
  window.input = region.views.size();
  region.views.push_back(input);
  if (!operands.weight) return;
  window.weight = region.views.size();
  region.views.push_back(in_frame(*operands.weight, {0, 3, 4}, 5));
}

}  // namespace assay
