#include "symbolic/case_splits.h"

namespace assay::symbolic {
namespace {

constexpr int deepest_split = 12;

/// The value of a term where a comparison is known to hold, or known not to.
class Cofactor {
 public:
  Cofactor(TermTable& terms, Term comparison, bool holds)
      : terms_(terms),
        comparison_(comparison),
        lesser_(terms[comparison].words[0]),
        greater_(terms[comparison].words[1]),
        holds_(holds) {}

  int choices = 0;  ///< That it decided. A magnitude counts as two.
  bool has_an_exponential = false;

  Term of(Term term, int depth = deepest_split) {
    TermNode node = terms_[term];
    if (const Term chosen = choice_in(node)) {
      choices += node.op == Operator::absolute ? 2 : 1;
      return node.op == Operator::select ? of(chosen, depth) : chosen;
    }
    // What came before the comparison's operands cannot depend on it.
    if (depth == 0 || term <= std::max(lesser_, greater_) || arity(node.op) == 0) return term;
    has_an_exponential |= node.op == Operator::exp;
    if (const auto found = known_.find(term); found != known_.end()) return found->second;
    for (size_t at = 0; at < node.operands().size(); ++at)
      node.words[at] = of(node.words[at], depth - 1);
    return known_[term] = terms_.make(node.op, node.words[0], node.words[1], node.words[2]);
  }

 private:
  Term choice_in(const TermNode& node) {
    const auto [a, b, c] = node.words;
    if (node.op == Operator::select && a == comparison_) return holds_ ? b : c;
    if (node.op == Operator::absolute && lesser_ == TermTable::zero && a == greater_)
      return holds_ ? a : terms_.negate(a);
    if (node.op != Operator::maximum) return no_term;
    const auto is_of = [&node](Term one, Term other) {
      return node.words[0] == std::min(one, other) && node.words[1] == std::max(one, other);
    };
    if (is_of(lesser_, greater_)) return holds_ ? greater_ : lesser_;
    const Term higher = terms_.negate(lesser_);
    const Term lower = terms_.negate(greater_);
    return !is_of(higher, lower) ? no_term : holds_ ? higher : lower;
  }

  TermTable& terms_;
  Term comparison_;
  Term lesser_;
  Term greater_;
  bool holds_;
  std::unordered_map<Term, Term> known_;
};

/// The comparison by which the term itself chooses, or else one that is up to `depth` below it.
Term comparison_in(TermTable& terms, Term term, int depth) {
  const TermNode node = terms[term];
  if (node.op == Operator::select)
    return terms[node.words[0]].op == Operator::less ? node.words[0] : no_term;
  if (depth == 0 || node.is_constant) return no_term;
  if (node.op == Operator::absolute) return terms.less(TermTable::zero, node.words[0]);
  if (node.op == Operator::maximum && terms[node.words[0]].op != Operator::negate)
    return terms.less(node.words[0], node.words[1]);
  for (const Term operand : node.operands()) {
    if (const Term found = comparison_in(terms, operand, depth - 1)) return found;
  }
  return no_term;
}

}  // namespace

Term with_selection_outside(TermTable& terms, Term term) {
  const TermNode node = terms[term];
  if (node.is_integer || (node.op != Operator::add && node.op != Operator::multiply)) return term;
  // Where both choices of an operand are 1, it shows no comparison.
  const int depth = node.op == Operator::add && node.words[0] == TermTable::one ? deepest_split : 0;
  for (const Term operand : node.operands()) {
    const Term comparison = comparison_in(terms, operand, depth);
    if (terms[comparison].op != Operator::less) continue;
    Cofactor holding(terms, comparison, true);
    const Term taken = holding.of(term);
    if (holding.choices > 1 && holding.has_an_exponential)
      return terms.select(comparison, taken, Cofactor(terms, comparison, false).of(term));
  }
  return term;
}

}  // namespace assay::symbolic
