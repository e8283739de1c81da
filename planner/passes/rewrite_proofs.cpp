// A rewrite as a question to the solver: in bit vectors, in IEEE floats, or over the reals.
#include <set>

#include "kernel/verifier/solver.h"
#include "planner/passes/rewrites.h"
#include "support/text.h"

namespace assay {
namespace {

using kernel::ElementTerm;
using kernel::Theory;

Theory::Function function_of(const Template& expression) {
  using Function = Theory::Function;
  switch (expression.node.primitive()) {
    case Primitive::add:
      return expression.operands.size() == 3 ? Function::multiply_add : Function::add;
    case Primitive::sub: return Function::subtract;
    case Primitive::mul: return Function::multiply;
    case Primitive::div: return Function::divide;
    case Primitive::neg: return Function::negate;
    case Primitive::abs: return Function::absolute;
    default: throw Bug("a rewrite's primitives have a meaning for the solver");
  }
}

struct RewriteSide {
  const Theory& theory;
  std::set<std::string> variables;
  kernel::Formula has_result = kernel::truth(true);

  ElementTerm term(const Template& expression) {
    const Node& node = expression.node;
    if (node.op == Op::constant) return theory.number(nearest_value<double>(node.constant()));
    if (node.op == Op::input)
      return theory.variable(*variables.emplace(1, static_cast<char>('a' + node.input())).first);
    std::vector<ElementTerm> operands;
    operands.reserve(expression.operands.size());
    for (const Template& operand : expression.operands) operands.push_back(term(operand));
    if (node.primitive() == Primitive::div)
      has_result = kernel::all_of({has_result, theory.divides(operands[1])});
    return theory.apply(function_of(expression), operands);
  }
};

}  // namespace

Obligation prove(const Rewrite& rewrite, Type type, const Cache& cache) {
  const bool over_reals = is_float(type) && rewrite.floats == Rewrite::Floats::same_reals;
  const Theory theory{type, over_reals};
  RewriteSide from{theory};
  RewriteSide to{theory};
  const ElementTerm before = from.term(rewrite.from);
  const ElementTerm after = to.term(rewrite.to);
  from.variables.merge(to.variables);
  kernel::Questions questions{.logic = theory.logic(),
                              .reported = {from.variables.begin(), from.variables.end()}};
  for (const std::string& name : from.variables)
    questions.constants.push_back(theory.constant(name));
  // Both sides have a result at the same values, and there they have the same one. The second
  // question has a solution, or the first would prove nothing.
  questions.formulas = {
      kernel::any_of({negation(equal(from.has_result, to.has_result)),
                      kernel::all_of({from.has_result, negation(equal(before, after))})}),
      from.has_result};
  const std::vector<kernel::Answer> answers = solve(questions, cache);
  const std::string what =
      fmt::format("{} over {}", rewrite.name, over_reals ? "the reals" : name_of(type));
  if (answers[0].status == Status::refuted) {
    std::vector<std::string> values = answers[0].values;
    for (size_t i = 0; i < values.size(); ++i) values[i].insert(0, questions.reported[i] + " = ");
    return {Claim::rewrites_hold, Status::refuted, what + " fails at " + join(values)};
  }
  if (answers[0].status != Status::proved)
    return {Claim::rewrites_hold, answers[0].status, what + ": " + answers[0].excuse()};
  if (answers[1].status != Status::refuted)
    return {Claim::rewrites_hold, Status::unknown, what + " may never have a result"};
  return {Claim::rewrites_hold, Status::proved};
}

}  // namespace assay
