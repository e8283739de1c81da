#include "graph/literals.h"

#include <algorithm>
#include <boost/multiprecision/cpp_int.hpp>
#include <map>
#include <numeric>

#include "graph/dims.h"

namespace assay {
namespace {

using BigInt = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>,
                                             boost::multiprecision::et_off>;
using assay::floor_div;

constexpr int deepest_literal = 1000;
constexpr unsigned most_bits = 1 << 15;
constexpr int64_t greatest_exponent = 4096;

/// What cannot be worked out is thrown, as an overflow of a size is.
[[noreturn]] void give_up() { fail("it is no fraction of a usable size"); }

BigInt floor_div(const BigInt& numerator, const BigInt& positive) {
  return numerator / positive - (numerator % positive < 0 ? 1 : 0);
}

/// The denominator is positive.
template <class Whole>
struct Fraction {
  Whole numerator;
  Whole denominator = 1;
};

Fraction<BigInt> decimal(const std::string& text) {
  if (text.find_first_of("in") != std::string::npos) give_up();
  const size_t end = std::min(text.find_first_of("eE"), text.size());
  int64_t exponent = end == text.size() ? 0 : std::stoll(text.substr(end + 1));
  BigInt digits;
  bool is_after_point = false;
  for (const char letter : text.substr(0, end)) {
    if (letter >= '0' && letter <= '9') digits = digits * 10 + (letter - '0');
    if (is_after_point) --exponent;
    is_after_point = is_after_point || letter == '.';
  }
  if (text.starts_with('-')) digits = -digits;
  const BigInt power =
      boost::multiprecision::pow(BigInt(10), static_cast<unsigned>(std::abs(exponent)));
  return exponent < 0 ? Fraction<BigInt>{digits, power} : Fraction<BigInt>{digits * power};
}

/// Over BigInt for a literal without dims, and over Size for one with them.
template <class Whole>
class Evaluation {
 public:
  using Value = Fraction<Whole>;

  explicit Evaluation(const Graph& graph) : graph_(graph) {}

  Value of(NodeId id, int depth = 0) {
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    if (depth > deepest_literal) give_up();
    const Node& node = graph_[id];
    if (node.op != Op::elementwise) return known_[id] = leaf(node);
    const Value first = of(node.operands.front(), depth + 1);
    return known_[id] =
               bounded(applied(node.primitive(), first, of(node.operands.back(), depth + 1)));
  }

 private:
  static constexpr bool has_dims = std::is_same_v<Whole, Size>;

  static Value leaf(const Node& node) {
    if constexpr (has_dims) {
      if (node.op == Op::size) return {node.size()};
      const auto [numerator, denominator] = decimal(node.constant());
      const BigInt common = gcd(numerator, denominator);
      const auto narrow = [](const BigInt& whole) {
        if (boost::multiprecision::abs(whole) > INT64_MAX) give_up();
        return static_cast<int64_t>(whole);
      };
      return bounded({narrow(numerator / common), narrow(denominator / common)});
    } else {
      if (node.op == Op::size) give_up();
      return decimal(node.constant());
    }
  }

  static Value bounded(const Value& value) {
    if constexpr (has_dims) {
      // A longer one would let the numerator overflow at ordinary sizes.
      if (value.denominator.constant().value_or(1) > INT32_MAX) give_up();
    } else {
      if (msb(boost::multiprecision::abs(value.numerator) + value.denominator) > most_bits)
        give_up();
    }
    return value;
  }

  [[nodiscard]] bool is_negative(const Whole& whole) const {
    if constexpr (has_dims) {
      if (is_never_negative(graph_, whole)) return false;
      if (!is_always_negative(graph_, whole)) give_up();
      return true;
    } else {
      return whole < 0;
    }
  }

  static Value negated(const Value& a) { return {0 - a.numerator, a.denominator}; }
  static Value floored(const Value& a) { return {floor_div(a.numerator, a.denominator)}; }

  static Value sum(const Value& a, const Value& b) {
    if (a.denominator == b.denominator) return {a.numerator + b.numerator, a.denominator};
    return {a.numerator * b.denominator + b.numerator * a.denominator,
            a.denominator * b.denominator};
  }

  static Value product(const Value& a, const Value& b) {
    return {a.numerator * b.numerator, a.denominator * b.denominator};
  }

  [[nodiscard]] Value inverse(const Value& a) const {
    if (is_negative(a.numerator)) return {0 - a.denominator, 0 - a.numerator};
    if (is_negative(a.numerator - 1)) give_up();
    return {a.denominator, a.numerator};
  }

  static Value greater(const Value& a, const Value& b) {
    using std::max;
    return {max(a.numerator * b.denominator, b.numerator * a.denominator),
            a.denominator * b.denominator};
  }

  /// `up` and `down` differ only at a tie, where the even one is taken.
  static Value rounded(const Value& a) {
    const Whole up = floored(sum(a, {1, 2})).numerator;
    const Whole down = 0 - floored(sum(negated(a), {1, 2})).numerator;
    return {up - (up - down) * (up - 2 * floor_div(up, Whole(2)))};
  }

  [[nodiscard]] Value power(const Value& base, const Value& exponent) const {
    const Whole whole = floored(exponent).numerator;
    if (whole * exponent.denominator != exponent.numerator) give_up();
    const bool inverts = is_negative(whole);
    const Whole count = inverts ? 0 - whole : whole;
    Value result{1};
    for (int64_t done = 0; Whole(done) != count; ++done) {
      if (done == (has_dims ? 4 : greatest_exponent)) give_up();
      result = bounded(product(result, base));
    }
    return inverts ? inverse(result) : result;
  }

  [[nodiscard]] Value applied(Primitive primitive, const Value& a, const Value& b) const {
    switch (primitive) {
      case Primitive::add: return sum(a, b);
      case Primitive::sub: return sum(a, negated(b));
      case Primitive::mul:
      case Primitive::square: return product(a, b);
      case Primitive::div: return product(a, inverse(b));
      case Primitive::neg: return negated(a);
      case Primitive::abs: return greater(a, negated(a));
      case Primitive::maximum: return greater(a, b);
      case Primitive::minimum: return negated(greater(negated(a), negated(b)));
      case Primitive::floor: return floored(a);
      case Primitive::round: return rounded(a);
      case Primitive::remainder:
        return sum(a, negated(product(b, floored(product(a, inverse(b))))));
      case Primitive::pow: return power(a, b);
      case Primitive::exp2: return power({2}, a);
      default: give_up();
    }
  }

  const Graph& graph_;
  std::map<NodeId, Value> known_;
};

NodeId truncated_constant(GraphBuilder& builder, NodeId literal, Type type) {
  const auto [numerator, denominator] = Evaluation<BigInt>(builder.graph).of(literal);
  const BigInt least(static_cast<int64_t>(least_value(type)));
  const BigInt greatest(static_cast<uint64_t>(greatest_value(type)));
  return builder.number(std::clamp(BigInt(numerator / denominator), least, greatest).str());
}

NodeId truncated_size(GraphBuilder& builder, NodeId literal, Type type) {
  const auto [numerator, denominator] = Evaluation<Size>(builder.graph).of(literal);
  Size whole = denominator == 1 ? numerator
                                : floor_div(builder.greatest(numerator, 0), denominator) -
                                      floor_div(builder.greatest(0 - numerator, 0), denominator);
  if (type != Type::i64) whole = builder.greatest(whole, static_cast<int64_t>(least_value(type)));
  if (byte_size(type) < 8) whole = builder.least(whole, static_cast<int64_t>(greatest_value(type)));
  return builder.number(whole);
}

}  // namespace

std::optional<NodeId> truncated_literal(GraphBuilder& builder, NodeId literal, Type type) {
  for (const auto truncated : {truncated_constant, truncated_size}) {
    try {
      return truncated(builder, literal, type);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

std::vector<size_t> selected_operands(const Node& node) {
  if (node.is_index_map() || node.op == Op::gather) return {0};
  if (node.op == Op::scatter) return {0, 2};
  if (node.op == Op::elementwise && node.primitive() == Primitive::where) return {1, 2};
  std::vector<size_t> all(node.op == Op::concat ? node.operands.size() : 0);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::set<NodeId> selection_of_literals(const Graph& graph, NodeId value) {
  std::set<NodeId> nodes;
  for (std::vector<NodeId> waiting = {value}; !waiting.empty();) {
    const NodeId id = waiting.back();
    waiting.pop_back();
    if (!nodes.insert(id).second || graph[id].literal) continue;
    const std::vector<size_t> selected = selected_operands(graph[id]);
    if (selected.empty()) return {};
    for (const size_t position : selected) waiting.push_back(graph[id].operands[position]);
  }
  return nodes;
}

}  // namespace assay
