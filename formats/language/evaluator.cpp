#include "formats/language/evaluator.h"

#include "domains/tensor/tensor.h"
#include "graph/operators/operators.h"
#include "support/text.h"

namespace assay {
namespace {

using Kind = Syntax::Kind;

constexpr int deepest_expansion = 1000;
constexpr int64_t most_expanded_terms = 1'000'000;

/// An Error with more lines after its caret.
class ErrorInDef : public Error {
 public:
  ErrorInDef(const Error& call, const std::string& defs)
      : Error(call), whole_(call.what() + defs) {}
  [[nodiscard]] const char* what() const noexcept override { return whole_.what(); }

 private:
  std::runtime_error whole_;
};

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

/// `minimum(M, N)`, `maximum(M, N)` and `floor(M / N)` may stand where a dim may.
std::optional<Size> size_from(const GraphBuilder& builder, const std::string& name,
                              const std::vector<Argument>& arguments) {
  const auto is_whole = [&](NodeId id) { return builder[id].op != Op::elementwise; };
  const auto is_size = [](const Argument& each) { return each.size && each.keyword.empty(); };
  if (!std::ranges::all_of(arguments, is_size)) return std::nullopt;
  if (name == "floor" && arguments.size() == 1) {
    const Node& node = builder[arguments[0].node];
    return std::ranges::all_of(node.operands, is_whole) ? arguments[0].size : std::nullopt;
  }
  if ((name != "minimum" && name != "maximum") || arguments.size() != 2 ||
      !is_whole(arguments[0].node) || !is_whole(arguments[1].node))
    return std::nullopt;
  const Size left = arguments[0].size.value_or(0);
  const Size right = arguments[1].size.value_or(0);
  return name == "minimum" ? builder.least(left, right) : builder.greatest(left, right);
}

int64_t terms_in(const Argument& argument) {
  int64_t count = 1;
  for (const Argument& item : argument.items) count += terms_in(item);
  return count;
}

size_t depth_of(const Argument& argument) {
  size_t depth = 0;
  for (const Argument& item : argument.items) depth = std::max(depth, 1 + depth_of(item));
  return depth;
}

Argument list_of(std::vector<Argument> items) {
  return {.kind = Argument::Kind::list, .items = std::move(items)};
}

std::string line_in(const Definition& definition, Place place) {
  const Source source{definition.file,
                      std::string(static_cast<size_t>(place.line - 1), '\n') + definition.text};
  return Error(source, place, fmt::format("in the def of '{}'", definition.name.text)).what();
}

}  // namespace

void Evaluator::fail_at(const Token& token, const std::string& cause) const {
  const Source& source = builder_.graph.source;
  if (frames_.empty()) throw Error(source, token.place, cause);
  constexpr size_t most_shown = 2;  // At each end of the chain of calls.
  std::string defs;
  for (size_t i = 0; i < frames_.size(); ++i) {
    if (i >= most_shown && i + most_shown < frames_.size()) continue;
    const Place place = i + 1 < frames_.size() ? frames_[i + 1].call : token.place;
    defs += '\n' + line_in(*frames_[i].definition, place);
  }
  const Frame& outermost = frames_.front();
  throw ErrorInDef(Error(source, outermost.call, outermost.definition->name.text + ": " + cause),
                   defs);
}

template <class Action>
auto Evaluator::blaming(const Token& token, Action action) const {
  builder_.place = frames_.empty() ? token.place : frames_.front().call;
  try {
    return action();
  } catch (const Error& error) {
    if (error.place().line != 0) throw;
    fail_at(token, error.what());
  }
}

void Evaluator::check_is_value(const Token& where, const Argument& argument) const {
  if (argument.kind == Argument::Kind::open)
    fail_at(where, fmt::format("'{}' is an open or a cover, not a tensor", argument.word));
  if (argument.kind == Argument::Kind::word)
    fail_at(where, fmt::format("'{}' is not defined", printable(argument.word)));
}

Argument Evaluator::value(const Syntax& expression, const Scope& scope) {
  Argument first = evaluate(expression, scope).front();
  check_is_value(expression.token, first);
  if (first.kind != Argument::Kind::list) return first;
  return Argument::of(blaming(expression.token, [&] { return tensor_of_list(builder_, first); }));
}

std::vector<Argument> Evaluator::results(const std::vector<Syntax>& expressions,
                                         const Scope& scope) {
  Values all = expressions.size() == 1 ? evaluate(expressions[0], scope) : each(expressions, scope);
  for (size_t i = 0; i < all.size(); ++i)
    check_is_value(expressions[std::min(i, expressions.size() - 1)].token, all[i]);
  return all;
}

Evaluator::Values Evaluator::each(const std::vector<Syntax>& expressions, const Scope& scope) {
  Values firsts;
  for (const Syntax& expression : expressions) {
    firsts.push_back(evaluate(expression, scope).front());
    firsts.back().keyword = expression.keyword;
  }
  return firsts;
}

Evaluator::Values Evaluator::evaluate(const Syntax& expression, const Scope& scope) {
  if (++depth_ > deepest_expansion) {
    fail_at(expression.token,
            fmt::format("nested deeper than the limit of {}, once defs are expanded",
                        deepest_expansion));
  }
  Values values = by_kind(expression, scope);
  if (!frames_.empty()) expansion_ += terms_in(values.front());
  if (expansion_ > most_expanded_terms) {
    fail_at(expression.token,
            fmt::format("the defs expand to more than the limit of {} terms", most_expanded_terms));
  }
  --depth_;
  return values;
}

Evaluator::Values Evaluator::by_kind(const Syntax& expression, const Scope& scope) {
  const Token& token = expression.token;
  const std::vector<Syntax>& operands = expression.operands;
  switch (expression.kind) {
    case Kind::number:
      return {blaming(token, [&] { return Argument::number(builder_, token.text); })};
    case Kind::word: return {{.kind = Argument::Kind::word, .word = token.text}};
    case Kind::name: {
      if (!scope.contains(token.text)) blaming(token, [&] { fail_on_name(token.text, scope); });
      Argument named = scope.at(token.text).value;
      // So that `approximate=tanh` works where a tensor is called tanh.
      if (named.word.empty()) named.word = token.text;
      return {named};
    }
    case Kind::list: {
      Argument list{.kind = Argument::Kind::list, .items = each(operands, scope)};
      if (depth_of(list) > most_axes || terms_in(list) > most_expanded_terms) {
        fail_at(token, fmt::format("a list may be {} deep, and hold {} entries", most_axes,
                                   most_expanded_terms));
      }
      return {list};
    }
    case Kind::negation: return {negated(token, value(operands[0], scope))};
    case Kind::chain: {
      Argument left = value(operands[0], scope);
      for (size_t i = 1; i < operands.size(); ++i)
        left = arithmetic(expression.symbols[i - 1], left, value(operands[i], scope));
      return {left};
    }
    case Kind::result: {
      const Values all = evaluate(operands[0], scope);
      for (size_t i = 0; i < all.size(); ++i) {
        if (token.text == std::to_string(i)) return {all[i]};
      }
      fail_at(token, fmt::format("'{}' has {}, numbered from 0", operands[0].token.text,
                                 counted(all.size(), "result")));
    }
    case Kind::scan: return scanned(expression, each(operands, scope));
    case Kind::call: break;
  }
  if (expression.callee) return expanded(expression, each(operands, scope));
  if (token.text == "choose") return chosen(expression, scope);
  return applied(token, token.text, each(operands, scope));
}

/// Only the case that is chosen is evaluated, so the others need not have a meaning.
Evaluator::Values Evaluator::chosen(const Syntax& call, const Scope& scope) {
  const std::vector<Syntax>& operands = call.operands;
  if (operands.size() < 2 || !operands[0].keyword.empty() || operands[1].keyword.empty())
    fail_at(call.token, "choose takes a word, and then word=value for each case");
  const std::string word = evaluate(operands[0], scope).front().word;
  std::vector<std::string> cases;
  for (size_t i = 1; i < operands.size(); ++i) {
    if (operands[i].keyword == word) return evaluate(operands[i], scope);
    cases.push_back(operands[i].keyword);
  }
  fail_at(operands[0].token,
          fmt::format("'{}' must be one of: {}", printable(operands[0].token.text), join(cases)));
}

Evaluator::Values Evaluator::expanded(const Syntax& call, const Values& arguments) {
  const Definition& definition = *call.callee;
  std::map<std::string, Argument> given;
  try {
    given = matched(definition.parameters, arguments);
  } catch (const Error& error) {
    fail_at(call.token, fmt::format("{}: {}", definition.name.text, error.what()));
  }
  frames_.push_back({&definition, call.token.place});
  Scope scope = definition.captured;
  expansion_ += std::ssize(scope);
  for (const OperatorParameter& parameter : definition.parameters) {
    const std::string& name = parameter.name;
    const Argument bound = given.contains(name)
                               ? given.at(name)
                               : evaluate(definition.defaults.at(name), scope).front();
    scope[name] = {bound};
  }
  Values values = results(definition.body, scope);
  frames_.pop_back();
  return values;
}

/// Named arguments that `scan` lacks go on to the step.
Evaluator::Values Evaluator::scanned(const Syntax& call, const Values& arguments) {
  const Token& where = call.token;
  Values own;
  Values direction;
  Values passed_on;
  for (const Argument& argument : arguments) {
    const bool is_own = contains(std::array{"", "init", "xs", "axis", "reverse"}, argument.keyword);
    (is_own ? own : passed_on).push_back(argument);
  }
  auto given = blaming(where, [&] {
    return matched({{"init"}, {"xs"}, {"axis", true}, {"reverse", true}}, own);
  });
  for (const std::string name : {"axis", "reverse"}) {
    if (given.contains(name)) direction.emplace_back(given.at(name)).keyword = name;
  }
  const auto directed = [&](Values first) {
    first.insert(first.end(), direction.begin(), direction.end());
    return first;
  };
  const auto entries = [&](const std::string& name) {
    given.at(name).keyword.clear();
    return given.at(name).kind == Argument::Kind::list ? given.at(name).items
                                                       : Values{given.at(name)};
  };
  Values states = entries("init");
  Values slices = entries("xs");
  for (Argument& state : states) state = applied(where, "scan_state", {state}).front();
  for (Argument& slice : slices) slice = applied(where, "scan_slice", directed({slice})).front();
  passed_on.insert(passed_on.begin(), slices.begin(), slices.end());
  passed_on.insert(passed_on.begin(), states.begin(), states.end());
  const Values made = expanded(call, passed_on);
  const auto outputs = made.begin() + std::min(std::ssize(states), std::ssize(made));
  Values ends = {list_of(states), list_of(slices), list_of({made.begin(), outputs})};
  if (outputs != made.end()) ends.push_back(list_of({outputs, made.end()}));
  return applied(where, "scan_results", directed(ends));
}

Evaluator::Values Evaluator::applied(const Token& where, const std::string& name,
                                     const Values& arguments) {
  if (const auto size = blaming(where, [&] { return size_from(builder_, name, arguments); }))
    return {Argument::of(builder_, *size)};
  Values values;
  for (const NodeId id :
       blaming(where, [&] { return apply_operator(builder_, name, arguments); })) {
    const Node node = builder_[id];
    if (node.literal && node.op == Op::constant) {
      values.push_back(Argument::number(builder_, node.constant()));
    } else {
      values.push_back(node.literal && node.op == Op::size ? Argument::of(builder_, node.size())
                                                           : Argument::of(id));
    }
  }
  return values;
}

Argument Evaluator::negated(const Token& sign, const Argument& operand) {
  const Node& node = builder_[operand.node];
  if (node.op == Op::constant && node.literal && node.constant() != "pi") {
    return Argument::number(builder_, node.constant().starts_with('-') ? node.constant().substr(1)
                                                                       : '-' + node.constant());
  }
  return operand.size ? arithmetic(sign, Argument::of(builder_, 0), operand)
                      : applied(sign, "neg", {Argument::of(operand.node)}).front();
}

/// Arithmetic on sizes stays a size. `/` is real division as a value and rounds down in a shape,
/// so an expression that has one keeps both readings.
Argument Evaluator::arithmetic(const Token& symbol, const Argument& left, const Argument& right) {
  const std::string& name = infix_operator(symbol.text);
  const auto size =
      left.size && right.size ? size_result(name, *left.size, *right.size) : std::nullopt;
  const auto is_whole = [&](const Argument& operand) {
    return builder_[operand.node].op != Op::elementwise;
  };
  if (size && is_whole(left) && is_whole(right) &&
      (name != "div" || size_result("mul", *size, *right.size) == left.size)) {
    return Argument::of(builder_, *size);
  }
  Argument result =
      applied(symbol, name, {Argument::of(left.node), Argument::of(right.node)}).front();
  result.size = size;
  return result;
}

}  // namespace assay
