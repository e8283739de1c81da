#include "graph/graph.h"

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <numbers>
#include <set>

#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr std::array primitive_names = {
    "add",     "sub",     "mul",         "div",        "neg",         "abs",        "square",
    "maximum", "minimum", "floor",       "round",      "remainder",   "sqrt",       "exp",
    "exp2",    "expm1",   "log",         "log2",       "log1p",       "pow",        "sin",
    "cos",     "tan",     "asin",        "acos",       "atan2",       "sinh",       "cosh",
    "tanh",    "erf",     "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right",
    "eq",      "ne",      "lt",          "le",         "where",       "promote"};
static_assert(primitive_names.size() == static_cast<size_t>(Primitive::promote) + 1);

std::string unnamed_text(const Shape& shape) {
  return join(shape, ",", [](const Size& size) { return size.text(); });
}

std::string unnamed_text(const Layout& layout) {
  return fmt::format("{} align {}", unnamed_text(layout.strides), layout.alignment);
}

}  // namespace

std::string_view name_of(Primitive primitive) {
  return primitive_names[static_cast<size_t>(primitive)];
}

std::string_view name_of(Factorisation factorisation) {
  constexpr std::array names = {"cholesky", "triangular_solve", "solve", "lu", "qr", "svd", "eigh"};
  return names[static_cast<size_t>(factorisation)];
}

std::string_view name_of(Algebra algebra) {
  constexpr std::array names = {"det",       "rank",      "solve", "valuation",
                                "precision", "padic_div", "pack",  "unpack"};
  return names[static_cast<size_t>(algebra)];
}

int operand_count(Primitive primitive) {
  using enum Primitive;
  if (primitive == where) return 3;
  const bool two =
      is_comparison(primitive) || is_bitwise(primitive) ||
      contains(std::array{add, sub, mul, div, maximum, minimum, remainder, pow, atan2}, primitive);
  return two ? 2 : 1;
}

bool accepts(Primitive primitive, Type type) {
  using enum Primitive;
  switch (primitive) {
    case sub:
    case div:
    case neg:
    case remainder:
    case sqrt:
    case log2:
    case pow: return type != Type::boolean;
    case floor:
    case round: return is_float(type);
    case shift_left:
    case shift_right: return is_integer(type);
    case promote: return !is_float(type);
    default: return is_float(type) ? !is_bitwise(primitive) : !is_transcendental(primitive);
  }
}

std::vector<Primitive> all_primitives() {
  std::vector<Primitive> all;
  all.reserve(primitive_names.size());
  for (size_t i = 0; i < primitive_names.size(); ++i) all.push_back(static_cast<Primitive>(i));
  return all;
}

template <class Real>
Real nearest_value(const std::string& constant) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  if (constant == "pi") return std::numbers::pi_v<Real>;
  if constexpr (std::is_same_v<Real, float>) return strtof_l(constant.c_str(), nullptr, plain);
  if constexpr (std::is_same_v<Real, double>) return strtod_l(constant.c_str(), nullptr, plain);
  return static_cast<Real>(strtold_l(constant.c_str(), nullptr, plain));
}
template float nearest_value(const std::string&);
template double nearest_value(const std::string&);
template long double nearest_value(const std::string&);

long double Limit::value(const std::vector<int64_t>& dims) const {
  return number.empty() ? size.evaluate(dims) : nearest_value<long double>(number);
}

std::vector<NodeId> Node::sources() const {
  return op == Op::call ? std::vector<NodeId>{body} : operands;
}

std::string Node::signature() const {
  return fmt::format("{} {} [{}] {} {} {} [{}] {} {} '{}' {} {}", static_cast<int>(op), type_name(),
                     unnamed_text(shape), name_of(primitive), static_cast<int>(reduction), axis,
                     join(permutation, ",", [](int from) { return std::to_string(from); }),
                     size.text(), step, text, causal, literal);
}

Type Graph::working_type() const {
  const auto is_f64 = [](const auto& typed) { return typed.type == Type::f64; };
  const bool mentioned = std::any_of(nodes.begin(), nodes.end(), is_f64) ||
                         std::any_of(outputs.begin(), outputs.end(), is_f64);
  return mentioned ? Type::f64 : Type::f32;
}

Type Graph::narrowest_input_type() const {
  Type narrowest = working_type();
  for (const Input& input : inputs) {
    const Type type = (*this)[input.node].type;
    if (is_float(type) && !is_fp8(type) &&
        format_of(type).precision < format_of(narrowest).precision)
      narrowest = type;
  }
  return narrowest;
}

const Node& Graph::underlying(NodeId id) const {
  while ((*this)[id].is_index_map()) id = (*this)[id].operands[0];
  return (*this)[id];
}

bool Graph::has(Op op) const {
  return std::any_of(nodes.begin(), nodes.end(), [&](const Node& node) { return node.op == op; });
}

bool Graph::involves_domain(NodeId id) const {
  const auto is_exact = [&](NodeId each) { return (*this)[each].domain.is_exact(); };
  return is_exact(id) || std::ranges::any_of((*this)[id].operands, is_exact);
}

bool Graph::is_overwritten(size_t input) const {
  return std::any_of(outputs.begin(), outputs.end(),
                     [&](const Output& output) { return output.into == input; });
}

std::string Graph::hash() const {
  std::vector<std::string> hashes;
  hashes.reserve(nodes.size());
  const auto hash_of = [&](NodeId id) { return hashes[static_cast<size_t>(id)]; };
  for (const Node& node : nodes) {
    // Bounds depend on which operator a node is a part or the result of, and on a call's operands.
    const bool is_computed = !node.literal && !node.operands.empty();
    hashes.push_back(
        digest({node.signature(), is_computed ? node.origin : "",
                node.visible && !node.literal ? "visible" : "", join(node.operands, "", hash_of),
                node.op == Op::call ? hash_of(node.body) : ""}));
  }
  std::string ends(name_of(working_type()));
  for (const Dim& dim : dims) {
    ends += fmt::format("\ndim {}..{} step {}", dim.low.text(), dim.high.text(), dim.step);
  }
  for (const Input& input : inputs) {
    ends += fmt::format("\ninput {} {} {}", hash_of(input.node), unnamed_text(input.layout),
                        input.complex);
    if (input.range) {
      const auto& [low, high] = *input.range;
      ends += fmt::format(" in {}|{}..{}|{}", low.number, low.size.text(), high.number,
                          high.size.text());
    }
    for (const double special : input.specials) ends += fmt::format(" with {}", special);
  }
  for (const Output& output : outputs) {
    ends += fmt::format("\noutput {} {} {} into {} {}", hash_of(output.node), name_of(output.type),
                        unnamed_text(output.layout), output.into.value_or(inputs.size()),
                        output.complex);
  }
  std::set<std::string> conditions;
  for (const Requirement& requirement : requirements) conditions.insert(requirement.slack.text());
  for (const std::string& slack : conditions) ends += fmt::format("\nif {} >= 0", slack);
  return digest({ends});
}

Size Graph::size_of_dim(size_t position) const {
  const Dim& dim = dims[position];
  if (dim.low == dim.high) return dim.low;
  Size symbol = Size::symbol(static_cast<int>(position));
  if (!dim.low.constant()) return symbol;
  const int64_t rest = *dim.low.constant() % dim.step;
  return floor_div(symbol - rest, dim.step) * dim.step + rest;
}

Size Graph::plain(const Size& size) const {
  Size total;
  for (const Size::Term& term : size.terms()) {
    int64_t coefficient = term.coefficient;
    Size product = 1;
    for (const Size::Atom& atom : term.factors) {
      Size factor(Size::Term{1, {atom}});
      for (size_t position = 0; position < dims.size() && atom.kind == Size::Atom::Kind::quotient;
           ++position) {
        const int64_t step = dims[position].step;
        if (step == 1 || coefficient % step != 0 ||
            !(size_of_dim(position) - factor * step).constant())
          continue;
        coefficient /= step;
        factor = atom.operands[0];
        break;
      }
      product = product * factor;
    }
    total = total + product * coefficient;
  }
  return total;
}

std::string Graph::text(const Size& size) const {
  return plain(size).text([&](int symbol) { return dims[static_cast<size_t>(symbol)].name; });
}

std::string Graph::text(const Shape& shape) const {
  return '[' + join(shape, ", ", [&](const Size& size) { return text(size); }) + ']';
}

}  // namespace assay
