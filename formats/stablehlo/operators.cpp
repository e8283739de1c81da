#include "formats/stablehlo/operators.h"

#include <charconv>
#include <cmath>

#include "formats/tensors/mapped.h"
#include "support/text.h"

namespace assay::models {
namespace {

/// Each is a name, and a pattern for its operands.
constexpr std::array<std::pair<std::string_view, std::string_view>, 45> formulas = {{
    {"abs", "abs({0})"},
    {"add", "{0} + {1}"},
    {"and", "bitwise_and({0}, {1})"},
    {"atan2", "atan2({0}, {1})"},
    {"cbrt", "sign({0}) * pow(abs({0}), 1 / 3)"},
    {"ceil", "ceil({0})"},
    {"chlo.acos", "acos({0})"},
    {"chlo.asin", "asin({0})"},
    {"chlo.atan", "atan({0})"},
    {"chlo.cosh", "cosh({0})"},
    {"chlo.erf", "erf({0})"},
    {"chlo.erfc", "1 - erf({0})"},
    {"chlo.sinh", "sinh({0})"},
    {"chlo.square", "square({0})"},
    {"clamp", "minimum(maximum({1}, {0}), {2})"},
    {"complex", "complex({0}, {1})"},
    {"convert", "{0}"},
    {"cosine", "cos({0})"},
    {"divide", "{0} / {1}"},
    {"exponential", "exp({0})"},
    {"exponential_minus_one", "expm1({0})"},
    {"floor", "floor({0})"},
    {"imag", "imag({0})"},
    {"is_finite", "abs({0}) < inf"},
    {"log", "log({0})"},
    {"log_plus_one", "log1p({0})"},
    {"logistic", "sigmoid({0})"},
    {"maximum", "maximum({0}, {1})"},
    {"minimum", "minimum({0}, {1})"},
    {"multiply", "{0} * {1}"},
    {"negate", "-{0}"},
    {"not", "bitwise_not({0})"},
    {"or", "bitwise_or({0}, {1})"},
    {"power", "pow({0}, {1})"},
    {"real", "real({0})"},
    {"round_nearest_afz", "where(abs({0} - floor({0})) == 0.5, {0} + sign({0}) / 2, round({0}))"},
    {"round_nearest_even", "round({0})"},
    {"rsqrt", "rsqrt({0})"},
    {"select", "where({0}, {1}, {2})"},
    {"shift_left", "shift_left({0}, {1})"},
    {"sine", "sin({0})"},
    {"sqrt", "sqrt({0})"},
    {"subtract", "{0} - {1}"},
    {"tan", "tan({0})"},
    {"tanh", "tanh({0})"},
}};

Values by_formula(const HloCall& call, std::string_view pattern) {
  std::vector<std::string> names;
  for (size_t i = 0; i < 3 && pattern.find(fmt::format("{{{}}}", i)) != std::string_view::npos; ++i)
    names.push_back(call[i].name);
  return {call.add.define(pattern, names)};
}

template <class Element>
Element number_in(std::string_view word, auto... base) {
  Element value{};
  const auto [end, problem] =
      std::from_chars(word.data(), word.data() + word.size(), value, base...);
  if (problem != std::errc() || end != word.data() + word.size())
    fail("'{}' is not a number of its type", printable(word));
  return value;
}

/// A narrow float's elements are kept as f32. In hexadecimal, MLIR writes only their specials.
uint64_t bits_in(std::string_view word, Type type) {
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  if (word.starts_with("0x")) {
    const auto bits = number_in<uint64_t>(word.substr(2), 16);
    if (!is_half(type) && !is_minifloat(type)) return bits;
    const uint64_t sign = bits >> (8 * byte_size(type) - 1) << 31;
    const bool is_infinite =
        !format_of(type).saturates && bits % (1U << (format_of(type).precision - 1)) == 0;
    return sign | (is_infinite ? 0x7f800000 : 0x7fc00000);
  }
  if (type == Type::f64) return std::bit_cast<uint64_t>(number_in<double>(word));
  if (is_float(type)) return std::bit_cast<uint32_t>(number_in<float>(word));
  return is_signed_integer(type) ? number_in<int64_t>(word) : number_in<uint64_t>(word);
}

Values constant(const HloCall& call) {
  std::vector<std::string_view> words = call.text.tokens("");
  std::erase(words, ",");
  if (words.empty() || words[0] != "dense") beyond("its elements are not in the text");
  words.erase(words.begin());
  if (words.size() == 1 && words[0].starts_with("\"0x")) {
    const auto bytes = std::make_shared<std::string>();
    for (size_t at = 3; at + 2 < words[0].size(); at += 2)
      *bytes += static_cast<char>(number_in<uint8_t>(words[0].substr(at, 2), 16));
    if (call.type == Type::boolean && std::ssize(*bytes) != element_count(call.shape))
      beyond("its bools are packed");
    return {
        call.add.constant(mapped_tensor({bytes, *bytes, false}, *bytes, call.type, call.shape))};
  }
  const size_t parts = is_complex(call.type) ? 2 : 1;
  const bool repeats = words.size() == parts;
  if (!repeats && words.size() != parts * element_count(call.shape))
    fail("it has {}", counted(words.size() / parts, "element"));
  const Type part = part_type(call.type);
  const bool is_narrow = is_half(part) || is_minifloat(part);
  Tensor held = allocate(is_narrow ? Type::f32 : part,
                         (repeats ? Extents{} : call.shape) + Extents(parts - 1, 2));
  for (size_t i = 0; i < words.size(); ++i)
    held.set_bits(static_cast<int64_t>(i), bits_in(words[i], part));
  const ModelValue given = call.add.constant(parts == 2 ? as_complex(held) : held);
  ModelValue value = converted(call.add, given, call.type);
  if (call.shape.empty() &&
      (given.literal == "0" || given.literal == "1" || !contains(given.literal, '.')))
    value.literal = given.literal;
  return {repeats && !call.shape.empty() ? call.add("broadcast({}, shape={})", value, call.shape)
                                         : value};
}

Values compare(const HloCall& call) {
  static const std::map<std::string_view, const char*> symbols = {
      {"EQ", "=="}, {"NE", "!="}, {"LT", "<"}, {"LE", "<="}, {"GT", ">"}, {"GE", ">="}};
  const std::vector<std::string_view>& words = call.text.tokens("");
  if (contains(words, "TOTALORDER")) beyond("it orders NaN and the two zeros");
  if (words.empty() || !symbols.contains(words[0])) fail("expected a direction, such as LT");
  return {call.add("{} {} {}", call[0], symbols.at(words[0]), call[1])};
}

Values shift_right(const HloCall& call, bool keeps_the_sign) {
  const Type type = integer_type(std::min(byte_size(call.type), 8), keeps_the_sign);
  return {call.add("shift_right({}, {})", converted(call.add, call[0], type),
                   converted(call.add, call[1], type))};
}

Values slice(const HloCall& call) {
  ModelValue x = call[0];
  int64_t axis = 0;
  Extents ends;
  for (const std::string_view word : call.text.tokens("") + std::vector<std::string_view>{","}) {
    if (word != "," && word != ":") ends.push_back(number_in<int64_t>(word));
    if (word != "," || ends.empty()) continue;
    if (ends.size() != 2 && ends.size() != 3) fail("expected START:STOP or START:STOP:STEP");
    x = call.add("slice({}, {}, {}, {}, {})", x, ends[0], ends[1], ends.size() == 3 ? ends[2] : 1,
                 axis++);
    ends.clear();
  }
  return {x};
}

/// One entry for each of `count` places. A single one stands for all.
Extents each_of(const HloCall& call, std::string_view key, size_t count, int64_t fallback) {
  Extents values = call.text.integers(key);
  if (values.size() <= 1) values.assign(count, values.empty() ? fallback : int64_t{values[0]});
  if (values.size() != count) fail("'{}' must have {} entries", key, count);
  return values;
}

Values pad(const HloCall& call) {
  ModelValue x = call[0];
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto amount = [&](const char* key) { return each_of(call, key, x.rank(), 0)[axis]; };
    x = call.add("pad({}, interior={}, value={}, axis={})", x, amount("interior"), call[1], axis);
    x = padded(call.add, x, axis, amount("low"), amount("high"), call[1].name);
  }
  return {x};
}

/// A window that would leave x is moved back into it.
Values starts_of(const HloCall& call, size_t first, const Shape& window) {
  if (std::ssize(window) != call[0].rank()) fail("its window and its operand differ in rank");
  Values starts;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    starts.push_back(call.add("clamp(cast({}, to=i64), 0, {})", call[first + axis],
                              call[0].shape[axis] - window[axis]));
  }
  return starts;
}

Values dot_general(const HloCall& call) {
  const auto operand = [&](size_t i) {
    return is_float(call.type) ? call[i] : converted(call.add, call[i], call.type);
  };
  const HloOperation& text = call.text;
  return {call.add("dot_general({}, {}, {}, {}, {}, {})", operand(0), operand(1),
                   text.integers("contracting_dims"), text.integers("contracting_dims", 1),
                   text.integers("batching_dims"), text.integers("batching_dims", 1))};
}

Values convolution(const HloCall& call) {
  std::vector<std::string_view> letters = call.text.tokens("dim_numbers");
  std::erase_if(letters,
                [](std::string_view word) { return word == "," || word == "x" || word == "->"; });
  const int64_t rank = call[0].rank();
  if (rank < 3 || std::ssize(letters) != 3 * rank) fail("'dim_numbers' does not fit its operands");
  // The input, the kernel and the result, each as [N or out, C, ...].
  std::array<Extents, 3> orders;
  for (int64_t which = 0; which < 3; ++which) {
    const auto first = letters.begin() + which * rank;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const std::string letter =
          axis > 1 ? std::to_string(axis - 2) : std::string(1, (which == 1 ? "oi" : "bf")[axis]);
      orders[which].push_back(std::find(first, first + rank, letter) - first);
    }
  }
  const size_t spatial = rank - 2;
  if (each_of(call, "batch_group_count", 1, 1)[0] != 1 ||
      contains(each_of(call, "reverse", spatial, 0), 1))
    beyond("it groups the batch, or reverses the kernel");
  ModelValue x = call.add("transpose({}, perm={})", call[0], orders[0]);
  const ModelValue weight = call.add("transpose({}, perm={})", call[1], orders[1]);
  const Extents pads = each_of(call, "pad", 2 * spatial, 0);
  Slides slides;
  for (size_t i = 0; i < spatial; ++i) {
    x = call.add("pad({}, interior={}, axis={})", x, each_of(call, "lhs_dilate", spatial, 1)[i] - 1,
                 i + 2);
    slides.push_back({weight.shape[i + 2], each_of(call, "stride", spatial, 1)[i],
                      each_of(call, "rhs_dilate", spatial, 1)[i], pads[2 * i], pads[2 * i + 1]});
  }
  const ModelValue y =
      convolved(call.add, x, weight, slides, each_of(call, "feature_group_count", 1, 1)[0]);
  return {call.add("broadcast({}, shape={}, dims={})", y, call.shape, orders[2])};
}

struct ReductionDomain {
  const char* reduction;
  const char* pattern;
  std::string neutral;
};

ReductionDomain fold_of(const HloCall& call) {
  const std::vector<std::string_view>& words = call.text.tokens("");
  const auto applies = std::ranges::find(words, "applies");
  const std::string name =
      words.end() - applies > 1
          ? std::string(applies[1].substr(applies[1].find('.') + 1)) + "(a0,a1)"
          : call.region;
  const bool is_bool = call[0].type == Type::boolean;
  const auto is = [&](const char* number, const char* truth) {
    return name == std::string(is_bool ? truth : number) + "(a0,a1)";
  };
  if (is_bool && is("", "and")) return {"all", "bitwise_and({}, {})", ""};
  if (is_bool && is("", "or")) return {"any", "bitwise_or({}, {})", ""};
  if (is("add", "?")) return {"sum", "{} + {}", "0"};
  if (is("multiply", "?")) return {"prod", "{} * {}", "1"};
  if (is("maximum", "?")) return {"max", "maximum({}, {})", extreme(call[0].type, false)};
  if (is("minimum", "?")) return {"min", "minimum({}, {})", extreme(call[0].type, true)};
  beyond("it combines elements by {}", printable(name, 200));
}

bool is_number(const ModelValue& value, const std::string& text) {
  return !text.empty() && (value.literal == text || value.literal == '(' + text + ')');
}

/// JAX's argmax and argmin reduce the values beside their positions.
Values reduce_with_positions(const HloCall& call) {
  const int64_t axis = call.text.integer("dimensions");
  for (const bool greatest : {true, false}) {
    const std::string wins = fmt::format("or({}(a0,a1),NE(a0,a0))", greatest ? "GT" : "LT");
    if (call.region !=
            fmt::format("select({0},a0,a1);select(or({0},and(EQ(a0,a1),LT(a2,a3))),a2,a3)", wins) ||
        call[2].counts_along != axis || !is_number(call[3], "0") ||
        !(call[0].type == Type::boolean || is_number(call[1], extreme(call[0].type, !greatest))))
      continue;
    const char* kind = greatest ? "max" : "min";
    return {call.add("{}({}, {})", kind, call[0], axis),
            call.add("arg{}({}, {})", kind, call[0], axis)};
  }
  beyond("it reduces several tensors at once, and is no argmax or argmin");
}

Values reduce(const HloCall& call) {
  if (call.operands.size() > 2) return reduce_with_positions(call);
  const ReductionDomain fold = fold_of(call);
  const Extents axes = call.text.integers("dimensions");
  const ModelValue y =
      axes.empty() ? call[0] : call.add("{}({}, axis={})", fold.reduction, call[0], axes);
  return {is_number(call[1], fold.neutral) ? y : call.add(fold.pattern, y, call[1])};
}

Values reduce_window(const HloCall& call) {
  const ModelValue& x = call[0];
  const ReductionDomain fold = fold_of(call);
  const size_t rank = x.rank();
  if (!is_number(call[1], fold.neutral) ||
      each_of(call, "base_dilations", rank, 1) != Extents(rank, 1))
    beyond("it dilates its operand, or does not start from the neutral element");
  const Extents pads = each_of(call, "padding", 2 * rank, 0);
  Slides slides;
  std::array<Extents, 2>
      axes;  // Those along which the window stays, and those along which it moves.
  for (size_t axis = 0; axis < rank; ++axis) {
    const Slide slide{each_of(call, "window_dimensions", rank, 1)[axis],
                      each_of(call, "window_strides", rank, 1)[axis],
                      each_of(call, "window_dilations", rank, 1)[axis], pads[2 * axis],
                      pads[2 * axis + 1]};
    const bool moves =
        slide.kernel != 1 || slide.stride != 1 || slide.before != 0 || slide.after != 0;
    axes[moves ? 1 : 0].push_back(static_cast<int64_t>(axis));
    if (moves) slides.push_back(slide);
  }
  if (slides.empty()) return {x};
  if (const Slide& only = slides[0]; slides.size() == 1 && fold.neutral == "0" &&
                                     fold.reduction == std::string("sum") && only.stride == 1 &&
                                     only.span() == x.shape[axes[1][0]] && only.dilation == 1 &&
                                     only.before == only.kernel - 1 && only.after == 0)
    return {call.add("cumsum({}, axis={})", x, axes[1][0])};
  const ModelValue moved = call.add("transpose({}, perm={})", x, axes[0] + axes[1]);
  const Shape still = moved.extents(0, std::ssize(axes[0]));
  const ModelValue all =
      windows(call.add,
              call.add("reshape({}, shape={})", moved,
                       Shape{1, element_count(still)} + moved.extents(std::ssize(still))),
              slides, fold.neutral);
  return {call.add("broadcast(reshape({}({}, axis=2), shape={}), shape={}, dims={})",
                   fold.reduction, all, still + all.extents(3), call.shape, axes[0] + axes[1])};
}

Values sort(const HloCall& call) {
  const auto key = [](const char* side) {
    return fmt::format("select(NE({0},{0}),nan,select(EQ({0},0),0,{0}))", side);
  };
  for (const char* way : {"LT", "GT"}) {
    if (call.region != fmt::format("{}(a0,a1)", way) &&
        call.region != fmt::format("{}({},{})", way, key("a0"), key("a1")))
      continue;
    const int64_t axis = each_of(call, "dimension", 1, -1)[0];
    const ModelValue order =
        call.add("argsort({}, {}, descending={})", call[0], axis, way[0] == 'G');
    Values sorted;
    for (const ModelValue& each : call.operands)
      sorted.push_back(call.add("gather({}, {}, axis={})", each, order, axis));
    return sorted;
  }
  beyond("it orders elements by {}", printable(call.region, 200));
}

/// What gather and scatter call the same things.
struct Addressing {
  const char* window_axes;
  const char* collapsed;
  const char* own_batch;
  const char* index_batch;
  const char* map;
};

struct Addresses {
  ModelValue flat;    ///< Into the operand, for each element of the windows.
  ModelValue inside;  ///< Whether its window lay within the operand before it was moved there.
};

Addresses addresses_of(const HloCall& call, const Addressing& keys, const Shape& shape) {
  Translation& add = call.add;
  const HloOperation& text = call.text;
  const Extents vector_axis = each_of(call, "index_vector_dim", 1, 0);
  const int64_t along = vector_axis[0];
  const ModelValue index = along == call[1].rank() ? add("unsqueeze({}, -1)", call[1]) : call[1];
  const Extents window_axes = text.integers(keys.window_axes);
  Extents batch_axes = counting(0, std::ssize(shape));
  std::erase_if(batch_axes, [&](int64_t axis) { return contains(window_axes, axis); });
  const ModelValue zero = add("broadcast(cast(0, to=i64), shape={})", shape);
  const auto position = [&](const char* key, int64_t axis) -> std::optional<int64_t> {
    const Extents all = text.integers(key);
    const auto found = std::ranges::find(all, axis);
    return found == all.end() ? std::nullopt : std::optional(found - all.begin());
  };
  const auto entry = [](const Extents& all, int64_t at) {
    if (at < 0 || at >= std::ssize(all)) fail("its dimension numbers do not fit its operands");
    return all[at];
  };
  Addresses made{zero, add("{0} == {0}", zero)};
  int64_t windows_seen = 0;
  for (int64_t axis = 0; axis < call[0].rank(); ++axis) {
    ModelValue own = zero;
    Size length = 1;
    if (const auto batch = position(keys.own_batch, axis)) {
      const int64_t of_index = entry(text.integers(keys.index_batch), *batch);
      own = add("iota({}, {})", zero, entry(batch_axes, of_index - (of_index > along ? 1 : 0)));
    } else if (!position(keys.collapsed, axis)) {
      own = add("iota({}, {})", zero, entry(window_axes, windows_seen));
      length = zero.extent(window_axes[windows_seen++]);
    }
    if (const auto part = position(keys.map, axis)) {
      const ModelValue start =
          add("broadcast(squeeze(slice(cast({0}, to=i64), {1}, {1} + 1, axis={2}), {2}), "
              "shape={3}, dims={4})",
              index, *part, along, shape, batch_axes);
      const ModelValue moved = add("clamp({}, 0, {})", start, call[0].shape[axis] - length);
      own = add("{} + {}", own, moved);
      made.inside = add("bitwise_and({}, {} == {})", made.inside, start, moved);
    }
    made.flat = add("{} * {} + {}", made.flat, call[0].shape[axis], own);
  }
  return made;
}

Values gather(const HloCall& call) {
  const ModelValue& x = call[0];
  const HloOperation& text = call.text;
  // Whole rows, as an embedding takes them.
  if (call[1].rank() > 0 && call[1].extent(-1) == 1 &&
      text.integers("start_index_map") == Extents{0} &&
      text.integers("collapsed_slice_dims") == Extents{0} &&
      text.integers("index_vector_dim") == Extents{call[1].rank() - 1} &&
      text.integers("offset_dims") == counting(call[1].rank() - 1, std::ssize(call.shape)) &&
      Shape(call.shape.begin(), call.shape.end()) ==
          call[1].extents(0, call[1].rank() - 1) + x.extents(1))
    return {call.add("take({}, clamp(cast(squeeze({}, -1), to=i64), 0, {}))", x, call[1],
                     x.extent(0) - 1)};
  const Addresses at = addresses_of(call,
                                    {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                     "start_indices_batching_dims", "start_index_map"},
                                    {call.shape.begin(), call.shape.end()});
  return {call.add("take(flatten({}), {})", x, at.flat)};
}

/// A window that leaves the operand goes to a spare element.
Values scatter(const HloCall& call) {
  if (call.region != "add(a0,a1)" && call.region != "a1")
    beyond("it combines elements by {}", printable(call.region, 200));
  const Addresses at =
      addresses_of(call,
                   {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                    "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"},
                   call[2].shape);
  const Size count = element_count(call[0].shape);
  const ModelValue whole =
      call.add("{}(pad(flatten({}), hi=1), flatten(where({}, {}, {})), flatten({}))",
               call.region == "a1" ? "index_copy" : "index_add", call[0], at.inside, at.flat, count,
               call[2]);
  return {call.add("reshape(slice({}, stop={}), shape={})", whole, count, call.shape)};
}

void add_shape_operators(HloOperators& table) {
  table["iota"] = [](const HloCall& call) {
    const int64_t axis = call.text.integer("dim");
    ModelValue made = converted(
        call.add, call.add("iota(broadcast(0, shape={}), {})", call.shape, axis), call.type);
    made.counts_along = axis;
    return Values{made};
  };
  table["broadcast_in_dim"] = [](const HloCall& call) {
    if (call.shape.empty()) return Values{call[0]};
    return Values{call.add("broadcast({}, shape={}, dims={})", call[0], call.shape,
                           call.text.integers("dims"))};
  };
  table["reshape"] = [](const HloCall& call) {
    return Values{call.add("reshape({}, shape={})", call[0], call.shape)};
  };
  table["transpose"] = [](const HloCall& call) {
    return Values{call.add("transpose({}, perm={})", call[0], call.text.integers("dims"))};
  };
  table["reverse"] = [](const HloCall& call) {
    return Values{call.add("reverse({}, axis={})", call[0], call.text.integers("dims"))};
  };
  table["concatenate"] = [](const HloCall& call) {
    return Values{call.add("concat({}, axis={})", call.operands, call.text.integer("dim"))};
  };
  table["dynamic_slice"] = [](const HloCall& call) {
    return Values{call.add("dynamic_slice({}, {}, {})", call[0],
                           starts_of(call, 1, {call.shape.begin(), call.shape.end()}), call.shape)};
  };
  table["dynamic_update_slice"] = [](const HloCall& call) {
    return Values{call.add("dynamic_update_slice({}, {}, {})", call[0], call[1],
                           starts_of(call, 2, call[1].shape))};
  };
}

}  // namespace

const HloOperators& hlo_operators() {
  static const HloOperators operators = [] {
    HloOperators table = {{"constant", constant},
                          {"compare", compare},
                          {"slice", slice},
                          {"pad", pad},
                          {"dot_general", dot_general},
                          {"convolution", convolution},
                          {"reduce", reduce},
                          {"reduce_window", reduce_window},
                          {"sort", sort},
                          {"gather", gather},
                          {"scatter", scatter}};
    for (const auto& row : formulas)
      table[row.first] = [row](const HloCall& call) { return by_formula(call, row.second); };
    add_shape_operators(table);
    table["xor"] = [](const HloCall& call) { return by_formula(call, "bitwise_xor({0}, {1})"); };
    table["sign"] = [](const HloCall& call) {
      return by_formula(call, "where({0} != {0}, {0}, sign({0}))");
    };
    table["remainder"] = [](const HloCall& call) {
      return Values{truncated_remainder(call.add, call[0], call[1])};
    };
    table["shift_right_arithmetic"] = [](const HloCall& call) { return shift_right(call, true); };
    table["shift_right_logical"] = [](const HloCall& call) { return shift_right(call, false); };
    table["optimization_barrier"] = [](const HloCall& call) { return call.operands; };
    return table;
  }();
  return operators;
}

}  // namespace assay::models
