// ONNX's convolutions and pools.
#include "formats/onnx/operators.h"

namespace assay::models {
namespace {

/// With the padding that the attribute `pads` gives.
Slides declared_slides(OnnxOperation& op, const Shape& kernel) {
  const int64_t spatial = op[0].rank() - 2;
  if (spatial < 1 || std::ssize(kernel) != spatial)
    fail("its kernel has {} axes, and its input {}", kernel.size(), op[0].rank());
  const Extents strides = op.integers("strides", spatial, 1);
  const Extents dilations = op.integers("dilations", spatial, 1);
  const Extents pads = op.integers("pads", 2 * spatial, 0);
  Slides slides;
  for (int64_t i = 0; i < spatial; ++i)
    slides.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[i + spatial]});
  return slides;
}

std::string padding_of(OnnxOperation& op) {
  return op.word("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

void share(Slide& slide, const Size& total, bool more_after) {
  slide.before = more_after ? floor_div(total, 2) : total - floor_div(total, 2);
  slide.after = total - slide.before;
}

Slides slides_of(OnnxOperation& op, const Shape& kernel) {
  Slides slides = declared_slides(op, kernel);
  const std::string padding = padding_of(op);
  for (size_t i = 0; i < slides.size() && padding.starts_with("SAME"); ++i) {
    Slide& slide = slides[i];
    const Size& extent = op[0].shape[i + 2];
    const Size total = (ceil_div(extent, slide.stride) - 1) * slide.stride + slide.span() - extent;
    share(slide, max(total, 0), padding == "SAME_UPPER");
  }
  return slides;
}

ModelValue with_bias(OnnxOperation& op, const ModelValue& y, size_t input) {
  return op.has(input) ? op.add("{} + {}", y, along(op.add, op[input], 1, y.rank())) : y;
}

ModelValue convolution(OnnxOperation& op, const ModelValue& x, const ModelValue& weight) {
  op.attribute("kernel_shape");
  return convolved(op.add, x, weight, slides_of(op, weight.extents(2)), op.integer("group", 1));
}

ModelValue integer_convolution(OnnxOperation& op, size_t weight, size_t x_zero,
                               size_t weight_zero) {
  const auto centred = [&](size_t input, size_t zero) {
    const ModelValue wide = converted(op.add, op[input], Type::i32);
    return op.has(zero) ? op.add("{} - {}", wide, along(op.add, op[zero], 0, wide.rank())) : wide;
  };
  return convolution(op, centred(0, x_zero), centred(weight, weight_zero));
}

Values quantised_convolution(OnnxOperation& op) {
  const ModelValue sums = with_bias(op, integer_convolution(op, 3, 2, 5), 8);
  return {op.add("cast(round({} * cast({} * {} / {}, to=f32)) + {}, to={})", sums, op[1],
                 along(op.add, op[4], 1, sums.rank()), op[6], op[7], op[7].type)};
}

/// It is a convolution of the input with zeros between its elements, by the reversed kernel.
Values transposed_convolution(OnnxOperation& op) {
  op.attribute("kernel_shape");
  ModelValue x = op[0];
  const ModelValue& weight = op[1];
  Slides slides = declared_slides(op, weight.extents(2));
  const std::string padding = padding_of(op);
  const Extents extra = op.integers("output_padding", std::ssize(slides), 0);
  const Extents wanted = op.integers("output_shape");
  if (!wanted.empty() && wanted.size() < slides.size()) fail("'output_shape' is too short");
  for (size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides[i];
    const Size extent = x.shape[i + 2];
    const Size whole = (extent - 1) * slide.stride + extra[i] + slide.span();
    if (!wanted.empty() || padding.starts_with("SAME")) {
      const Size total = whole - (wanted.empty() ? extent * slide.stride
                                                 : wanted[wanted.size() - slides.size() + i]);
      share(slide, max(total, 0), padding == "SAME_UPPER");
      slide.after = total - slide.before;
    }
    x = op.add("pad({}, interior={}, axis={})", x, slide.stride - 1, i + 2);
    slide = {slide.kernel, 1, slide.dilation, slide.span() - 1 - slide.before,
             slide.span() - 1 - slide.after + extra[i]};
  }
  const Size groups = op.integer("group", 1);
  const Size each = floor_div(weight.extent(0), groups);
  const ModelValue transposed = op.add(
      "reshape(transpose(reshape(reverse({}, axis={}), shape={}), perm=[0, 2, 1, 3]), shape={})",
      weight, counting(2, weight.rank()),
      Shape{groups, each, weight.extent(1), element_count(weight.extents(2))},
      Shape{groups * weight.extent(1), each} + weight.extents(2));
  return {with_bias(op, convolved(op.add, x, transposed, slides, groups), 2)};
}

Values causal_convolution(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const Slide slide{op[1].extent(2), 1, op.integer("dilation", 1)};
  const ModelValue whole = op.has(3) ? op.add("concat({}, {}, axis=2)", op[3], x)
                                     : padded(op.add, x, 2, slide.span() - 1, 0);
  ModelValue y = x.extent(2) == 0
                     ? x
                     : with_bias(op, convolved(op.add, whole, op[1], {slide}, x.extent(1)), 2);
  if (op.word("activation", {"none", "silu", "swish"}) != "none") y = op.add("silu({})", y);
  return {y, op.add("slice({}, start={}, axis=2)", whole, x.extent(2))};
}

/// A pool's slides, as they are declared and with what `ceil_mode` adds after each axis.
std::pair<Slides, Slides> pool_slides(OnnxOperation& op) {
  const Extents kernel = op.integers("kernel_shape", std::max<int64_t>(op[0].rank() - 2, 0), 1);
  const Slides declared = slides_of(op, {kernel.begin(), kernel.end()});
  Slides extended = declared;
  const bool rounds_up = op.flag("ceil_mode") && padding_of(op) == "NOTSET";
  for (size_t i = 0; i < extended.size() && rounds_up; ++i) {
    Slide& slide = extended[i];
    const int64_t inside = fixed(op[0].shape[i + 2] + slide.before);
    int64_t last =
        fixed(ceil_div(inside + slide.after - slide.span(), slide.stride)) * slide.stride;
    // A window may not start in the padding.
    if (last >= inside) last -= slide.stride;
    slide.after = last + slide.span() - inside;
  }
  return {declared, extended};
}

Values max_pool(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const Slides slides = pool_slides(op).second;
  const bool by_columns = op.flag("storage_order");
  if (const auto y = op.wants(1) ? std::nullopt : pooled(op.add, "max_pool", x, slides, "-inf"))
    return {*y};
  const ModelValue all = windows(op.add, x, slides, extreme(x.type, false));
  const ModelValue greatest = op.add("max({}, axis=2)", all);
  if (!op.wants(1)) return {greatest};
  Extents order = counting(0, x.rank());
  Shape shape = x.shape;
  if (by_columns) std::reverse(order.begin() + 2, order.end());
  if (by_columns) std::reverse(shape.begin() + 2, shape.end());
  const ModelValue places = windows(op.add,
                                    op.add("transpose(reshape(arange({}), shape={}), perm={})",
                                           element_count(shape), shape, order),
                                    slides, "-1");
  // The padding may tie with the greatest element.
  const ModelValue winner = op.add(
      "argmax(cast(bitwise_and({0} >= 0, bitwise_or({1} == unsqueeze({2}, 2), {1} != {1})), "
      "to=i32), "
      "axis=2, keepdims=true)",
      places, all, greatest);
  return {greatest, op.add("squeeze(gather({}, {}, axis=2), axis=2)", places, winner)};
}

Values average_pool(OnnxOperation& op) {
  const ModelValue& x = op[0];
  auto [declared, extended] = pool_slides(op);
  const bool counts_padding = op.flag("count_include_pad");
  const auto counts_all = [&](const Slide& given, const Slide& whole) {
    return counts_padding ? given.after == whole.after : whole.before == 0 && whole.after == 0;
  };
  if (std::ranges::equal(declared, extended, counts_all)) {
    if (const auto y = pooled(op.add, "avg_pool", x, extended, "0")) return {*y};
  }
  const ModelValue sums = op.add("sum({}, axis=2)", windows(op.add, x, extended));
  Shape counted = Shape{1, 1} + x.extents(2);
  for (size_t i = 0; i < declared.size() && counts_padding; ++i) {
    if (fixed(extended[i].after - declared[i].after) > 0)
      beyond("ONNX's reference counts what ceil_mode adds to a window, and ONNX Runtime does not");
    counted[i + 2] = counted[i + 2] + declared[i].before + declared[i].after;
    extended[i].before = 0;
    extended[i].after = extended[i].after - declared[i].after;
  }
  const ModelValue ones = op.add("broadcast(cast(1, to=i32), shape={})", counted);
  return {op.add("{} / sum({}, axis=2)", sums, windows(op.add, ones, extended))};
}

ModelValue lp_norm(OnnxOperation& op, const ModelValue& x, const Extents& axes, bool keeps) {
  const int64_t p = op.integer("p", 2);
  return op.add(
      p == 2 ? "norm_l2({0}, {1}, {2})" : "pow(sum(pow(abs({0}), {3}), {1}, {2}), 1 / {3})", x,
      axes, keeps, p);
}

}  // namespace

void add_window_operators(OnnxOperators& table) {
  table["Conv"] = [](OnnxOperation& op) {
    return Values{with_bias(op, convolution(op, op[0], op[1]), 2)};
  };
  table["ConvInteger"] = [](OnnxOperation& op) { return Values{integer_convolution(op, 1, 2, 3)}; };
  table["LpPool"] = [](OnnxOperation& op) {
    return Values{lp_norm(op, windows(op.add, op[0], pool_slides(op).second), {2}, false)};
  };
  table["GlobalLpPool"] = [](OnnxOperation& op) {
    return Values{lp_norm(op, op[0], counting(2, op[0].rank()), true)};
  };
  table["GlobalAveragePool"] = [](OnnxOperation& op) {
    return Values{op.add("mean({}, {}, true)", op[0], counting(2, op[0].rank()))};
  };
  table["GlobalMaxPool"] = [](OnnxOperation& op) {
    return Values{op.add("max({}, {}, true)", op[0], counting(2, op[0].rank()))};
  };
  table.insert({{"QLinearConv", quantised_convolution},
                {"ConvTranspose", transposed_convolution},
                {"CausalConvWithState", causal_convolution},
                {"MaxPool", max_pool},
                {"AveragePool", average_pool}});
}

}  // namespace assay::models
