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
  Symbolic values;  ///< [..., elements of a window, windows]
  Shape counts;     ///< The windows along each spatial axis.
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

Windows windows_of(const OperatorCall& call, Symbolic x, const Shape& kernel, Symbolic filler,
                   bool pooling) {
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

  Shape counts;
  std::optional<Symbolic> index;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int axis = first + static_cast<int>(i);
    x.builder->require(kernel[i] - 1, "the kernel is empty");
    if (pooling)
      x.builder->require(kernel[i] - 2 * margins[i].first, "the padding is over half the kernel");
    x = padded(x, axis, margins[i].first, margins[i].second, filler);
    x.builder->require(x.extent(axis) - spans[i], "the kernel is larger than the padded input");
    counts.push_back(floor_div(x.extent(axis) - spans[i], strides[i]) + 1);
    const int after = x.rank() - 1 - axis;
    const Symbolic position = x.range(kernel[i], spatial + after) * x.number(dilations[i]) +
                              x.range(counts[i], after) * x.number(strides[i]);
    index = index ? *index * x.number(x.extent(axis)) + position : position;
  }
  const Shape whole = x.shape();
  Shape flat(whole.begin(), whole.begin() + first);
  flat.push_back(element_count(Shape(whole.begin() + first, whole.end())));
  const Shape laid = {element_count(kernel), element_count(counts)};
  const NodeId gathered = x.builder->gather(
      x.reshaped(flat).id, index.value().reshaped({element_count(laid)}).id, first);
  return {x.with(gathered).split(-1, laid), counts};
}

NodeId convolution(const OperatorCall& call, int spatial) {
  const Symbolic x = operand(call);
  const Symbolic weight = operand(call, "weight");
  if (weight.rank() != spatial + 2) {
    fail("the weight must be [out, in / groups] and then {} more axes, but is {}", spatial,
         weight.shape_text());
  }
  const Shape filters = weight.shape();
  const Shape kernel(filters.begin() + 2, filters.end());
  const auto [windows, counts] = windows_of(call, x, kernel, x.number(0), false);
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
  Symbolic y = product(weight.reshaped({groups, each_group, depth}),
                       windows.reshaped(batched({groups, depth, windows.extent(-1)})));
  if (call.has("bias")) {
    const Symbolic bias = operand(call, "bias");
    if (bias.shape() != Shape{filters[0]})
      fail("the bias must have one element for each output channel, but is {}", bias.shape_text());
    y = y + bias.reshaped({groups, each_group, 1});
  }
  return y.reshaped(batched({filters[0], y.extent(-1)})).split(-1, counts).id;
}

NodeId max_pool(const OperatorCall& call, int spatial) {
  const Symbolic x = operand(call);
  if (x->domain.is_exact()) fail("is not defined for {}", x->type_name());
  const Symbolic lowest =
      is_float(x->type) ? x.number("-inf") : x.number(fmt::to_string(least_value(x->type)));
  const auto [windows, counts] =
      windows_of(call, x, per_axis(call, "kernel_size", spatial, 1), lowest, true);
  return windows.reduced(Reduction::max, windows.axis(-2)).split(-2, {}).split(-1, counts).id;
}

NodeId average_pool(const OperatorCall& call, int spatial) {
  const Symbolic x = float_operand(call);
  const auto [windows, counts] =
      windows_of(call, x, per_axis(call, "kernel_size", spatial, 1), x.number(0), true);
  return mean(windows, windows.axis(-2)).split(-2, {}).split(-1, counts).id;
}

}  // namespace

std::vector<Operator> window_operators() {
  std::vector<Operator> family;
  for (const int spatial : {1, 2}) {
    const std::string axes = spatial == 1 ? "L" : "H, W";
    family.push_back({fmt::format("conv{}d", spatial),
                      "x, weight, bias?, stride=1, padding=0, dilation=1, groups=1",
                      [=](const OperatorCall& call) { return convolution(call, spatial); },
                      fmt::format("PyTorch's, on [N, C, {0}] or [C, {0}]. `padding` may be `same` "
                                  "or `valid`.",
                                  axes)});
    family.push_back({fmt::format("max_pool{}d", spatial),
                      "x, kernel_size, stride?, padding=0, dilation=1",
                      [=](const OperatorCall& call) { return max_pool(call, spatial); },
                      "PyTorch's, but ties share a gradient as for `max`. The stride is the "
                      "kernel's size by default."});
    family.push_back({fmt::format("avg_pool{}d", spatial), "x, kernel_size, stride?, padding=0",
                      [=](const OperatorCall& call) { return average_pool(call, spatial); },
                      "PyTorch's. The padding counts, as zeros."});
  }
  return family;
}

}  // namespace assay
