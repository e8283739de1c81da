// A function's body: scopes, labels, line information and statements.
// Nothing here knows what an opcode means.
#include <array>

#include "emulator/ptx/syntax.h"

namespace assay::emulator {
namespace {

class BodyParser {
 public:
  BodyParser(const Source& source, const PtxFunction& function) : lexer_(source, *function.body) {
    body_.scopes.emplace_back();
    for (const Variable& variable : function.results) declare(variable);
    for (const Variable& variable : function.parameters) declare(variable);
  }

  Body parse() && {
    int depth = 0;
    do {
      body_.end = lexer_.peek().place;
      if (lexer_.take("{")) {
        if (++depth > nesting_limit) lexer_.reject(body_.end, "braces are nested too deeply");
        body_.scopes.push_back({.parent = scope_});
        scope_ = static_cast<int>(body_.scopes.size()) - 1;
      } else if (lexer_.take("}")) {
        --depth;
        scope_ = scope().parent;
      } else if (lexer_.peek().kind == TokenKind::directive) {
        parse_directive();
      } else if (!lexer_.take(";")) {
        parse_statement();
      }
    } while (depth > 0);
    return std::move(body_);
  }

 private:
  PtxScope& scope() { return body_.scopes[scope_]; }

  void declare(const Variable& variable) {
    auto& names = variable.numbered > 0 ? scope().numbered : scope().variables;
    if (!names.emplace(variable.name, &variable).second) {
      lexer_.reject(variable.place, fmt::format("'{}' is declared twice", variable.name));
    }
  }

  void skip_statement() {
    while (!lexer_.take(";")) {
      if (lexer_.peek().kind == TokenKind::end || lexer_.at("}")) lexer_.expected("';'");
      lexer_.next();
    }
  }

  void parse_directive() {
    if (lexer_.take(".loc")) return parse_location();
    if (lexer_.take(".pragma")) return skip_statement();
    const bool external = lexer_.take(".extern");
    for (Variable& variable : parse_variables(lexer_, false)) {
      variable.external = external;
      declare(body_.variables.emplace_back(std::move(variable)));
    }
  }

  using Position = std::array<uint32_t, 3>;

  Position parse_position() {
    Position position{};
    for (uint32_t& part : position) part = lexer_.natural(INT32_MAX, "a part of a .loc");
    return position;
  }

  int add_location(const Position& position, int inlined_at) {
    body_.locations.push_back({position[0], position[1], inlined_at});
    return static_cast<int>(body_.locations.size()) - 1;
  }

  void parse_location() {
    const Position position = parse_position();
    int caller = -1;
    while (lexer_.take(",")) {
      if (lexer_.take("inlined_at")) {
        // The caller's own callers are those of the last .loc at its position.
        const Position call = parse_position();
        const auto found = latest_.find(call);
        caller = found != latest_.end() ? found->second : add_location(call, -1);
      } else {
        lexer_.expect("function_name");
        lexer_.next();
        if (lexer_.take("+")) lexer_.expression();
      }
    }
    location_ = latest_[position] = add_location(position, caller);
  }

  std::vector<PtxTerm> parse_terms(std::string_view closer, int depth) {
    std::vector<PtxTerm> terms;
    while (!lexer_.take(closer)) {
      if (!terms.empty() && !lexer_.take(",")) lexer_.expected(fmt::format("',' or '{}'", closer));
      terms.push_back(parse_term(depth + 1));
    }
    return terms;
  }

  PtxTerm parse_term(int depth) {
    PtxTerm term{.place = lexer_.peek().place};
    if (depth > 4) lexer_.reject(term.place, "this operand is nested too deeply");
    if (lexer_.take("[")) {
      std::vector<PtxTerm> parts = parse_terms("]", depth);
      if (parts.empty() || parts[0].form > PtxTerm::Form::number) {
        lexer_.reject(term.place, "expected an address");
      }
      term.form = PtxTerm::Form::address;
      term.name = parts[0].name;
      term.number = parts[0].number;
      term.items.assign(parts.begin() + 1, parts.end());
    } else if (lexer_.at("{") || (in_call_ && lexer_.at("("))) {
      term.form = PtxTerm::Form::list;
      term.items = parse_terms(lexer_.next().text == "{" ? "}" : ")", depth);
    } else {
      term.negated = lexer_.take("!");
      if (lexer_.peek().kind == TokenKind::word) {
        term.name = lexer_.next().text;
        if (lexer_.at("+") || lexer_.at("-")) term.number = lexer_.expression();
      } else {
        if (lexer_.at(",") || lexer_.at(";") || lexer_.at("}")) lexer_.expected("an operand");
        term.form = PtxTerm::Form::number;
        term.number = lexer_.expression();
      }
    }
    if (lexer_.take("|")) term.partner = lexer_.expect(TokenKind::word, "a predicate").text;
    return term;
  }

  void parse_label(const PtxToken& label) {
    if (lexer_.take(".callprototype") || lexer_.take(".calltargets")) return skip_statement();
    if (lexer_.take(".branchtargets")) {
      scope().target_lists[label.text] = parse_terms(";", 0);
    } else if (!scope().labels.emplace(label.text, body_.statements.size()).second) {
      lexer_.reject(label.place, fmt::format("the label '{}' is defined twice", label.text));
    }
  }

  void parse_statement() {
    PtxStatement statement{.scope = scope_, .location = location_};
    if (lexer_.take("@")) {
      statement.guard = PtxTerm{.negated = lexer_.take("!"), .place = lexer_.peek().place};
      statement.guard->name = lexer_.expect(TokenKind::word, "a predicate").text;
    }
    const PtxToken word = lexer_.expect(TokenKind::word, "an instruction");
    if (!statement.guard && lexer_.take(":")) return parse_label(word);
    statement.opcode = word.text;
    statement.place = word.place;
    in_call_ = word.text == "call" || word.text.starts_with("call.");
    statement.operands = parse_terms(";", 0);
    body_.statements.push_back(std::move(statement));
  }

  Lexer lexer_;
  Body body_;
  int scope_ = 0;
  int location_ = -1;
  bool in_call_ = false;
  std::map<Position, int> latest_;
};

}  // namespace

Body parse_body(const Source& source, const PtxFunction& function) {
  return BodyParser(source, function).parse();
}

}  // namespace assay::emulator
