#include "graph/node.h"

#include <array>
#include <clocale>
#include <cstdlib>
#include <numbers>

#include "graph/recurrence.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr std::array primitive_names = {
    "add",     "sub",     "mul",         "div",        "neg",         "abs",        "square",
    "maximum", "minimum", "floor",       "round",      "remainder",   "sqrt",       "exp",
    "exp2",    "expm1",   "log",         "log2",       "log1p",       "pow",        "sin",
    "cos",     "tan",     "asin",        "acos",       "atan2",       "sinh",       "cosh",
    "tanh",    "erf",     "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right",
    "eq",      "ne",      "lt",          "le",         "where",       "promote",    "bitcast"};
static_assert(primitive_names.size() == static_cast<size_t>(Primitive::bitcast) + 1);

}  // namespace

std::string_view name_of(Op op) {
  constexpr std::array names = {
      "input",  "constant",    "size",      "iota",        "elementwise", "cast",    "reduce",
      "scan",   "contract",    "transpose", "reshape",     "broadcast",   "slice",   "concat",
      "gather", "scatter_add", "call",      "scatter",     "argsort",     "nonzero", "factor",
      "table",  "complex",     "algebra",   "placeholder", "recurrence"};
  static_assert(names.size() == static_cast<size_t>(Op::recurrence) + 1);
  return names[static_cast<size_t>(op)];
}

std::string_view name_of(Reduction reduction) {
  constexpr std::array names = {"sum", "max", "min", "argmax", "product"};
  return names[static_cast<size_t>(reduction)];
}

std::string_view name_of(Composite composite) {
  constexpr std::array names = {"mean",        "variance",  "softmax",
                                "log_softmax", "logsumexp", "attention"};
  return names[static_cast<size_t>(composite)];
}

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
    case bitcast: return type != Type::boolean;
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

void Node::fail_on_attribute() const {
  throw Bug(fmt::format("a {} node is asked for an attribute of another kind", name_of(op)));
}

int Node::axis() const {
  return std::visit(
      [this](const auto& own) -> int {
        if constexpr (requires { own.axis; }) return own.axis;
        fail_on_attribute();
      },
      attributes);
}

bool Node::is(Composite composite) const { return op == Op::call && call().composite == composite; }

bool Node::is_causal() const {
  return op == Op::call ? call().causal : op == Op::contract && get<Contraction>().causal;
}

const Size* Node::size_attribute() const {
  if (op == Op::recurrence) return &recurrence().steps;
  return op == Op::slice ? &slice().start : std::get_if<Size>(&attributes);
}

std::vector<NodeId> Node::sources() const {
  return op == Op::call ? std::vector<NodeId>{call().body} : operands;
}

std::string Node::signature() const {
  // Each kind fills in its own fields of one fixed list.
  Primitive own_primitive{};
  Reduce reduce;
  Slice along;
  Permutation order;
  std::string text = (tag.kind == Tag::Kind::condition ? "error: " : "") + tag.text;
  std::visit(
      Match{[](std::monostate) {}, [](Contraction) {},
            [&](InputPosition own) { along.axis = own.position; },
            [&](const Constant& own) { text = own.text; },
            [&](const Size& own) { along.start = own; }, [&](Axis own) { along.axis = own.axis; },
            [&](Primitive own) { own_primitive = own; },
            [&](Reduce own) { along.axis = (reduce = own).axis; },
            [&](const Permutation& own) { order = own; }, [&](const Slice& own) { along = own; },
            [&](const CompositeCall& own) {
              along.axis = own.axis;
              text = name_of(own.composite);
            },
            [&](Factorisation own) { text = name_of(own); },
            [&](const IndexTable& own) { text = own.hash; },
            [&](Algebra own) { text = name_of(own); },
            [&](Placeholder own) { along.axis = own.number; },
            [&](const std::shared_ptr<const Recurrence>& own) {
              along.start = own->steps;
              text = fmt::format("{} {}", own->result, own->is_stacked);
              for (const ScanParts::State& state : own->states)
                text += fmt::format(" {}>{}", state.placeholder, state.next);
              for (const ScanParts::Sequence& sequence : own->sequences)
                text += fmt::format(" {}", sequence.placeholder);
            }},
      attributes);
  return fmt::format("{} {} [{}] {} {} {} [{}] {} {} '{}' {} {}", static_cast<int>(op), type_name(),
                     unnamed_text(shape), name_of(own_primitive),
                     static_cast<int>(reduce.reduction), along.axis,
                     join(order, ",", [](int from) { return std::to_string(from); }),
                     along.start.text(), along.step, text, is_causal(), literal);
}

std::string unnamed_text(const Shape& shape) {
  return join(shape, ",", [](const Size& size) { return size.text(); });
}

}  // namespace assay
