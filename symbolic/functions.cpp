#include "symbolic/functions.h"

#include <algorithm>

#include "symbolic/case_splits.h"

namespace assay::symbolic {
namespace {

constexpr int greatest_expanded_power = 16;

Term power(TermTable& terms, Term base, Term exponent) {
  const TermNode node = terms[exponent];
  if (node.op != Operator::integer ||
      std::max(node.integer(), -node.integer()) > greatest_expanded_power)
    return no_term;
  const auto count = static_cast<int>(node.integer());
  if (count < 0) return terms.divide(TermTable::one, power(terms, base, terms.integer(-count)));
  if (count == 0) return TermTable::one;
  const Term half = power(terms, base, terms.integer(count / 2));
  return terms.multiply(terms.multiply(half, half), count % 2 == 0 ? TermTable::one : base);
}

Term of_truth_values(TermTable& terms, std::string_view name, Term a, Term b) {
  if (!terms.range(a).is_within({0, 1}) || !terms.range(b).is_within({0, 1})) return no_term;
  return name == "and"   ? terms.both(a, b)
         : name == "or"  ? terms.either(a, b)
         : name == "xor" ? terms.select(a, terms.negation(b), b)
                         : no_term;
}

Term by_exponentials(TermTable& terms, std::string_view name, Term a) {
  const Term two = terms.integer(2);
  const auto exp = [&](Term term) { return terms.make(Operator::exp, term); };
  const auto log = [&](Term term) { return terms.make(Operator::log, term); };
  if (name == "exp") return exp(a);
  if (name == "exp2") return exp(terms.multiply(a, log(two)));
  if (name == "expm1") return terms.subtract(exp(a), TermTable::one);
  if (name == "log") return log(a);
  if (name == "log1p") return log(with_selection_outside(terms, terms.add(a, TermTable::one)));
  if (name == "log2" || name == "log10") {
    const Term base = log(terms.integer(name == "log2" ? 2 : 10));
    return terms.divide(log(a), base);
  }
  if (name == "tanh") {
    const Term below = terms.add(exp(terms.multiply(two, a)), TermTable::one);
    return terms.subtract(TermTable::one, terms.divide(two, below));
  }
  if (name != "sinh" && name != "cosh") return no_term;
  const Term falling = exp(terms.negate(a));
  const Term second = name == "cosh" ? falling : terms.negate(falling);
  return terms.divide(terms.add(exp(a), second), two);
}

}  // namespace

Term applied(TermTable& terms, std::string_view name, Term a, Term b) {
  if (name == "sqrt") return terms.make(Operator::root, a);
  if (name == "abs") return terms.make(Operator::absolute, a);
  if (name == "floor") return terms.make(Operator::floor, a);
  if (name == "ceil") return terms.negate(applied(terms, "floor", terms.negate(a)));
  if (name == "trunc") {
    if (terms[a].is_integer) return a;
    const Term up = applied(terms, "ceil", a);
    const Term down = applied(terms, "floor", a);
    return terms.select(terms.less(a, TermTable::zero), up, down);
  }
  if (name == "round" && terms[a].is_integer) return a;
  if (name == "atan") return applied(terms, "atan2", a, TermTable::one);
  if (name == "erfc") return terms.subtract(TermTable::one, applied(terms, "erf", a));
  if (const Term known = name == "pow" ? power(terms, a, b) : of_truth_values(terms, name, a, b))
    return known;
  const auto* function = std::ranges::find(function_names, name);
  return function == function_names.end()
             ? by_exponentials(terms, name, a)
             : terms.make(Operator::function, a, b, function - function_names.begin());
}

Term truncated_quotient(TermTable& terms, Term a, Term b) {
  if (terms.range(b).least <= 0) return no_term;
  const Term down = terms.make(Operator::quotient, a, b);
  const Term up = terms.negate(terms.make(Operator::quotient, terms.negate(a), b));
  return terms.select(terms.less(a, TermTable::zero), up, down);
}

Term has_a_sign(TermTable& terms, Term a) {
  const Term of_zero = terms.less(applied(terms, "sign_of_zero", a), TermTable::zero);
  const Term is_below = terms.less(a, TermTable::zero);
  return terms.select(terms.equal(a, TermTable::zero), of_zero, is_below);
}

Term clamped(TermTable& terms, Term a, const WholeRange& range) {
  if (terms.range(a).is_within(range)) return a;
  const Term raised = terms.maximum(a, terms.integer(range.least));
  return terms.minimum(raised, terms.integer(range.greatest));
}

}  // namespace assay::symbolic
