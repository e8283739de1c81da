#include "prover/case_splits.h"

namespace assay::prover {
namespace {

using symbolic::Operator;
using symbolic::Term;
using symbolic::TermNode;
using symbolic::Terms;

constexpr int deepest_split = 12;

/// The value of a term where a comparison is known to hold, or known not to.
class Cofactor {
 public:
  Cofactor(Terms& terms, Term comparison, bool holds)
      : terms_(terms), comparison_(comparison), holds_(holds) {}

  int selections = 0;  ///< That it decided.
  bool has_an_exponential = false;

  Term of(Term term, int depth = deepest_split) {
    TermNode node = terms_[term];
    const auto [lesser, greater, unused] = terms_[comparison_].words;
    if (node.op == Operator::maximum && node.words[0] == std::min(lesser, greater) &&
        node.words[1] == std::max(lesser, greater))
      return ++selections, holds_ ? greater : lesser;
    if (node.op == Operator::select && node.words[0] == comparison_)
      return ++selections, of(node.words[holds_ ? 1 : 2], depth);
    // What came before the comparison cannot depend on it.
    if (depth == 0 || term < std::max(lesser, greater) || arity(node.op) == 0) return term;
    has_an_exponential |= node.op == Operator::exp;
    if (const auto found = known_.find(term); found != known_.end()) return found->second;
    for (size_t at = 0; at < node.operands().size(); ++at)
      node.words[at] = of(node.words[at], depth - 1);
    return known_[term] = terms_.make(node.op, node.words[0], node.words[1], node.words[2]);
  }

 private:
  Terms& terms_;
  Term comparison_;
  bool holds_;
  std::unordered_map<Term, Term> known_;
};

}  // namespace

Term with_selection_outside(Terms& terms, Term term) {
  const TermNode node = terms[term];
  if (node.is_integer || (node.op != Operator::add && node.op != Operator::multiply)) return term;
  for (const Term operand : node.operands()) {
    const Term comparison = terms[operand].words[0];
    if (terms[operand].op != Operator::select || terms[comparison].op != Operator::less) continue;
    Cofactor holding(terms, comparison, true);
    const Term taken = holding.of(term);
    if (holding.selections > 1 && holding.has_an_exponential)
      return terms.select(comparison, taken, Cofactor(terms, comparison, false).of(term));
  }
  return term;
}

}  // namespace assay::prover
