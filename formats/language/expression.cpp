#include "formats/language/expression.h"

#include "formats/language/library.h"
#include "graph/operators/operators.h"
#include "support/text.h"

namespace assay {
namespace {

using Kind = Syntax::Kind;
using Operators = std::map<std::string, std::string>;

constexpr int most_defs_deep = 64;

/// From the loosest binding to the tightest.
const std::vector<Operators>& infix_levels() {
  static const std::vector<Operators> levels = {
      {{"==", "eq"}, {"!=", "ne"}, {"<", "lt"}, {"<=", "le"}, {">", "gt"}, {">=", "ge"}},
      {{"+", "add"}, {"-", "sub"}},
      {{"*", "mul"}, {"/", "div"}}};
  return levels;
}

}  // namespace

const std::string& infix_operator(const std::string& symbol) {
  for (const Operators& level : infix_levels()) {
    if (level.contains(symbol)) return level.at(symbol);
  }
  throw Bug("a chain holds only infix symbols");
}

std::string domain_spelling(const Token& word, Tokens& tokens, const Scope& scope) {
  std::string spelling = word.text;
  if (!tokens.at("<")) return spelling;
  while (!spelling.ends_with('>')) {
    const Token token = tokens.peek();
    const auto named = scope.find(token.text);
    const bool is_fixed = token.kind == Token::Kind::name && named != scope.end() &&
                          named->second.value.size && named->second.value.size->constant();
    const bool is_mark =
        token.kind == Token::Kind::symbol && contains(std::string_view("<>[],"), token.text[0]);
    const bool follows_number = std::isdigit(static_cast<unsigned char>(spelling.back())) != 0;
    if (!is_mark && follows_number) tokens.fail_expecting("',' or '>'");
    if (!is_mark && !is_fixed && token.kind != Token::Kind::number)
      tokens.fail_expecting("a whole number, or a dim that has one value");
    spelling += is_fixed ? named->second.value.size->text() : token.text;
    tokens.take();
  }
  return spelling;
}

bool is_named_number(const std::string& name) {
  return name == "inf" || name == "nan" || name == "pi";
}

void fail_on_name(const std::string& name, const Scope& scope) {
  std::vector<std::string> names;
  for (const auto& [known, binding] : scope) names.push_back(known);
  fail("'{}' is not defined{}", printable(name), suggestion(name, names));
}

template <class Inner>
Syntax ExpressionParser::nested(Inner inner) {
  if (++depth_ > deepest_nesting) {
    tokens_.fail_at(tokens_.peek(),
                    fmt::format("nested deeper than the limit of {}", deepest_nesting));
  }
  Syntax result = inner();
  --depth_;
  return result;
}

std::vector<Syntax> ExpressionParser::expressions() {
  std::vector<Syntax> read;
  do read.push_back(expression());
  while (tokens_.accept(","));
  return read;
}

bool ExpressionParser::is_parameter(const std::string& name) const {
  const std::vector<OperatorParameter>& parameters = defining_.parameters;
  return std::ranges::find(parameters, name, &OperatorParameter::name) != parameters.end();
}

Definition ExpressionParser::definition() {
  constexpr size_t most_parameters = 64;
  defining_.name = tokens_.expect(Token::Kind::name, "the def's name");
  defining_.file = tokens_.source().name;
  defining_.text = tokens_.line();
  tokens_.expect("(");
  tokens_.each_item(")", [&] {
    const Token name = tokens_.expect(Token::Kind::name, "a parameter's name");
    if (is_parameter(name.text))
      tokens_.fail_at(name, fmt::format("'{}' is named twice", name.text));
    if (defining_.parameters.size() == most_parameters) {
      tokens_.fail_at(name, fmt::format("more than the limit of {} parameters", most_parameters));
    }
    const bool optional = tokens_.accept("=");
    if (optional) defining_.defaults[name.text] = argument(true);
    defining_.parameters.push_back({name.text, optional});
  });
  tokens_.expect("=");
  defining_.body = expressions();
  return std::move(defining_);
}

Syntax ExpressionParser::chain(size_t level) {
  if (level == infix_levels().size()) return unary();
  Syntax read{Kind::chain, tokens_.peek()};
  read.operands.push_back(chain(level + 1));
  while (tokens_.peek().kind == Token::Kind::symbol &&
         infix_levels()[level].contains(tokens_.peek().text)) {
    if (level == 0 && !read.symbols.empty())
      tokens_.fail_at(tokens_.peek(), "comparisons do not chain; use parentheses");
    read.symbols.push_back(tokens_.take());
    read.operands.push_back(chain(level + 1));
  }
  return std::move(read.symbols.empty() ? read.operands[0] : read);
}

Syntax ExpressionParser::unary() {
  if (!tokens_.at("-") && !tokens_.at("+")) return primary();
  Syntax negation{Kind::negation, tokens_.take()};
  negation.operands.push_back(nested([&] { return unary(); }));
  return std::move(negation.token.text == "+" ? negation.operands[0] : negation);
}

Syntax ExpressionParser::primary() {
  if (tokens_.accept("(")) {
    Syntax inner = nested([&] { return expression(); });
    tokens_.expect(")");
    return inner;
  }
  if (tokens_.peek().kind == Token::Kind::number) return {Kind::number, tokens_.take()};
  if (tokens_.at("[")) return list();
  const Token name = tokens_.expect(Token::Kind::name, "a name or a number");
  if (tokens_.accept("(")) {
    Syntax called = call(name);
    if (!tokens_.accept("[")) return called;
    Syntax result{Kind::result, tokens_.expect(Token::Kind::number, "a result's number")};
    result.operands.push_back(std::move(called));
    tokens_.expect("]");
    return result;
  }
  if (is_parameter(name.text)) return {Kind::name, name};
  if (const auto found = names_.values.find(name.text); found != names_.values.end()) {
    defining_.captured.insert(*found);
    return {Kind::name, name};
  }
  if (!is_named_number(name.text))
    at_place(tokens_.source(), name.place, [&] { fail_on_name(name.text, names_.values); });
  return {Kind::number, name};
}

Syntax ExpressionParser::list() {
  Syntax read{Kind::list, tokens_.take()};
  tokens_.each_item("]", [&] { read.operands.push_back(nested([&] { return argument(false); })); });
  return read;
}

Syntax ExpressionParser::argument(bool may_be_word) {
  const Token first = tokens_.peek();
  const bool alone = first.kind == Token::Kind::name && (tokens_.at(",", 1) || tokens_.at(")", 1));
  const bool is_keyword = first.text == "true" || first.text == "false" || first.text == "none" ||
                          type_named(first.text);
  const bool is_value =
      is_parameter(first.text) || names_.values.contains(first.text) || is_named_number(first.text);
  if (first.kind == Token::Kind::name && !is_value && contains(domain_words(), first.text) &&
      (alone || tokens_.at("<", 1))) {
    Token type = tokens_.take();
    type.text = domain_spelling(type, tokens_, names_.values);
    return {Kind::word, type};
  }
  if (first.kind == Token::Kind::string || (alone && !is_value && (may_be_word || is_keyword))) {
    return {Kind::word, tokens_.take()};
  }
  return expression();
}

std::shared_ptr<const Definition> ExpressionParser::callee(const Token& name) {
  if (names_.definitions.contains(name.text)) return names_.definitions.at(name.text);
  if (operator_named(name.text) != nullptr || name.text == "choose") return nullptr;
  const Definitions& shipped = names_.sees_library ? library_definitions() : names_.definitions;
  if (shipped.contains(name.text)) return shipped.at(name.text);
  if (name.text == defining_.name.text) {
    tokens_.fail_at(name, fmt::format("'{}' cannot call itself", name.text));
  }
  std::vector<std::string> known;
  for (const Operator& each : all_operators()) known.push_back(each.name);
  for (const Definitions* definitions : {&names_.definitions, &shipped}) {
    for (const auto& [each, definition] : *definitions) known.push_back(each);
  }
  tokens_.fail_at(
      name, fmt::format("there is no operator '{}'{}", name.text, suggestion(name.text, known)));
}

Syntax ExpressionParser::call(const Token& name) {
  Syntax read{.kind = Kind::call, .token = name, .callee = callee(name)};
  if (name.text == "scan" && !read.callee) {
    const Token step = tokens_.expect(Token::Kind::name, "the name of a def, for the step");
    read = {.kind = Kind::scan, .token = name, .callee = callee(step)};
    if (!read.callee)
      tokens_.fail_at(step, fmt::format("the step must be a def, and '{}' is built in", step.text));
    tokens_.expect(",");
  }
  if (read.callee) defining_.height = std::max(defining_.height, read.callee->height + 1);
  if (defining_.height > most_defs_deep && !defining_.name.text.empty()) {
    tokens_.fail_at(name,
                    fmt::format("defs call defs deeper than the limit of {}", most_defs_deep));
  }
  tokens_.each_item(")", [&] {
    std::string keyword;
    if (tokens_.peek().kind == Token::Kind::name && tokens_.at("=", 1)) {
      keyword = tokens_.take().text;
      tokens_.take();
    } else if (!read.operands.empty() && !read.operands.back().keyword.empty()) {
      tokens_.fail_expecting("name=value after a named argument");
    }
    read.operands.push_back(nested([&] { return argument(!keyword.empty()); }));
    read.operands.back().keyword = keyword;
  });
  return read;
}

}  // namespace assay
