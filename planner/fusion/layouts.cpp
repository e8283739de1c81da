#include "planner/fusion/layouts.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "planner/fusion/strides.h"

namespace assay {
namespace {

/// With fewer channels in a group, lanes along the pixels are the faster.
constexpr int64_t least_channels = 4;
/// A depthwise kernel spells out a row of its window.
constexpr int64_t widest_depthwise_window = 32;
/// Longer sums are for the rules that compensate them.
constexpr int64_t most_window_terms = 32768;

class LayoutChooser {
 public:
  LayoutChooser(const Graph& graph, const std::vector<int>& uses) : graph_(graph), uses_(uses) {}

  ChosenLayouts choose() {
    std::map<NodeId, const WindowOperator*> operators;
    for (const WindowOperator& each : graph_.window_operators) operators[each.result] = &each;
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const auto found = operators.find(id);
      const auto whole = found == operators.end() ? std::nullopt : as_a_whole(*found->second);
      if (whole) chosen_.windows[id] = *whole;
      chosen_.orders.push_back(whole ? channels_last(*whole->given) : inherited(graph_[id]));
    }
    return std::move(chosen_);
  }

 private:
  [[nodiscard]] const AxisOrder& order_of(NodeId id) const {
    return chosen_.orders[static_cast<size_t>(id)];
  }

  [[nodiscard]] size_t channel_axis(const WindowOperator& given) const {
    return graph_[given.result].shape.size() - given.kernel.size() - 1;
  }

  [[nodiscard]] AxisOrder channels_last(const WindowOperator& given) const {
    AxisOrder order(graph_[given.result].shape.size());
    std::iota(order.begin(), order.end(), 0);
    const auto channels = order.begin() + static_cast<ptrdiff_t>(channel_axis(given));
    std::rotate(channels, channels + 1, order.end());
    return order;
  }

  [[nodiscard]] AxisOrder inherited(const Node& node) const {
    const bool takes_slices = node.op == Op::gather && graph_[node.operands[1]].shape.size() == 1;
    const bool keeps_axes = node.op == Op::elementwise || node.op == Op::cast ||
                            node.op == Op::concat || node.op == Op::slice || node.op == Op::call ||
                            node.op == Op::transpose || takes_slices;
    if (!keeps_axes || node.is(Composite::attention) || node.domain.is_exact()) return {};
    for (const NodeId operand : node.operands) {
      AxisOrder order = order_of(operand);
      if (order.empty() || order.size() != node.shape.size()) continue;
      for (int& axis : node.op == Op::transpose ? std::span(order) : std::span<int>())
        axis = static_cast<int>(std::ranges::find(node.permutation(), axis) -
                                node.permutation().begin());
      return order;
    }
    return {};
  }

  [[nodiscard]] Shape strides_of(NodeId id) const {
    const Node& node = graph_[id];
    if (node.op == Op::input) return graph_.inputs[node.input()].layout.strides;
    if (node.op != Op::transpose) return strides_in(order_of(id), node.shape);
    const NodeId source = node.operands[0];
    return mapped_view({.shape = graph_[source].shape, .strides = strides_of(source)}, node)
        ->strides;
  }

  /// Takes margins of the filler off the input, for as long as nothing else needs them.
  void take_off_padding(WholeWindows& whole, double filler) const {
    const auto is_filler = [&](NodeId id) {
      const Node* node = &graph_.underlying(id);
      // A float of 16 bits or more holds zero and the infinities.
      if (node->op == Op::cast && is_float(node->type) && bit_size(node->type) >= 16)
        node = &graph_.underlying(node->operands[0]);
      return node->op == Op::constant && nearest_value<double>(node->constant()) == filler;
    };
    while (graph_[whole.input].op == Op::concat && uses_[static_cast<size_t>(whole.input)] == 1) {
      const Node& joined = graph_[whole.input];
      const size_t from_end = joined.shape.size() - 1 - static_cast<size_t>(joined.axis());
      const auto& parts = joined.operands;
      const auto data = std::ranges::find_if_not(parts, is_filler);
      if (from_end >= whole.given->kernel.size() || data == parts.end() ||
          !std::all_of(data + 1, parts.end(), is_filler))
        return;
      Size before;
      for (const NodeId part : std::span(parts.begin(), data))
        before = before + graph_[part].shape[static_cast<size_t>(joined.axis())];
      if (!before.constant()) return;
      (from_end == 0 ? whole.window.columns : whole.window.rows).before += *before.constant();
      whole.input = *data;
    }
  }

  [[nodiscard]] std::optional<WholeWindows> as_a_whole(const WindowOperator& given) const {
    const Node& result = graph_[given.result];
    const auto is_real = [&](std::optional<NodeId> id) {
      return !id || (is_float(graph_[*id].type) && !graph_[*id].literal);
    };
    const auto is_fixed = [](const Size& size) { return size.constant().value_or(0) > 0; };
    const Size& channels = result.shape[channel_axis(given)];
    if (given.kernel.size() > 2 || result.is_in_a_body || !is_real(given.padded) ||
        !is_real(given.weight) || !is_real(given.bias) || !is_fixed(channels))
      return std::nullopt;
    const Shape filters = given.weight ? graph_[*given.weight].shape
                                       : Shape{channels, 1, element_count(given.kernel)};
    for (const Shape* sizes : {&filters, &given.kernel, &given.strides, &given.dilations}) {
      if (!std::ranges::all_of(*sizes, is_fixed)) return std::nullopt;
    }

    WholeWindows whole{&given, Pattern::convolution, given.padded};
    Window& window = whole.window;
    window.kind = given.kind;
    window.groups = filters[0].evaluate({});
    for (size_t axis = 0; axis < given.kernel.size(); ++axis) {
      (axis + 1 == given.kernel.size() ? window.columns : window.rows) = {
          given.kernel[axis].evaluate({}), given.strides[axis].evaluate({}),
          given.dilations[axis].evaluate({})};
    }
    take_off_padding(whole, window.filler());
    if (filters[2].evaluate({}) > most_window_terms) return std::nullopt;
    if (filters[1].evaluate({}) >= least_channels) return whole;
    whole.pattern = Pattern::depthwise;
    const bool is_depthwise =
        filters[1] == 1 && filters[2] == window.taps() && window.groups >= least_channels &&
        std::max(window.rows.size, window.columns.size) <= widest_depthwise_window;
    return is_depthwise && strides_of(whole.input)[channel_axis(given)] == 1 ? std::optional(whole)
                                                                             : std::nullopt;
  }

  const Graph& graph_;
  const std::vector<int>& uses_;
  ChosenLayouts chosen_;
};

}  // namespace

Shape strides_in(const AxisOrder& order, const Shape& shape) {
  if (order.empty()) return row_major_strides(shape);
  Shape strides(shape.size());
  Size stride = 1;
  for (size_t place = order.size(); place-- > 0;) {
    const auto axis = static_cast<size_t>(order[place]);
    strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return strides;
}

ChosenLayouts choose_layouts(const Graph& graph, const std::vector<int>& uses) {
  return LayoutChooser(graph, uses).choose();
}

}  // namespace assay
