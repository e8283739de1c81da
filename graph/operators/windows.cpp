// Convolution and pooling. One gather lays the windows side by side, for a product or a reduction.
#include <fmt/format.h>

#include "graph/operators/definitions.h"

namespace assay {
namespace {

/// One entry for each spatial axis; a single one stands for all.
Shape per_axis(const OperatorCall& call, const std::string& name, int spatial, int64_t least) {
  Shape values = call.sizes(name);
  if (values.size() == 1) values.resize(static_cast<size_t>(spatial), Size(values[0]));
  if (std::ssize(values) != spatial) fail("'{}' must be one number, or {} of them", name, spatial);
  for (const Size& value : values)
    call.builder().require(value - least, fmt::format("'{}' must be at least {}", name, least));
  return values;
}

struct Windows {
  Symbolic values;                 ///< [..., elements of a window, windows]
  Shape counts;                    ///< The windows along each spatial axis.
  std::optional<Symbolic> places;  ///< Of those elements in x without its padding, if asked for.
  WindowOperator whole;

  /// Tells the planner which node is the result of what.
  [[nodiscard]] NodeId noted(WindowOperator::Kind kind, Symbolic result) const {
    WindowOperator& added = values.builder->graph.window_operators.emplace_back(whole);
    added.kind = kind;
    return added.result = result.id;
  }
};

/// Before and after each axis. `same` keeps the extent, with the odd element after.
std::vector<std::pair<Size, Size>> margins_of(const OperatorCall& call, const Shape& spans,
                                              const Shape& strides) {
  std::vector<std::pair<Size, Size>> margins;
  if (call.argument("padding").kind != Argument::Kind::word) {
    for (const Size& each : per_axis(call, "padding", static_cast<int>(spans.size()), 0))
      margins.emplace_back(each, each);
    return margins;
  }
  const bool same = call.word("padding", {"valid", "same"}) == "same";
  if (same && strides != Shape(strides.size(), 1)) fail("padding=same needs a stride of 1");
  for (const Size& span : spans) {
    const Size total = same ? span - 1 : 0;
    margins.emplace_back(floor_div(total, 2), total - floor_div(total, 2));
  }
  return margins;
}

/// `filler` is the padding, and `beyond` what a last window of `ceil_mode` meets past that.
Windows windows_of(const OperatorCall& call, Symbolic x, const Shape& kernel, Symbolic filler,
                   Symbolic beyond, bool pooling) {
  const auto spatial = static_cast<int>(kernel.size());
  const int first = x.rank() - spatial;
  if (first != 1 && first != 2) {
    fail("needs [N, C] or [C] and then {} more axes, but got {}", spatial, x.shape_text());
  }
  const Shape strides = call.has("stride") ? per_axis(call, "stride", spatial, 1) : kernel;
  const Shape dilations =
      call.has("dilation") ? per_axis(call, "dilation", spatial, 1) : Shape(kernel.size(), 1);
  Shape spans;
  for (size_t i = 0; i < kernel.size(); ++i) spans.push_back((kernel[i] - 1) * dilations[i] + 1);
  const auto margins = margins_of(call, spans, strides);

  for (size_t i = 0; i < kernel.size(); ++i)
    x = padded(x, first + static_cast<int>(i), margins[i].first, margins[i].second, filler);

  Shape counts;
  std::optional<Symbolic> index;
  std::optional<Symbolic> places;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int axis = first + static_cast<int>(i);
    x.builder->require(kernel[i] - 1, "the kernel is empty");
    if (pooling)
      x.builder->require(kernel[i] - 2 * margins[i].first, "the padding is over half the kernel");
    const auto [before, behind] = margins[i];
    const Size length = x.extent(axis) - before - behind;
    if (pooling && call.flag("ceil_mode")) {
      // The last window may reach past the padding, but must start before that at the end.
      const Size last =
          x.builder->least(floor_div(x.extent(axis) - spans[i] + strides[i] - 1, strides[i]),
                           floor_div(length + before - 1, strides[i]));
      x = padded(x, axis, 0, x.builder->greatest(last * strides[i] + spans[i] - x.extent(axis), 0),
                 beyond);
    }
    x.builder->require(x.extent(axis) - spans[i], "the kernel is larger than the padded input");
    counts.push_back(floor_div(x.extent(axis) - spans[i], strides[i]) + 1);
    const int after = x.rank() - 1 - axis;
    const Symbolic position = x.range(kernel[i], spatial + after) * x.number(dilations[i]) +
                              x.range(counts[i], after) * x.number(strides[i]);
    index = index ? *index * x.number(x.extent(axis)) + position : position;
    if (!call.has("return_indices") || !call.flag("return_indices")) continue;
    // Padding wins only a tie of the least values, and then stands for the window's first element.
    const Symbolic dilation = x.number(dilations[i]);
    const Symbolic place = apply(
        Primitive::maximum, position - x.number(before),
        apply(Primitive::remainder, position + x.number(before * (dilations[i] - 1)), dilation));
    places = places ? *places * x.number(length) + place : place;
  }
  const Shape whole = x.shape();
  Shape flat(whole.begin(), whole.begin() + first);
  flat.push_back(element_count(Shape(whole.begin() + first, whole.end())));
  const Shape laid = {element_count(kernel), element_count(counts)};
  const NodeId gathered = x.builder->gather(
      x.reshaped(flat).id, index.value().reshaped({element_count(laid)}).id, first);
  return {x.with(gathered).split(-1, laid),
          counts,
          places,
          {.padded = x.id, .kernel = kernel, .strides = strides, .dilations = dilations}};
}

Symbolic weight_of(const OperatorCall& call, int spatial, std::string_view channels) {
  const Symbolic weight = operand(call, "weight");
  if (weight.rank() != spatial + 2) {
    fail("the weight must be {} and then {} more axes, but is {}", channels, spatial,
         weight.shape_text());
  }
  return weight;
}

Symbolic bias_of(const OperatorCall& call, const Size& channels) {
  const Symbolic bias = operand(call, "bias");
  if (bias.shape() != Shape{channels})
    fail("the bias must have one element for each output channel, but is {}", bias.shape_text());
  return bias;
}

NodeId convolution(const OperatorCall& call, int spatial) {
  const Symbolic x = operand(call);
  const Symbolic weight = weight_of(call, spatial, "[out, in / groups]");
  const Shape filters = weight.shape();
  const Shape kernel(filters.begin() + 2, filters.end());
  Windows laid = windows_of(call, x, kernel, x.number(0), x.number(0), false);
  const Symbolic windows = laid.values;
  const Size groups = call.size("groups");
  x.builder->require(groups - 1, "'groups' must be at least 1");
  const Size each_group = floor_div(filters[0], groups);
  if (windows.extent(-3) != filters[1] * groups) {
    fail("{} in {} groups does not fit the channels of {}", weight.shape_text(),
         x.builder->graph.text(groups), x.shape_text());
  }
  x.builder->require(each_group * groups - filters[0],
                     "the groups do not divide the output channels");

  const Size depth = filters[1] * element_count(kernel);
  Shape batch = windows.shape();
  batch.resize(batch.size() - 3);
  const auto batched = [&](Shape rest) {
    rest.insert(rest.begin(), batch.begin(), batch.end());
    return rest;
  };
  const Symbolic matrices = weight.reshaped({groups, each_group, depth});
  laid.whole.weight = matrices.id;
  if (call.has("bias")) laid.whole.bias = bias_of(call, filters[0]).id;
  Symbolic y = product(matrices, windows.reshaped(batched({groups, depth, windows.extent(-1)})));
  if (laid.whole.bias) y = y + x.with(*laid.whole.bias).reshaped({groups, each_group, 1});
  return laid.noted(WindowOperator::Kind::convolution,
                    y.reshaped(batched({filters[0], y.extent(-1)})).split(-1, laid.counts));
}

/// Each element of x meets the whole kernel in a product, and the results add where they land.
NodeId transposed_convolution(const OperatorCall& call, int spatial) {
  const Symbolic x = operand(call);
  const Symbolic weight = weight_of(call, spatial, "[in, out / groups]");
  GraphBuilder& builder = call.builder();
  const int first = x.rank() - spatial;
  if ((first != 1 && first != 2) || x.extent(first - 1) != weight.extent(0))
    fail("{} does not fit the channels and axes of {}", weight.shape_text(), x.shape_text());
  const Size groups = call.size("groups");
  builder.require(groups - 1, "'groups' must be at least 1");
  const Size depth = floor_div(weight.extent(0), groups);
  builder.require(depth * groups - weight.extent(0), "the groups do not divide the channels");
  const Shape strides = per_axis(call, "stride", spatial, 1);
  const Shape dilations = per_axis(call, "dilation", spatial, 1);
  const Shape margins = per_axis(call, "padding", spatial, 0);
  const Shape extras = per_axis(call, "output_padding", spatial, 0);

  Shape full;
  Size taps = 1;
  Size points = 1;
  std::optional<Symbolic> index;
  for (int i = 0; i < spatial; ++i) {
    const Size kernel = weight.extent(2 + i);
    const Size length = x.extent(first + i);
    builder.require(builder.least(kernel, length) - 1, "the kernel or the input is empty");
    full.push_back((length - 1) * strides[i] + (kernel - 1) * dilations[i] + 1 + extras[i]);
    const int after = spatial - 1 - i;
    const Symbolic position = x.range(kernel, spatial + after) * x.number(dilations[i]) +
                              x.range(length, after) * x.number(strides[i]);
    index = index ? *index * x.number(full.back()) + position : position;
    taps = taps * kernel;
    points = points * length;
  }
  const auto batched = [&](Shape rest) {
    if (first == 2) rest.insert(rest.begin(), x.extent(0));
    return rest;
  };
  const Size channels = groups * weight.extent(1);
  const Symbolic terms =
      product(transposed(weight.reshaped({groups, depth, weight.extent(1) * taps})),
              x.reshaped(batched({groups, depth, points})));
  const Shape flat = batched({channels, element_count(full)});
  const Symbolic start = call.has("bias") ? bias_of(call, channels).unsqueezed(1).repeated(flat)
                                          : terms.filled(0, flat);
  Symbolic y =
      x.with(builder.scatter_add(start.id, index.value().reshaped({taps * points}).id,
                                 terms.reshaped(batched({channels, taps * points})).id, first))
          .split(-1, full);
  for (int i = 0; i < spatial; ++i) {
    builder.require(full[i] - 2 * margins[i] - 1, "the padding leaves no result");
    y = y.sliced(first + i, margins[i], full[i] - 2 * margins[i]);
  }
  return y.id;
}

Results max_pool(const OperatorCall& call, int spatial) {
  const Symbolic x = operand(call);
  if (x->domain.is_exact()) fail("is not defined for {}", x->type_name());
  const Symbolic lowest =
      is_float(x->type) ? x.number("-inf") : x.number(fmt::to_string(least_value(x->type)));
  const Windows laid =
      windows_of(call, x, per_axis(call, "kernel_size", spatial, 1), lowest, lowest, true);
  const auto& [windows, counts, places, whole] = laid;
  const int along = windows.axis(-2);
  const NodeId y =
      laid.noted(WindowOperator::Kind::maximum,
                 windows.reduced(Reduction::max, along).split(-2, {}).split(-1, counts));
  if (!places) return y;
  const Symbolic all =
      places->reshaped({windows.extent(-2), windows.extent(-1)}).repeated(windows.shape());
  const Symbolic won =
      x.with(x.builder->gather(all.id, windows.reduced(Reduction::argmax, along).id, along));
  return {y, won.split(-2, {}).split(-1, counts).id};
}

NodeId average_pool(const OperatorCall& call, int spatial) {
  const Symbolic x = float_operand(call);
  const Shape kernel = per_axis(call, "kernel_size", spatial, 1);
  const Symbolic zero = x.number(0);
  const Windows laid = windows_of(call, x, kernel, zero, zero, true);
  const bool counts_padding = call.flag("count_include_pad");
  const auto divided = [&, &values = laid.values] {
    if (call.has("divisor")) return values.summed(-2) / operand(call, "divisor");
    if (counts_padding && !call.flag("ceil_mode")) return mean(values, values.axis(-2));
    Shape plane = x.shape();
    plane.erase(plane.begin(), plane.end() - spatial - 1);
    plane[0] = 1;
    const Symbolic ones = x.range(1).filled(1, plane);
    return values.summed(-2) /
           windows_of(call, ones, kernel, x.number(counts_padding ? 1 : 0), zero, true)
               .values.summed(-2);
  };
  const Symbolic y = divided().split(-2, {}).split(-1, laid.counts);
  const bool is_a_mean = !call.has("divisor") &&
                         (laid.whole.padded == x.id || (counts_padding && !call.flag("ceil_mode")));
  return is_a_mean ? laid.noted(WindowOperator::Kind::mean, y) : y.id;
}

}  // namespace

std::vector<Operator> window_operators() {
  std::vector<Operator> family;
  for (const int spatial : {1, 2, 3}) {
    const std::string axes = std::array{"L", "H, W", "D, H, W"}[static_cast<size_t>(spatial - 1)];
    family.push_back({fmt::format("conv{}d", spatial),
                      "x, weight, bias?, stride=1, padding=0, dilation=1, groups=1",
                      [=](const OperatorCall& call) { return convolution(call, spatial); },
                      fmt::format("PyTorch's, on [N, C, {0}] or [C, {0}]. `padding` may be `same` "
                                  "or `valid`.",
                                  axes)});
    family.push_back(
        {fmt::format("conv_transpose{}d", spatial),
         "x, weight, bias?, stride=1, padding=0, output_padding=0, groups=1, dilation=1",
         [=](const OperatorCall& call) { return transposed_convolution(call, spatial); },
         fmt::format("PyTorch's, on [N, C, {0}] or [C, {0}].", axes)});
    family.push_back(
        {fmt::format("max_pool{}d", spatial),
         "x, kernel_size, stride?, padding=0, dilation=1, ceil_mode=false, return_indices=false",
         [=](const OperatorCall& call) { return max_pool(call, spatial); },
         "PyTorch's, but ties share a gradient as for `max`. The stride is the "
         "kernel's size by default."});
    family.push_back(
        {fmt::format("avg_pool{}d", spatial),
         "x, kernel_size, stride?, padding=0, ceil_mode=false, count_include_pad=true, divisor?",
         [=](const OperatorCall& call) { return average_pool(call, spatial); },
         "PyTorch's. The padding is zeros."});
  }
  return family;
}

}  // namespace assay
