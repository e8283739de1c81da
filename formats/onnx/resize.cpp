// ONNX's Resize. Its indices are constants, and are worked out in whole numbers: a float that is
// just short of a boundary would name the wrong element.
#include <algorithm>
#include <cmath>

#include "formats/onnx/operators.h"

namespace assay::models {
namespace {

constexpr int64_t longest_axis = int64_t{1} << 48;

/// The denominator is positive.
struct Fraction {
  WideInt numerator = 0;
  WideInt denominator = 1;

  [[nodiscard]] WideInt floor() const {
    return numerator / denominator - (numerator % denominator < 0 ? 1 : 0);
  }
  [[nodiscard]] WideInt ceil() const { return -Fraction{-numerator, denominator}.floor(); }
  [[nodiscard]] Fraction plus_halves(int count) const {
    return {2 * numerator + count * denominator, 2 * denominator};
  }
  [[nodiscard]] double real() const {
    return static_cast<double>(numerator) / static_cast<double>(denominator);
  }
};

bool is_less(const Fraction& a, const Fraction& b) {
  return a.numerator * b.denominator < b.numerator * a.denominator;
}

/// A scale is an f32, which has 24 bits.
Fraction exact_scale(double given) {
  if (!(given >= 0 && given < 0x1p48)) fail("it cannot scale an axis by {}", given);
  if (given < 0x1p-48) return {};
  const int shift = std::max(23 - std::ilogb(given), 0);
  return {static_cast<int64_t>(std::ldexp(static_cast<float>(given), shift)), WideInt{1} << shift};
}

/// How one axis is resized.
struct Sampling {
  std::string mode;
  std::string transformation;
  std::string rounding;
  double cubic = 0;
  bool antialias = false;
  bool excludes_outside = false;

  /// Where in the input an element of the output lies.
  [[nodiscard]] Fraction source(WideInt place, WideInt from, WideInt to,
                                const Fraction& scale) const {
    const auto [up, down] = scale;
    if (transformation == "asymmetric") return {place * down, up};
    if (to == 1 && (transformation == "align_corners" || transformation == "pytorch_half_pixel"))
      return {};
    if (transformation == "align_corners") return {place * (from - 1), to - 1};
    const WideInt shift = transformation == "half_pixel_symmetric" ? from * up - to * down : 0;
    return {shift + (2 * place + 1) * down - up, 2 * up};
  }

  /// Before opset 11 there is no `rounding`, and an axis that shrinks rounds up.
  [[nodiscard]] WideInt nearest(const Fraction& place, const Fraction& scale) const {
    if (rounding.empty()) return is_less(scale, {1}) ? place.ceil() : place.floor();
    return rounding == "floor"               ? place.floor()
           : rounding == "ceil"              ? place.ceil()
           : rounding == "round_prefer_ceil" ? place.plus_halves(1).floor()
                                             : place.plus_halves(-1).ceil();
  }

  [[nodiscard]] double weight(double distance) const {
    if (mode == "linear") return std::max(1 - distance, 0.0);
    if (distance <= 1) return ((cubic + 2) * distance - (cubic + 3)) * distance * distance + 1;
    return distance < 2 ? cubic * (((distance - 5) * distance + 8) * distance - 4) : 0;
  }
};

ModelValue resized(Translation& add, const ModelValue& x, int64_t axis, int64_t to,
                   const Fraction& scale, const Sampling& how) {
  constexpr double most_taps = 1 << 24;
  const int64_t from = fixed(x.shape[axis]);
  const bool picks = how.mode == "nearest";
  const double squeeze = how.antialias ? std::min(scale.real(), 1.0) : 1;
  const double reach = std::ceil((how.mode == "cubic" ? 2 : 1) / squeeze);
  if (!(from > 0 && to > 0 && reach * static_cast<double>(to) < most_taps))
    beyond("it resizes an axis of {} to {}", from, to);
  const int64_t taps = picks ? 1 : 2 * static_cast<int64_t>(reach);
  const Tensor indices = allocate(Type::i64, {to, taps});
  const Tensor weights = allocate(Type::f64, {to, taps});
  for (int64_t row = 0; row < to; ++row) {
    const Fraction place = how.source(row, from, to, scale);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const WideInt index = picks ? how.nearest(place, scale) : place.floor() + 1 - taps / 2 + tap;
      const WideInt inside = std::clamp<WideInt>(index, 0, from - 1);
      const Fraction distance{index * place.denominator - place.numerator, place.denominator};
      const double weight = how.excludes_outside && index != inside
                                ? 0
                                : how.weight(std::abs(distance.real()) * squeeze);
      indices.write(row * taps + tap, static_cast<int64_t>(inside));
      weights.write(row * taps + tap, weight);
      total += weight;
    }
    for (int64_t at = row * taps; at < (row + 1) * taps; ++at)
      weights.write(at, weights.read<double>(at) / total);
  }
  const ModelValue taken = add("take({}, {}, axis={})", x, add.constant(indices), axis);
  if (picks) return add("squeeze({}, axis={})", taken, axis + 1);
  if (!is_float(x.type)) beyond("it interpolates {}", name_of(x.type));
  const Tensor narrow = allocate(Type::f32, weights.shape);
  for (int64_t at = 0; at < to * taps; ++at)
    narrow.write(at, static_cast<float>(weights.read<double>(at)));
  const ModelValue sum = add("sum({} * reshape({}, shape={}), axis={})", taken,
                             add.constant(x.type == Type::f64 ? weights : narrow),
                             weights.shape + Extents(x.rank() - axis - 1, 1), axis + 1);
  return converted(add, sum, x.type);
}

Values resize(OnnxOperation& op) {
  const bool is_old = op.opset < 11;
  op.attribute("extrapolation_value");  // It is for a transformation that is left out.
  const Sampling how{op.word("mode", {"nearest", "linear", "cubic"}),
                     is_old ? "asymmetric"
                            : op.word("coordinate_transformation_mode",
                                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                       "align_corners", "asymmetric"}),
                     is_old ? ""
                            : op.word("nearest_mode",
                                      {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
                     op.real("cubic_coeff_a", -0.75F),
                     op.flag("antialias"),
                     op.flag("exclude_outside")};
  const std::string policy =
      op.word("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  ModelValue x = op[0];
  const Extents axes = op.axes(4, "axes", x.rank()).value_or(counting(0, x.rank()));
  const Shape wanted = op.sizes(3).value_or(Shape());
  std::vector<Fraction> scales;
  for (const double given : op.has(3) ? std::vector<double>() : op.add.reals(op[is_old ? 1 : 2]))
    scales.push_back(exact_scale(given));
  if (wanted.size() + scales.size() != axes.size())
    fail("it needs a scale or a size for each axis");
  const auto checked = [](WideInt extent) {
    if (extent < 0 || extent >= longest_axis) fail("an axis cannot have {} elements", extent);
    return static_cast<int64_t>(extent);
  };
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Size& from = x.shape[axes[i]];
    if (wanted[i] != from && from == 0) beyond("it resizes an empty axis");
    scales.push_back(wanted[i] == from ? Fraction{1}
                                       : Fraction{checked(fixed(wanted[i])), checked(fixed(from))});
  }
  if (policy != "stretch" && !wanted.empty()) {
    std::ranges::fill(scales, policy == "not_larger" ? std::ranges::min(scales, is_less)
                                                     : std::ranges::max(scales, is_less));
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto [up, down] = scales[i];
    if (up == down) continue;
    const Fraction exact{up * checked(fixed(x.shape[axes[i]])), down};
    const int64_t to = checked(exact.plus_halves(wanted.empty() ? 0 : 1).floor());
    x = resized(op.add, x, axes[i], to, scales[i], how);
  }
  return {x};
}

}  // namespace

void add_resize_operators(OnnxOperators& table) {
  table.insert({{"Resize", resize}, {"Upsample", resize}});
}

}  // namespace assay::models
