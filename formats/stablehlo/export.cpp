// Writes a graph's core nodes as StableHLO. Every float is computed in the graph's working type.
#include <bit>
#include <cmath>

#include "formats/models/idioms.h"
#include "formats/stablehlo/text.h"
#include "support/text.h"

namespace assay::models {
namespace {

/// A value in the module.
struct Ssa {
  std::string name;
  Type type = Type::f32;
  Extents shape;

  [[nodiscard]] std::string type_text() const { return hlo_type(type, shape); }
};

using Ssas = std::vector<Ssa>;

std::string listed(const Extents& numbers) {
  return join(numbers, ", ", [](int64_t each) { return std::to_string(each); });
}
std::string names(const Ssas& values) {
  return join(values, ", ", [](const Ssa& each) { return each.name; });
}
std::string types(const Ssas& values) {
  return join(values, ", ", [](const Ssa& each) { return each.type_text(); });
}

class Writer {
 public:
  Writer(const Graph& graph, const std::vector<int64_t>& dims)
      : graph_(graph), dims_(dims), working_(graph.working_type()), values_(graph.nodes.size()) {}

  std::string module() {
    std::vector<bool> needed(graph_.nodes.size());
    for (const Output& output : graph_.outputs) needed[output.node] = true;
    for (auto id = static_cast<NodeId>(needed.size()); id-- > 0;) {
      for (const NodeId source : graph_[id].sources())
        needed[source] = needed[source] || needed[id];
    }
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      if (needed[id]) values_[id] = written(graph_[id]);
    }
    Ssas results;
    for (const Output& output : graph_.outputs)
      results.push_back(convert(values_[output.node], output.type));
    size_t position = 0;
    const std::string arguments = join(graph_.inputs, ", ", [&](const Input& input) {
      const Ssa own = argument(graph_[input.node]);
      return fmt::format("{}: {} loc(\"{}\")", own.name, own.type_text(), input.name);
    });
    const std::string labelled = join(results, ", ", [&](const Ssa& result) {
      return fmt::format("{} {{jax.result_info = \"{}\"}}", result.type_text(),
                         graph_.outputs[position++].name);
    });
    return fmt::format(
        "module @assay {{\n  func.func public @main({}) -> ({}) {{\n{}    return {} : {}\n  "
        "}}\n}}\n",
        arguments, labelled, body_, names(results), types(results));
  }

 private:
  [[nodiscard]] Ssa argument(const Node& input) const {
    return {fmt::format("%arg{}", input.input()), input.type, evaluate(input.shape, dims_)};
  }

  Ssa line(const std::string& text, Type type, const Extents& shape) {
    Ssa made{fmt::format("%{}", count_++), type, shape};
    body_ += fmt::format("    {} = {}{}\n", made.name, text, made.type_text());
    return made;
  }

  /// `text` follows "stablehlo.", and has {} for the operands.
  Ssa emit(const std::string& text, const Ssas& operands, Type type, const Extents& shape) {
    const std::string spelled = fmt::format(fmt::runtime(text), names(operands));
    return line(fmt::format("stablehlo.{} : ({}) -> ", spelled, types(operands)), type, shape);
  }

  /// In MLIR's generic form. Its region takes two scalars for each of `kinds`.
  Ssas generic(const char* name, const Ssas& operands, const std::string& attributes,
               const std::vector<Type>& kinds, const std::function<Ssas(const Ssas&)>& region,
               Ssas results) {
    std::string text =
        fmt::format("\"stablehlo.{}\"({}) <{{{}}}>", name, names(operands), attributes);
    if (region) {
      const auto [arguments, inner] = region_text(kinds, region);
      text += fmt::format(" ({{\n    ^bb0({}):\n{}    }})", typed(arguments), inner);
    }
    return named(text, operands, std::move(results), "");
  }

  Ssas named(const std::string& text, const Ssas& operands, Ssas results,
             const std::string& after) {
    const std::string name = fmt::format("%{}", count_++);
    for (size_t i = 0; i < results.size(); ++i)
      results[i].name = results.size() == 1 ? name : fmt::format("{}#{}", name, i);
    body_ += fmt::format("    {}{} = {} : ({}) -> ({}){}\n", name,
                         results.size() == 1 ? "" : fmt::format(":{}", results.size()), text,
                         types(operands), types(results), after);
    return results;
  }

  static std::string typed(const Ssas& values) {
    return join(values, ", ", [](const Ssa& each) { return each.name + ": " + each.type_text(); });
  }

  std::pair<Ssas, std::string> region_text(const std::vector<Type>& kinds,
                                           const std::function<Ssas(const Ssas&)>& region) {
    Ssas arguments;
    for (size_t i = 0; i < 2 * kinds.size(); ++i)
      arguments.push_back({fmt::format("%a{}", count_++), kinds[i / 2]});
    std::string outer = std::exchange(body_, "");
    const Ssas results = region(arguments);
    body_ += fmt::format("    stablehlo.return {} : {}\n", names(results), types(results));
    return {arguments, std::exchange(body_, std::move(outer))};
  }

  Ssa apply(const std::string& name, const Ssas& operands) {
    return emit(name + " {}", operands, operands.back().type, operands.back().shape);
  }
  Ssa compare(const char* way, const Ssa& left, const Ssa& right, const char* order = "") {
    return emit(fmt::format("compare {}, {{}}{}", way, order), {left, right}, Type::boolean,
                left.shape);
  }
  Ssa convert(const Ssa& x, Type type) {
    return x.type == type ? x : emit("convert {}", {x}, type, x.shape);
  }
  Ssa reshape(const Ssa& x, const Extents& shape) { return emit("reshape {}", {x}, x.type, shape); }
  Ssa broadcast(const Ssa& x, const Extents& shape, const Extents& axes) {
    return emit("broadcast_in_dim {}, dims = [" + listed(axes) + "]", {x}, x.type, shape);
  }
  Ssa iota(const Extents& shape, int axis) {
    return line(fmt::format("stablehlo.iota dim = {} : ", axis), Type::i64, shape);
  }

  Ssa constant(const std::string& text, Type type, const Extents& shape = {}) {
    const std::string spelled =
        type == Type::f64
            ? fmt::format("0x{:016X}", std::bit_cast<uint64_t>(nearest_value<double>(text)))
        : type == Type::f32
            ? fmt::format("0x{:08X}", std::bit_cast<uint32_t>(nearest_value<float>(text)))
        : type == Type::boolean ? (text == "0" ? "false" : "true")
                                : text;
    return line(fmt::format("stablehlo.constant dense<{}> : ", spelled), type, shape);
  }
  Ssa like(const Ssa& x, const std::string& text) { return constant(text, x.type, x.shape); }

  [[noreturn]] void refuse(const Node& node) const {
    throw UnsupportedModel(graph_.source.name,
                           {{node.origin, "", Reason::no_kernel, "StableHLO has no such operator",
                             "", node.place.line}});
  }

  Ssa floored_remainder(const Ssa& a, const Ssa& b) {
    const Ssa rest = apply("remainder", {a, b});
    const Ssa zero = like(a, "0");
    const Ssa opposed = compare("NE", compare("LT", rest, zero), compare("LT", b, zero));
    return apply("select", {apply("and", {opposed, compare("NE", rest, zero)}),
                            apply("add", {rest, b}), rest});
  }

  Ssa elementwise(const Node& node, const Ssas& in, Type type) {
    using enum Primitive;
    static const std::map<Primitive, std::string> plain = {{add, "add"},
                                                           {sub, "subtract"},
                                                           {mul, "multiply"},
                                                           {div, "divide"},
                                                           {neg, "negate"},
                                                           {abs, "abs"},
                                                           {maximum, "maximum"},
                                                           {minimum, "minimum"},
                                                           {floor, "floor"},
                                                           {round, "round_nearest_even"},
                                                           {sqrt, "sqrt"},
                                                           {exp, "exponential"},
                                                           {expm1, "exponential_minus_one"},
                                                           {log, "log"},
                                                           {log1p, "log_plus_one"},
                                                           {pow, "power"},
                                                           {sin, "sine"},
                                                           {cos, "cosine"},
                                                           {tan, "tan"},
                                                           {atan2, "atan2"},
                                                           {tanh, "tanh"},
                                                           {bitwise_and, "and"},
                                                           {bitwise_or, "or"},
                                                           {bitwise_xor, "xor"},
                                                           {shift_left, "shift_left"},
                                                           {where, "select"}};
    const Primitive primitive = node.primitive();
    const Ssa& x = in[0];
    if (!is_float(type) && (primitive == sqrt || primitive == log2)) refuse(node);
    if (primitive == abs && !is_float(type) && !is_signed_integer(type)) return x;
    if (plain.contains(primitive)) return apply(plain.at(primitive), in);
    switch (primitive) {
      case square: return apply("multiply", {x, x});
      case remainder: return floored_remainder(x, in[1]);
      case exp2: return apply("power", {like(x, "2"), x});
      case log2: return apply("divide", {apply("log", in), apply("log", {like(x, "2")})});
      case shift_right:
        return apply(is_signed_integer(type) ? "shift_right_arithmetic" : "shift_right_logical",
                     in);
      case eq: return compare("EQ", x, in[1]);
      case ne: return compare("NE", x, in[1]);
      case lt: return compare("LT", x, in[1]);
      case le: return compare("LE", x, in[1]);
      case promote: return convert(x, type);
      case bitcast: refuse(node);
      default:
        return line(fmt::format("chlo.{} {} : {} -> ", name_of(primitive), x.name, x.type_text()),
                    type, x.shape);
    }
  }

  Ssa argmax(const Ssa& x, int axis, const Extents& shape) {
    const Ssa places = iota(x.shape, axis);
    const Ssas starts = {constant(extreme(x.type, false), x.type), constant("0", Type::i64)};
    const auto [pairs, inner] = region_text({x.type, Type::i64}, [&](const Ssas& a) {
      const Ssa wins = apply("or", {compare("GT", a[0], a[1]), compare("NE", a[0], a[0])});
      const Ssa earlier = apply("and", {compare("EQ", a[0], a[1]), compare("LT", a[2], a[3])});
      return Ssas{apply("select", {wins, a[0], a[1]}),
                  apply("select", {apply("or", {wins, earlier}), a[2], a[3]})};
    });
    return named(
        fmt::format("stablehlo.reduce({} init: {}), ({} init: {}) across dimensions = [{}]", x.name,
                    starts[0].name, places.name, starts[1].name, axis),
        Ssas{x, places} + starts, {{"", x.type, shape}, {"", Type::i64, shape}},
        fmt::format("\n     reducer({}) ({}) {{\n{}    }}", typed({pairs[0], pairs[1]}),
                    typed({pairs[2], pairs[3]}), inner))[1];
  }

  Ssa reduce(const Node& node, const Ssa& x) {
    Extents shape = x.shape;
    shape.erase(shape.begin() + node.axis());
    if (node.reduction() == Reduction::argmax) return argmax(x, node.axis(), shape);
    const auto kind = static_cast<size_t>(node.reduction());
    constexpr std::array numbers = {"add", "maximum", "minimum", "", "multiply"};
    constexpr std::array truths = {"or", "or", "and", "", "and"};
    const Ssa start = constant(std::array<std::string, 5>{"0", extreme(x.type, false),
                                                          extreme(x.type, true), "", "1"}[kind],
                               x.type);
    return named(
        fmt::format("stablehlo.reduce({} init: {}) applies stablehlo.{} across dimensions = [{}]",
                    x.name, start.name, (x.type == Type::boolean ? truths : numbers)[kind],
                    node.axis()),
        {x, start}, {{"", x.type, shape}}, "")[0];
  }

  Ssa scan(const Ssa& x, int axis) {
    Extents window(x.shape.size(), 1);
    window[axis] = std::max<int64_t>(x.shape[axis], 1);
    const std::string padding =
        join(window, ", ", [](int64_t length) { return fmt::format("[{}, 0]", length - 1); });
    return generic(
        "reduce_window", {x, constant("0", x.type)},
        fmt::format("padding = dense<[{}]> : tensor<{}x2xi64>, window_dimensions = array<i64: {}>",
                    padding, window.size(), listed(window)),
        {x.type}, [&](const Ssas& a) { return Ssas{apply("add", a)}; }, {x})[0];
  }

  Ssa contract(const Node& node, Ssa left, const Ssa& right, const Extents& shape) {
    const auto rows = static_cast<int>(shape.size()) - 2;
    if (node.is_causal())
      left = apply("select", {compare("LE", iota(left.shape, rows + 1), iota(left.shape, rows)),
                              left, like(left, "0")});
    return emit(
        fmt::format("dot_general {{}}, batching_dims = [{0}] x [{0}], contracting_dims = [{1}] x "
                    "[{2}], precision = [HIGHEST, HIGHEST]",
                    listed(counting(0, rows)), rows + 1, rows),
        {left, right}, left.type, shape);
  }

  Ssa slice(const Node& node, Ssa x, const Extents& shape) {
    const int64_t count = shape[node.axis()];
    if (count == 0) return constant("0", x.type, shape);
    int64_t start = node.slice().start.evaluate(dims_);
    if (node.slice().step < 0) {
      x = emit(fmt::format("reverse {{}}, dims = [{}]", node.axis()), {x}, x.type, x.shape);
      start = x.shape[node.axis()] - 1 - start;
    }
    const int64_t step = std::abs(node.slice().step);
    const std::string ranges = join(counting(0, std::ssize(shape)), ", ", [&](int64_t axis) {
      return axis == node.axis()
                 ? fmt::format("{}:{}:{}", start, start + (count - 1) * step + 1, step)
                 : fmt::format("0:{}", shape[axis]);
    });
    return emit("slice {} [" + ranges + "]", {x}, x.type, shape);
  }

  /// An index for each element, whose other axes are batches.
  Ssa spread(const Ssa& index, int axis, const Extents& shape) {
    return index.shape == shape ? index : broadcast(index, shape, {axis});
  }

  static std::string other_axes(const Ssa& x, int axis) {
    Extents others = counting(0, std::ssize(x.shape));
    std::erase(others, axis);
    return listed(others);
  }

  Ssa gather(const Ssa& x, const Ssa& index, int axis, const Extents& shape) {
    return generic(
        "gather", {x, spread(index, axis, shape)},
        fmt::format(
            "dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [{0}], "
            "operand_batching_dims = [{1}], start_indices_batching_dims = [{1}], "
            "start_index_map = [{0}], index_vector_dim = {2}>, slice_sizes = array<i64: {3}>",
            axis, other_axes(x, axis), shape.size(), listed(Extents(shape.size(), 1))),
        {}, nullptr, {{"", x.type, shape}})[0];
  }

  Ssa scatter(const Node& node, const Ssas& in) {
    const Ssa& x = in[0];
    const auto region = [&](const Ssas& a) {
      return Ssas{node.op == Op::scatter ? a[1] : apply("add", a)};
    };
    return generic(
        "scatter", {x, spread(in[1], node.axis(), in[2].shape), in[2]},
        fmt::format("scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [{0}], "
                    "input_batching_dims = [{1}], scatter_indices_batching_dims = [{1}], "
                    "scatter_dims_to_operand_dims = [{0}], index_vector_dim = {2}>",
                    node.axis(), other_axes(x, node.axis()), x.shape.size()),
        {x.type}, region, {x})[0];
  }

  Ssa argsort(const Ssa& x, int axis) {
    const Ssa places = iota(x.shape, axis);
    const Ssas special =
        is_float(x.type) ? Ssas{constant("0", x.type), constant("nan", x.type)} : Ssas{};
    const auto key = [&](const Ssa& a) {
      const Ssa unsigned_zero = apply("select", {compare("EQ", a, special[0]), special[0], a});
      return apply("select", {compare("NE", a, a), special[1], unsigned_zero});
    };
    const auto region = [&](const Ssas& a) {
      if (special.empty()) return Ssas{compare("LT", a[0], a[1])};
      const Ssa left = key(a[0]);
      return Ssas{compare("LT", left, key(a[1]), ", TOTALORDER")};
    };
    return generic("sort", {x, places}, fmt::format("dimension = {} : i64, is_stable = true", axis),
                   {x.type, Type::i64}, region, {x, places})[1];
  }

  [[nodiscard]] std::string table_entry(const Node& node, int64_t at) const {
    const Tensor& table = node.table();
    if (table.type == Type::i32) return std::to_string(table.read<int32_t>(at));
    if (table.type == Type::i64) return std::to_string(table.read<int64_t>(at));
    const double value = table.type == Type::f32 ? table.read<float>(at) : table.read<double>(at);
    if (!std::isfinite(value)) refuse(node);
    return fmt::format("{:.17e}", value);
  }

  Ssa written(const Node& node) {
    if (node.domain.is_exact() || node.tag.kind == Tag::Kind::mask) refuse(node);
    const Type type = is_float(node.type) ? working_ : node.type;
    const Extents shape = evaluate(node.shape, dims_);
    Ssas in;
    for (const NodeId source : node.sources()) in.push_back(values_[source]);
    switch (node.op) {
      case Op::input: return convert(argument(node), type);
      case Op::constant: return constant(node.constant(), type);
      case Op::size: return constant(std::to_string(node.size().evaluate(dims_)), type);
      case Op::iota: return iota(shape, node.axis());
      case Op::elementwise: return elementwise(node, in, type);
      case Op::cast: return convert(convert(in[0], node.type), type);
      case Op::reduce: return reshape(reduce(node, in[0]), shape);
      case Op::scan: return scan(in[0], node.axis());
      case Op::contract: return contract(node, in[0], in[1], shape);
      case Op::transpose:
        return emit("transpose {}, dims = [" +
                        listed({node.permutation().begin(), node.permutation().end()}) + "]",
                    in, type, shape);
      case Op::reshape: return reshape(in[0], shape);
      case Op::broadcast: return broadcast(in[0], shape, counting(0, std::ssize(shape)));
      case Op::slice: return slice(node, in[0], shape);
      case Op::concat:
        return emit(fmt::format("concatenate {{}}, dim = {}", node.axis()), in, type, shape);
      case Op::gather: return gather(in[0], in[1], node.axis(), shape);
      case Op::scatter:
      case Op::scatter_add: return scatter(node, in);
      case Op::call: return in[0];
      case Op::argsort: return argsort(in[0], node.axis());
      case Op::table:
        return constant('[' +
                            join(counting(0, shape[0]), ", ",
                                 [&](int64_t at) { return table_entry(node, at); }) +
                            ']',
                        type, shape);
      default: refuse(node);
    }
  }

  const Graph& graph_;
  const std::vector<int64_t>& dims_;
  Type working_;
  Ssas values_;
  std::string body_;
  int count_ = 0;
};

}  // namespace
}  // namespace assay::models

namespace assay {

std::string to_stablehlo(const Graph& graph, const std::vector<int64_t>& dims) {
  return models::Writer(graph, dims).module();
}

}  // namespace assay
