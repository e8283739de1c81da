// The expressions and `def`s of a graph file, as trees, and their parser.
// One grammar serves values, shapes and attributes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "formats/language/lexer.h"
#include "graph/operators/arguments.h"

namespace assay {

inline constexpr int deepest_nesting = 200;

struct Definition;
using Definitions = std::map<std::string, std::shared_ptr<const Definition>>;

struct Syntax {
  enum class Kind : uint8_t {
    number,
    name,
    word,
    list,
    call,
    negation,
    chain,   ///< Operands that are combined from the left: a - b + c.
    result,  ///< One result of a call: f(x)[1]. The token is its number.
    scan,    ///< Its callee is the step, and its operands the other arguments.
  };

  Kind kind = Kind::number;
  Token token;
  std::vector<Syntax> operands;
  std::vector<Token> symbols;                ///< Between a chain's operands.
  std::string keyword;                       ///< Of a named argument.
  std::shared_ptr<const Definition> callee;  ///< Null for an operator that is written in C++.
};

struct Binding {
  Argument value;
  int line = 0;
};

using Scope = std::map<std::string, Binding>;

struct Definition {
  Token name;
  std::string file;
  std::string text;  ///< Its line.
  std::vector<OperatorParameter> parameters;
  std::map<std::string, Syntax> defaults;
  std::vector<Syntax> body;
  Scope captured;  ///< The dims and values of its file that it uses.
  int height = 1;  ///< The most defs that one call of it is ever inside.
};

/// The names that a line of a file can see.
struct Namespace {
  Scope values;
  Definitions definitions;
  bool sees_library = true;  ///< The library itself has to import what it uses.
};

/// Names are looked up as they are read, so a def can use only what comes before it.
class ExpressionParser {
 public:
  ExpressionParser(Tokens& tokens, const Namespace& names) : tokens_(tokens), names_(names) {}

  Syntax expression() { return chain(0); }
  /// One without a comparison.
  Syntax sum() { return chain(1); }
  /// One or more, between commas.
  std::vector<Syntax> expressions();
  /// What follows the word `def`.
  Definition definition();

 private:
  Syntax chain(size_t level);
  Syntax unary();
  Syntax primary();
  Syntax call(const Token& name);
  Syntax argument(bool may_be_word);
  Syntax list();
  std::shared_ptr<const Definition> callee(const Token& name);
  [[nodiscard]] bool is_parameter(const std::string& name) const;
  template <class Inner>
  Syntax nested(Inner inner);

  Tokens& tokens_;
  const Namespace& names_;
  Definition defining_;  ///< Its name is empty outside a def.
  int depth_ = 0;
};

/// The operator that an infix symbol stands for.
const std::string& infix_operator(const std::string& symbol);

/// Takes the rest of a type that starts with one of `domain_words`, and spells it without blanks.
/// Its numbers may be dims that have one value.
std::string domain_spelling(const Token& word, Tokens& tokens, const Scope& scope);

bool is_named_number(const std::string& name);

[[noreturn]] void fail_on_name(const std::string& name, const Scope& scope);

}  // namespace assay
