#include "prover/kernel_terms.h"

#include "prover/graph_terms.h"
#include "prover/library_functions.h"
#include "symbolic/case_splits.h"
#include "symbolic/functions.h"

namespace assay::prover {
namespace {

using symbolic::Operator;
using symbolic::Term;
using symbolic::TermNode;

constexpr size_t most_matched_constants = 256;

bool is_well_formed(const ProofProblem& problem, Term term) {
  const TermNode& node = problem.nodes[term];
  const auto [a, b, c] = node.words;
  const auto is_an_encoding = [](uint32_t word) {
    return word <= static_cast<uint32_t>(symbolic::Encoding::e5m2);
  };
  if (std::ranges::any_of(node.operands(), [&](Term each) { return each == 0 || each >= term; }))
    return false;
  switch (node.op) {
    case Operator::none:
    case Operator::literal: return false;
    case Operator::unknown: return a < problem.texts.size();
    case Operator::input: return a < problem.inputs.size();
    case Operator::number: return is_an_encoding(c);
    case Operator::wrap: return b >= 1 && b <= 64;
    case Operator::encoded:
    case Operator::decoded: return is_an_encoding(b);
    case Operator::function: return c < symbolic::function_names.size();
    default: return node.op <= Operator::select;
  }
}

Term call_term(symbolic::TermTable& terms, const InlinedFunction& call, Term argument) {
  const bool is_negated = call.name.starts_with('-');
  const Term result =
      applied(terms, call.name.substr(is_negated ? 1 : 0), argument, terms.integer(call.exponent));
  return is_negated ? terms.negate(result) : result;
}

std::vector<Term> roots_of(const ProofProblem& problem) {
  std::vector<Term> roots;
  for (const ProofOutput& output : problem.outputs)
    roots.insert(roots.end(), output.terms.begin(), output.terms.end());
  bool is_whole = std::ranges::all_of(
      roots, [&](Term root) { return root != symbolic::no_term && root < problem.nodes.size(); });
  for (Term term = 1; term < problem.nodes.size(); ++term)
    is_whole = is_whole && is_well_formed(problem, term);
  if (!is_whole) throw NoTerm{"the kernel's process sent damaged terms"};
  return roots;
}

}  // namespace

std::vector<std::vector<Term>> kernel_terms(symbolic::TermTable& terms, const ProofProblem& problem,
                                            ConstantMatcher& matcher,
                                            std::set<std::string>& matched) {
  const std::vector<TermNode>& nodes = problem.nodes;
  const std::vector<Term> roots = roots_of(problem);
  const auto calls = library_calls(nodes, terms_behind(nodes, roots));

  std::vector<bool> needed(nodes.size());
  std::vector<bool> is_a_threshold(nodes.size());
  for (const Term root : roots) needed[root] = true;
  for (Term term = nodes.size(); term-- > 1;) {
    if (!needed[term]) continue;
    const TermNode& node = nodes[term];
    const auto call = calls.find(term);
    for (const Term operand :
         call != calls.end() ? std::span(&call->second.argument, 1) : node.operands()) {
      needed[operand] = true;
      if (node.op == Operator::less || node.op == Operator::equal ||
          (node.op == Operator::negate && is_a_threshold[term]))
        is_a_threshold[operand] = true;
    }
  }

  std::vector<Term> own(nodes.size());
  size_t constants = 0;
  for (Term term = 1; term < nodes.size(); ++term) {
    if (!needed[term]) continue;
    TermNode node = nodes[term];
    for (size_t at = 0; at < node.operands().size(); ++at) node.words[at] = own[node.words[at]];
    if (node.op == Operator::less || node.op == Operator::equal) node.words[2] = 0;
    const auto [a, b, c] = node.words;
    const auto call = calls.find(term);
    own[term] = call != calls.end() ? call_term(terms, call->second, own[call->second.argument])
                : node.op == Operator::rounded ? a
                : node.op == Operator::unknown ? terms.unknown(problem.texts[a])
                : node.op == Operator::arbitrary
                    ? terms.arbitrary(static_cast<int32_t>(a), static_cast<int32_t>(b))
                    : with_selection_outside(terms, terms.make(node.op, a, b, c));
    const Term exact = own[term];
    const bool may_be_rounded = node.op == Operator::number || node.op == Operator::root ||
                                node.op == Operator::exp || node.op == Operator::log;
    if (!may_be_rounded || !terms[exact].is_constant || ++constants > most_matched_constants)
      continue;
    own[term] = matcher.match(exact, is_a_threshold[term]);
    if (own[term] != exact)
      matched.insert(constant_text(terms, exact) + " for " + constant_text(terms, own[term]));
  }

  std::vector<std::vector<Term>> outputs;
  for (const ProofOutput& output : problem.outputs) {
    for (Term& term : outputs.emplace_back(output.terms)) term = own[term];
  }
  return outputs;
}

}  // namespace assay::prover
