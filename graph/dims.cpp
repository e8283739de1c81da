#include "graph/dims.h"

#include <algorithm>

#include "domains/tensor/tensor.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr int64_t greatest_dim = int64_t{1} << 48;

/// An interval that holds a size. Long doubles hold every 64-bit integer, and do not overflow.
struct Span {
  long double low;
  long double high;
};

Span span_of(const Size& size, const std::vector<Span>& dims);

Span span_of(const Size::Atom& atom, const std::vector<Span>& dims) {
  using Kind = Size::Atom::Kind;
  if (atom.kind == Kind::symbol) return dims[static_cast<size_t>(atom.symbol)];
  const Span a = span_of(atom.operands[0], dims);
  const Span b = span_of(atom.operands[1], dims);
  if (atom.kind == Kind::minimum) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.kind == Kind::maximum) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  const long double largest = std::max(-a.low, a.high);
  if (a.low < 0 || b.low < 0) return {-largest, largest};
  return {__builtin_floorl(a.low / std::max(b.high, 1.0L)),
          __builtin_floorl(a.high / std::max(b.low, 1.0L))};
}

Span span_of(const Size& size, const std::vector<Span>& dims) {
  Span total{0, 0};
  for (const Size::Term& term : size.terms()) {
    const auto coefficient = static_cast<long double>(term.coefficient);
    Span product{coefficient, coefficient};
    for (const Size::Atom& atom : term.factors) {
      const Span factor = span_of(atom, dims);
      const auto [low, high] = std::minmax({product.low * factor.low, product.low * factor.high,
                                            product.high * factor.low, product.high * factor.high});
      product = {low, high};
    }
    total = {total.low + product.low, total.high + product.high};
  }
  return total;
}

/// The least value of the one unknown dim at which `size` is `wanted`. Sizes grow with their dims.
std::optional<int64_t> solve(const Size& size, size_t unknown, DimValues values, int64_t wanted) {
  const auto reaches = [&](int64_t value) {
    values[unknown] = value;
    try {
      return size.evaluate(values) >= wanted;
    } catch (const Error&) {
      return value > 0;  // An overflow, or else a division by zero.
    }
  };
  const int64_t partial = size.coefficient(static_cast<int>(unknown));
  int64_t low = 0;
  if (partial < 0) {
    values[unknown] = 0;
    low = (wanted - size.evaluate(values)) / partial;
  } else {
    for (int64_t high = greatest_dim; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      (reaches(middle) ? high : low) = reaches(middle) ? middle : middle + 1;
    }
  }
  values[unknown] = low;
  return low >= 0 && size.evaluate(values) == wanted ? std::optional(low) : std::nullopt;
}

std::vector<size_t> unknowns_in(const Size& size, const FixedDims& fixed) {
  std::vector<size_t> unknowns;
  for (size_t dim = 0; dim < fixed.size(); ++dim) {
    if (!fixed[dim] && size.mentions(static_cast<int>(dim))) unknowns.push_back(dim);
  }
  return unknowns;
}

DimValues known_values(const FixedDims& fixed) {
  DimValues values;
  for (const auto& value : fixed) values.push_back(value.value_or(0));
  return values;
}

[[noreturn]] void fail_on_shape(const Graph& graph, const Input& input, const Extents& given,
                                const FixedDims& fixed) {
  const Shape& shape = graph[input.node].shape;
  std::vector<std::string> known;
  for (size_t dim = 0; dim < fixed.size(); ++dim) {
    const auto uses = [&](const Size& size) { return size.mentions(static_cast<int>(dim)); };
    if (fixed[dim] && std::any_of(shape.begin(), shape.end(), uses)) {
      known.push_back(fmt::format("{}={}", graph.dims[dim].name, *fixed[dim]));
    }
  }
  throw Error(graph.source, input.place,
              fmt::format("input '{}' must have shape {}{}, but was given {}", input.name,
                          graph.text(shape), known.empty() ? "" : " with " + join(known),
                          extents_text(given)));
}

/// Settles one dim from one extent, if any has a single unknown. Quotients are the last resort,
/// since several values may fit them.
bool infer_one(const Graph& graph, const std::map<size_t, Extents>& shapes, bool quotients,
               FixedDims& fixed) {
  for (const auto& [position, given] : shapes) {
    const Input& input = graph.inputs[position];
    const Shape& shape = graph[input.node].shape;
    if (shape.size() != given.size()) fail_on_shape(graph, input, given, fixed);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      // A model has hundreds of weights, and a KV cache has a new size at each call.
      if (shape[axis].constant() == given[axis]) continue;
      const Size size = graph.plain(shape[axis]);
      const std::vector<size_t> unknowns = unknowns_in(size, fixed);
      if (unknowns.empty() && size.evaluate(known_values(fixed)) != given[axis]) {
        fail_on_shape(graph, input, given, fixed);
      }
      if (unknowns.size() != 1 || (!quotients && !size.is_polynomial())) continue;
      fixed[unknowns[0]] = solve(size, unknowns[0], known_values(fixed), given[axis]);
      if (!fixed[unknowns[0]]) fail_on_shape(graph, input, given, fixed);
      return true;
    }
  }
  return false;
}

void check_in_range(const Graph& graph, size_t position, const DimValues& values) {
  const Dim& dim = graph.dims[position];
  const DimRange range = at_place(graph.source, dim.place, [&] { return range_of(dim, values); });
  if (range.holds(values[position])) return;
  throw Error(graph.source, dim.place,
              fmt::format("{}={} is outside its range {}", dim.name, values[position],
                          range_text({dim.low.evaluate(values), dim.high.evaluate(values), dim.step,
                                      dim.values})));
}

}  // namespace

bool is_never_negative(const Graph& graph, const Size& size) {
  if (const auto value = size.constant()) return *value >= 0;
  std::vector<Span> spans;
  spans.reserve(graph.dims.size());
  for (const Dim& dim : graph.dims) {
    spans.push_back({std::max(0.0L, span_of(dim.low, spans).low), span_of(dim.high, spans).high});
  }
  // A dim's range may follow an earlier dim (LD = K..K+8), which intervals alone would forget.
  Size least = size;
  for (auto dim = static_cast<int>(graph.dims.size()); span_of(least, spans).low < 0;) {
    if (--dim < 0) return false;
    const int64_t partial = least.coefficient(dim);
    const Dim& range = graph.dims[static_cast<size_t>(dim)];
    least = least + ((partial > 0 ? range.low : range.high) - Size::symbol(dim)) * partial;
  }
  return true;
}

bool is_always_negative(const Graph& graph, const Size& size) {
  return is_never_negative(graph, -1 - size);
}

int64_t DimRange::nearest(int64_t wanted) const {
  if (!values.empty()) return *std::prev(std::ranges::upper_bound(values, std::max(low, wanted)));
  return low + (std::max(low, std::min(wanted, high)) - low) / step * step;
}

std::string range_text(const DimRange& range) {
  if (!range.values.empty()) return extents_text(range.values);
  return fmt::format("{}..{}{}", range.low, range.high,
                     range.step == 1 ? "" : fmt::format(" step {}", range.step));
}

DimRange range_of(const Dim& dim, const DimValues& earlier) {
  DimRange range{dim.low.evaluate(earlier), std::min(dim.high.evaluate(earlier), greatest_dim),
                 dim.step, dim.values};
  if (range.low < 0) range.low = (range.low % dim.step + dim.step) % dim.step;
  if (range.high >= range.low) range.high = range.nearest(range.high);
  return range;
}

FixedDims fix_dims(const Graph& graph, const std::map<std::string, int64_t>& named,
                   const std::map<size_t, Extents>& input_shapes) {
  FixedDims fixed(graph.dims.size());
  std::vector<std::string> names;
  names.reserve(graph.dims.size());
  for (const Dim& dim : graph.dims) names.push_back(dim.name);
  for (const auto& [name, value] : named) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) {
      fail("{} has no dim '{}'{}", graph.source.name, printable(name), suggestion(name, names));
    }
    fixed[static_cast<size_t>(found - names.begin())] = value;
  }
  while (infer_one(graph, input_shapes, false, fixed) ||
         infer_one(graph, input_shapes, true, fixed)) {
  }
  for (size_t position = 0; position < fixed.size(); ++position) {
    const Dim& dim = graph.dims[position];
    if (!unknowns_in(dim.low, fixed).empty() || !unknowns_in(dim.high, fixed).empty()) continue;
    if (dim.low == dim.high && !fixed[position]) {
      fixed[position] = dim.low.evaluate(known_values(fixed));
    }
    if (fixed[position]) check_in_range(graph, position, known_values(fixed));
  }
  for (const auto& [position, given] : input_shapes) {
    const Input& input = graph.inputs[position];
    for (const Size& size : graph[input.node].shape) {
      const std::vector<size_t> unknowns = unknowns_in(size, fixed);
      if (unknowns.empty()) continue;
      throw Error(graph.source, input.place,
                  fmt::format("the shape {} does not settle the dim {}; give it with --dim",
                              extents_text(given), graph.dims[unknowns[0]].name));
    }
  }
  return fixed;
}

DimValues nearest_dims(const Graph& graph, const FixedDims& fixed, const DimValues& wanted) {
  DimValues values(graph.dims.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Dim& dim = graph.dims[i];
    values[i] = fixed[i] ? *fixed[i] : at_place(graph.source, dim.place, [&] {
      return range_of(dim, values).nearest(wanted[i]);
    });
  }
  return values;
}

void check_dims(const Graph& graph, const DimValues& values) {
  for (size_t position = 0; position < values.size(); ++position) {
    check_in_range(graph, position, values);
  }
  const auto check = [&](Place place, const auto& holds, const std::string& message) {
    at_place(graph.source, place, [&] {
      if (holds()) return;
      fail("{}{}", message, values.empty() ? "" : " at " + dims_text(graph, values));
    });
  };
  for (const Requirement& requirement : graph.requirements) {
    const auto met = [&] { return requirement.slack.evaluate(values) >= 0; };
    check(requirement.place, met, requirement.message);
  }
  for (const Output& output : graph.outputs) {
    const auto apart = [&] {
      return !may_overlap(evaluate(graph[output.node].shape, values),
                          evaluate(output.layout.strides, values));
    };
    check(output.place, apart, "these strides make elements of the output overlap");
  }
}

std::string dims_text(const Graph& graph, const DimValues& values) {
  std::vector<std::string> pairs;
  pairs.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    pairs.push_back(fmt::format("{}={}", graph.dims[i].name, values[i]));
  }
  return join(pairs);
}

}  // namespace assay
