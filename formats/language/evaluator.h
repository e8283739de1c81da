// Turns expressions into nodes of the graph, expanding `def`s as it goes.
// An error inside a def shows the call in the graph file, and then the lines of the defs.
#pragma once

#include "formats/language/expression.h"

namespace assay {

class Evaluator {
 public:
  explicit Evaluator(GraphBuilder& builder) : builder_(builder) {}

  /// A tensor or a number.
  Argument value(const Syntax& expression, const Scope& scope);
  /// All the results of a lone call; of several expressions, the first of each. A list stays one,
  /// until it is used as a tensor.
  std::vector<Argument> results(const std::vector<Syntax>& expressions, const Scope& scope);

 private:
  using Values = std::vector<Argument>;

  /// A def that is being expanded, and where it was called.
  struct Frame {
    const Definition* definition;
    Place call;
  };

  Values evaluate(const Syntax& expression, const Scope& scope);
  Values by_kind(const Syntax& expression, const Scope& scope);
  Values each(const std::vector<Syntax>& expressions, const Scope& scope);
  Values chosen(const Syntax& call, const Scope& scope);
  Values expanded(const Syntax& call, const Values& arguments);
  Values scanned(const Syntax& call, const Values& arguments);
  Values applied(const Token& where, const std::string& name, const Values& arguments);
  Argument negated(const Token& sign, const Argument& operand);
  Argument arithmetic(const Token& symbol, const Argument& left, const Argument& right);
  void check_is_value(const Token& where, const Argument& argument) const;

  /// Gives a place to any Error from `action`.
  template <class Action>
  auto blaming(const Token& token, Action action) const;
  [[noreturn]] void fail_at(const Token& token, const std::string& cause) const;

  GraphBuilder& builder_;
  std::vector<Frame> frames_;
  int depth_ = 0;
  int64_t expansion_ = 0;
};

}  // namespace assay
