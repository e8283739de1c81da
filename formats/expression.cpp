#include "formats/expression.h"

#include <charconv>

#include "graph/operators.h"
#include "support/text.h"

namespace assay {
namespace {

using Operators = std::map<std::string, std::string>;

/// From the loosest binding to the tightest.
const std::vector<Operators>& infix_levels() {
  static const std::vector<Operators> levels = {
      {{"==", "eq"}, {"!=", "ne"}, {"<", "lt"}, {"<=", "le"}, {">", "gt"}, {">=", "ge"}},
      {{"+", "add"}, {"-", "sub"}},
      {{"*", "mul"}, {"/", "div"}}};
  return levels;
}

std::optional<Size> size_result(const std::string& name, const Size& left, const Size& right) {
  try {
    if (name == "add") return left + right;
    if (name == "sub") return left - right;
    if (name == "mul") return left * right;
    if (name == "div") return floor_div(left, right);
  } catch (const Error&) {
    return std::nullopt;  // No size (1/0, or an overflow), but still a real number.
  }
  return std::nullopt;
}

}  // namespace

template <class Item>
void ExpressionReader::each_item(std::string_view close, Item item) {
  while (!tokens_.accept(close)) {
    item();
    if (!tokens_.at(close) && !tokens_.accept(",")) {
      tokens_.fail_expecting(fmt::format("',' or '{}'", close));
    }
  }
}

template <class Inner>
Argument ExpressionReader::nested(Inner inner) {
  if (++depth_ > deepest_nesting) {
    tokens_.fail_at(tokens_.peek(),
                    fmt::format("nested deeper than the limit of {}", deepest_nesting));
  }
  Argument result = inner();
  --depth_;
  return result;
}

Argument ExpressionReader::value() { return binary(0); }

Size ExpressionReader::size() {
  const Token first = tokens_.peek();
  const Argument read = binary(1);
  if (!read.size) tokens_.fail_at(first, "expected a whole number below 2^63, or dims");
  return *read.size;
}

Shape ExpressionReader::sizes() {
  Shape shape;
  tokens_.expect("[");
  each_item("]", [&] { shape.push_back(size()); });
  return shape;
}

Argument ExpressionReader::apply(const Token& where, const std::string& name,
                                 const std::vector<Argument>& arguments) {
  builder_.place = where.place;
  return Argument::of(at_place(builder_.graph.source, where.place,
                               [&] { return apply_operator(builder_, name, arguments); }));
}

/// Arithmetic on sizes stays a size. `/` is real division as a value and rounds down in a shape,
/// so an expression that has one keeps both readings.
Argument ExpressionReader::arithmetic(const Token& symbol, const std::string& name,
                                      const Argument& left, const Argument& right) {
  const auto size =
      left.size && right.size ? size_result(name, *left.size, *right.size) : std::nullopt;
  const auto is_whole = [&](const Argument& operand) {
    return builder_[operand.node].op != Op::elementwise;
  };
  if (size && is_whole(left) && is_whole(right) &&
      (name != "div" || size_result("mul", *size, *right.size) == left.size)) {
    return Argument::of(builder_, *size);
  }
  Argument result = apply(symbol, name, {left, right});
  result.size = size;
  return result;
}

Argument ExpressionReader::binary(size_t level) {
  if (level == infix_levels().size()) return unary();
  const Operators& operators = infix_levels()[level];
  Argument left = binary(level + 1);
  for (int count = 0;
       tokens_.peek().kind == Token::Kind::symbol && operators.contains(tokens_.peek().text);
       ++count) {
    const Token symbol = tokens_.take();
    if (level == 0 && count > 0)
      tokens_.fail_at(symbol, "comparisons do not chain; use parentheses");
    const Argument right = binary(level + 1);
    left = arithmetic(symbol, operators.at(symbol.text), left, right);
  }
  return left;
}

Argument ExpressionReader::unary() {
  if (!tokens_.at("-") && !tokens_.at("+")) return primary();
  const Token sign = tokens_.take();
  Argument operand = nested([&] { return unary(); });
  if (sign.text == "+") return operand;
  if (const Node& node = builder_[operand.node];
      node.op == Op::constant && node.literal && node.text != "pi") {
    return number(node.text.starts_with('-') ? node.text.substr(1) : '-' + node.text);
  }
  return operand.size ? arithmetic(sign, "sub", number("0"), operand)
                      : apply(sign, "neg", {operand});
}

Argument ExpressionReader::number(const std::string& text) {
  int64_t whole = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), whole);
  if (problem == std::errc() && end == text.data() + text.size() && whole != INT64_MIN) {
    return Argument::of(builder_, whole);
  }
  return Argument::of(builder_.number(text));
}

Argument ExpressionReader::named(const Token& name) {
  if (const auto found = scope_.find(name.text); found != scope_.end()) return found->second.value;
  if (name.text == "inf" || name.text == "nan" || name.text == "pi") return number(name.text);
  std::vector<std::string> names;
  for (const auto& [known, binding] : scope_) names.push_back(known);
  tokens_.fail_at(name,
                  fmt::format("'{}' is not defined{}", name.text, suggestion(name.text, names)));
}

Argument ExpressionReader::primary() {
  if (tokens_.accept("(")) {
    Argument inner = nested([&] { return value(); });
    tokens_.expect(")");
    return inner;
  }
  if (tokens_.peek().kind == Token::Kind::number) return number(tokens_.take().text);
  const Token name = tokens_.expect(Token::Kind::name, "a name or a number");
  return tokens_.accept("(") ? call(name) : named(name);
}

Argument ExpressionReader::argument(bool may_be_word) {
  if (tokens_.accept("[")) {
    Argument list{.kind = Argument::Kind::list};
    each_item("]", [&] { list.items.push_back(nested([&] { return argument(false); })); });
    return list;
  }
  const Token first = tokens_.peek();
  const bool alone = first.kind == Token::Kind::name && (tokens_.at(",", 1) || tokens_.at(")", 1));
  const bool is_keyword = first.text == "true" || first.text == "false" || type_named(first.text);
  const bool is_value = scope_.contains(first.text) || first.text == "inf" || first.text == "nan" ||
                        first.text == "pi";
  if (first.kind == Token::Kind::string || (alone && !is_value && (may_be_word || is_keyword))) {
    return {.kind = Argument::Kind::word, .word = tokens_.take().text};
  }
  Argument read = value();
  if (alone) read.word = first.text;
  return read;
}

Argument ExpressionReader::call(const Token& name) {
  std::vector<Argument> arguments;
  each_item(")", [&] {
    std::string keyword;
    if (tokens_.peek().kind == Token::Kind::name && tokens_.at("=", 1)) {
      keyword = tokens_.take().text;
      tokens_.take();
    } else if (!arguments.empty() && !arguments.back().keyword.empty()) {
      tokens_.fail_expecting("name=value after a named argument");
    }
    arguments.push_back(nested([&] { return argument(!keyword.empty()); }));
    arguments.back().keyword = keyword;
  });
  return apply(name, name.text, arguments);
}

}  // namespace assay
