// Reads the expressions of a graph file, adding their nodes to the graph as it goes.
// One grammar serves values, shapes and attributes.
#pragma once

#include <map>
#include <string>

#include "formats/lexer.h"
#include "graph/arguments.h"

namespace assay {

struct Binding {
  Argument value;
  int line = 0;
};

using Scope = std::map<std::string, Binding>;

class ExpressionReader {
 public:
  static constexpr int deepest_nesting = 200;

  ExpressionReader(Tokens& tokens, GraphBuilder& builder, const Scope& scope)
      : tokens_(tokens), builder_(builder), scope_(scope) {}

  /// A tensor or a number.
  Argument value();
  /// A whole number in terms of dims.
  Size size();
  /// Sizes in square brackets.
  Shape sizes();
  Argument named(const Token& name);

 private:
  Argument binary(size_t level);
  Argument unary();
  Argument primary();
  Argument call(const Token& name);
  Argument argument(bool may_be_word);
  Argument number(const std::string& text);
  Argument arithmetic(const Token& symbol, const std::string& name, const Argument& left,
                      const Argument& right);
  Argument apply(const Token& where, const std::string& name,
                 const std::vector<Argument>& arguments);
  /// Reads items separated by commas, up to and including `close`.
  template <class Item>
  void each_item(std::string_view close, Item item);
  template <class Inner>
  Argument nested(Inner inner);

  Tokens& tokens_;
  GraphBuilder& builder_;
  const Scope& scope_;
  int depth_ = 0;
};

}  // namespace assay
