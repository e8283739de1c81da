#include "prover/prover.h"

#include "prover/differences.h"
#include "prover/graph_terms.h"
#include "prover/kernel_terms.h"
#include "prover/residual.h"

namespace assay::prover {
namespace {

using symbolic::Term;
using OutputTerms = std::vector<std::vector<Term>>;

/// What making a term costs, in the algebra's units.
constexpr int64_t term_work = 4;

class Comparison {
 public:
  Comparison(const ProofProblem& problem, RealAlgebra& algebra, std::span<const Term> roots,
             const Cache& cache, ProofResult& result)
      : problem_(problem),
        algebra_(algebra),
        forms_(algebra, roots),
        solver_(algebra, cache),
        printer_(algebra, problem.inputs),
        result_(result) {}

  /// Empty if the two are equal wherever the graph has a value.
  std::string objection(Term of_kernel, Term of_graph) {
    const NormalForm& own = forms_[of_kernel];
    const NormalForm& wanted = forms_[of_graph];
    if (own.kind == NormalForm::Kind::invalid || own.kind != wanted.kind)
      return "is infinite or NaN, or is chosen from such a value by the inputs";
    if (wanted.provisos != 0 && result_.exception.empty())
      result_.exception = "it " + printer_.breach(forms_.provisos(wanted)[0]);
    Residual residual{forms_.difference(own, wanted), forms_.further_provisos(own, wanted)};
    if (residual.difference == RealAlgebra::zero && residual.required.empty()) return "";
    residual.assumed.assign(forms_.provisos(wanted).begin(), forms_.provisos(wanted).end());
    result_.used_solver = true;
    const ResidualAnswer answer = solver_.solve(residual);
    if (answer.holds) return "";
    result_.solver_gave_up = answer.is_open;
    note_witnesses(answer);
    const bool is_unequal = residual.difference != RealAlgebra::zero;
    if (const auto origin =
            printer_.unfollowed(is_unequal ? own.value : residual.required[0].subject))
      return "depends on " + *origin;
    result_.differs = true;
    return is_unequal ? printer_.difference(own.value, wanted.value)
                      : printer_.breach(residual.required[0]);
  }

 private:
  /// Z3 leaves most values at zero, which would hide many a fault. So the first has only those that
  /// decide a condition.
  void note_witnesses(const ResidualAnswer& answer) {
    result_.witnesses.resize(answer.model.empty() ? 0 : 2);
    for (const auto& [term, value] : answer.model) {
      const auto [number, element, unused] = algebra_.terms[term].words;
      const std::optional<int64_t> position = position_of(problem_.inputs[number], element);
      if (!position || std::isnan(value)) continue;
      result_.witnesses[1][{number, *position}] = value;
      if (std::ranges::count(answer.deciding, term) > 0)
        result_.witnesses[0][{number, *position}] = value;
    }
  }

  const ProofProblem& problem_;
  RealAlgebra& algebra_;
  Normaliser forms_;
  ResidualSolver solver_;
  FormPrinter printer_;
  ProofResult& result_;
};

void decide(ProofProblem& problem, symbolic::TermTable& terms, RealAlgebra& algebra,
            const Cache& cache, ProofResult& result) {
  const OutputTerms wanted = graph_terms(terms, problem);
  std::vector<Term> roots;
  for (const std::vector<Term>& output : wanted)
    roots.insert(roots.end(), output.begin(), output.end());
  ConstantMatcher matcher(terms, roots, format_of(problem.graph.working_type()).precision);
  const OutputTerms own = kernel_terms(terms, problem, matcher, result.constants);
  problem.nodes = std::vector<symbolic::TermNode>();
  algebra.spend(term_work * terms.size());

  roots.clear();
  for (size_t output = 0; output < own.size(); ++output) {
    for (size_t at = 0; at < own[output].size(); ++at) {
      if (own[output][at] != wanted[output][at])
        roots.insert(roots.end(), {own[output][at], wanted[output][at]});
    }
  }
  Comparison comparison(problem, algebra, roots, cache, result);
  for (result.output = 0; result.output < own.size(); ++result.output) {
    const ProofOutput& output = problem.outputs[result.output];
    for (int64_t at = 0; at < std::ssize(own[result.output]); ++at) {
      const auto [of_kernel, of_graph] =
          std::pair(own[result.output][at], wanted[result.output][at]);
      const std::string objection =
          of_kernel == of_graph ? "" : comparison.objection(of_kernel, of_graph);
      if (objection.empty()) continue;
      result.reason = element_name(output.name, output.shape, at) + ' ' + objection;
      return;
    }
  }
  result.status = Status::proved;
}

}  // namespace

ProofResult prove_equal(ProofProblem problem, int64_t most_work, const Cache& cache) {
  std::vector<symbolic::InputValues> values;
  values.reserve(problem.inputs.size());
  for (const ProofInput& input : problem.inputs) values.push_back(input.values);
  for (const ProofOutput& output : problem.outputs)
    ensure(std::ssize(output.terms) == element_count(output.shape), "each element has a term");
  ProofResult result;
  symbolic::TermTable terms(std::move(values), 16 + most_work / term_work / 2);
  RealAlgebra algebra(terms, most_work + 64);
  try {
    decide(problem, terms, algebra, cache, result);
  } catch (const NoTerm& lack) {
    result.reason = lack.reason;
  } catch (const symbolic::TooManyTerms&) {
    result.is_too_large = true;
  } catch (const TooMuchWork&) {
    result.is_too_large = true;
  }
  result.work = std::max(algebra.work(), term_work * std::ssize(terms.nodes()));
  return result;
}

}  // namespace assay::prover
