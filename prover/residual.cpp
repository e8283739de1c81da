#include "prover/residual.h"

#include <fmt/format.h>

#include <regex>

#include "kernel/verifier/solver.h"

namespace assay::prover {
namespace {

using kernel::Formula;
using kernel::RealTerm;

constexpr size_t most_residual_addends = 4000;
constexpr size_t most_residual_depth = 200;
constexpr int most_residual_halves = 32;
/// Most questions take few of Z3's steps. One that is not answered gets the second number.
constexpr std::array<int64_t, 2> solver_steps = {100'000, 1'500'000};
constexpr double most_solver_seconds = 10;
/// What each of those costs, in the algebra's units.
constexpr size_t solver_step_work = 6;

struct TooLargeForTheSolver {};

RealTerm real_of(const Rational& value) {
  return kernel::real(BigInteger(numerator(value)).str(), BigInteger(denominator(value)).str());
}

/// Of a value in a model, such as "(- (/ 37.0 10.0))". An algebraic number gives NaN.
long double value_of_model(const std::string& text) {
  static const std::regex number(R"(\d+(\.\d+)?)");
  std::vector<long double> parts;
  for (std::sregex_iterator each(text.begin(), text.end(), number), end; each != end; ++each)
    parts.push_back(std::strtold(each->str().c_str(), nullptr));
  if (parts.empty() || text.find("root") != std::string::npos) return NAN;
  return (text.find('-') != std::string::npos ? -1 : 1) * parts[0] /
         (parts.size() > 1 ? parts[1] : 1);
}

/// Variables are numbered as they are met, so that questions of one shape have one text.
class Translation {
 public:
  explicit Translation(RealAlgebra& algebra) : algebra_(algebra) {}

  kernel::Questions questions{.logic = "ALL", .seconds = most_solver_seconds};
  std::vector<symbolic::Term> inputs;  ///< In the order of `questions.reported`.
  std::vector<symbolic::Term> deciding;

  RealTerm polynomial(Polynomial p) {
    size_ += algebra_.addends(p).size();
    if (size_ > most_residual_addends) throw TooLargeForTheSolver{};
    std::vector<RealTerm> parts;
    for (const auto [m, c] : algebra_.addends(p)) {
      RealTerm product = real_of(algebra_.rational(c));
      std::vector<Formula> conditions;
      for (const Polynomial exponent : algebra_.exponents(m)) {
        if (exponent != RealAlgebra::zero) product = product * exponential(exponent);
      }
      for (const Power& each : algebra_.powers(m)) {
        if (algebra_.is_truth_value(each.atom)) {
          conditions.push_back(equal(atom(each.atom), one_));
        } else {
          product = product * power(each);
        }
      }
      parts.push_back(conditions.empty() ? product : if_else(all_of(conditions), product, zero_));
    }
    return sum_of(parts);
  }

  Formula holds(const Proviso& proviso) {
    ++in_a_condition_;
    const RealTerm subject = polynomial(proviso.subject);
    const Formula is_idle = equal(polynomial(proviso.guard), zero_);
    --in_a_condition_;
    if (proviso.kind == Proviso::Kind::nonzero)
      return kernel::any_of({is_idle, negation(equal(subject, zero_))});
    if (proviso.kind == Proviso::Kind::not_negative)
      return kernel::any_of({is_idle, zero_ <= subject});
    const auto [entry, is_new] = finiteness_.try_emplace(proviso.subject, zero_);
    if (is_new) entry->second = fresh();
    return kernel::any_of({is_idle, zero_ < entry->second});
  }

 private:
  RealTerm fresh(bool is_whole = false) {
    return real(questions.constants.emplace_back(kernel::SmtConstant{
        fmt::format("v{}", questions.constants.size()), is_whole ? "Int" : "Real"}));
  }

  RealTerm defined_as(const RealTerm& value) {
    RealTerm name = fresh();
    questions.premises.push_back(equal(name, value));
    return name;
  }

  RealTerm exponential(Polynomial exponent) {
    if (const auto found = exponentials_.find(exponent); found != exponentials_.end())
      return found->second;
    const RealTerm argument = defined_as(polynomial(exponent));
    const RealTerm value = fresh();
    questions.premises.push_back(
        kernel::all_of({zero_ < value, equal(argument < zero_, value < one_),
                        equal(zero_ < argument, one_ < value)}));
    return exponentials_.emplace(exponent, value).first->second;
  }

  /// Where a root or a reciprocal has no value, its variable is free.
  RealTerm power(const Power& own) {
    if (std::abs(own.halves) > most_residual_halves) throw TooLargeForTheSolver{};
    const int least = (own.halves < 0 ? -1 : 1) * (own.halves % 2 != 0 ? 1 : 2);
    const std::pair key(own.atom, least);
    if (!powers_.contains(key)) {
      const RealTerm base = least < 0 ? power({own.atom, -least}) : atom(own.atom);
      const RealTerm value = least == 2 ? base : fresh();
      if (least < 0)
        questions.premises.push_back(
            kernel::any_of({equal(base, zero_), equal(value * base, one_)}));
      if (least == 1) {
        questions.premises.push_back(zero_ <= value);
        questions.premises.push_back(kernel::any_of({base < zero_, equal(value * value, base)}));
      }
      powers_.emplace(key, value);
    }
    RealTerm product = powers_.at(key);
    for (int done = least; done != own.halves; done += least) product = product * powers_.at(key);
    return product;
  }

  RealTerm variable(Atom own) {
    const symbolic::Term term = algebra_.words(own)[0];
    const symbolic::TermNode& node = algebra_.terms[term];
    RealTerm value = fresh(node.is_integer);
    const RationalBounds& ends = algebra_.bounds_of_atom(own);
    if (node.op != symbolic::Operator::input) {
      if (ends.low) questions.premises.push_back(real_of(*ends.low) <= value);
      if (ends.high) questions.premises.push_back(value <= real_of(*ends.high));
      return value;
    }
    const symbolic::InputValues& values = algebra_.terms.values_of(term);
    std::vector<Formula> ways = {kernel::all_of({real_of(rational_of(values.least)) <= value,
                                                 value <= real_of(rational_of(values.greatest))})};
    for (const int64_t other : values.others) ways.push_back(equal(value, real_of(other)));
    questions.premises.push_back(any_of(ways));
    questions.reported.push_back(questions.constants.back().name);
    inputs.push_back(term);
    return value;
  }

  RealTerm truth_value(Atom own) {
    const std::span<const uint32_t> words = algebra_.words(own);
    const bool is_of_a_value = algebra_.kind(own) == AtomKind::has_value;
    ++in_a_condition_;
    const RealTerm subject =
        is_of_a_value ? atom(algebra_.atom(AtomKind::variable, {words[0]})) : polynomial(words[0]);
    --in_a_condition_;
    const Formula test =
        algebra_.kind(own) == AtomKind::is_positive
            ? zero_ < subject
            : equal(subject, is_of_a_value ? real_of(algebra_.rational(words[1])) : zero_);
    return defined_as(if_else(test, one_, zero_));
  }

  RealTerm translated(Atom own) {
    const std::span<const uint32_t> words = algebra_.words(own);
    switch (algebra_.kind(own)) {
      case AtomKind::variable: return variable(own);
      case AtomKind::base: return defined_as(polynomial(words[0]));
      case AtomKind::maximum: {
        std::vector<RealTerm> members;
        ++in_a_condition_;
        for (const Polynomial member : words) members.push_back(polynomial(member));
        --in_a_condition_;
        RealTerm value = fresh();
        std::vector<Formula> attained;
        for (const RealTerm& member : members) {
          questions.premises.push_back(member <= value);
          attained.push_back(equal(value, member));
        }
        questions.premises.push_back(any_of(attained));
        return value;
      }
      case AtomKind::floor: {
        const RealTerm argument = defined_as(polynomial(words[0]));
        RealTerm value = fresh(true);
        questions.premises.push_back(
            kernel::all_of({value <= argument, argument < kernel::sum_of({value, one_})}));
        return value;
      }
      case AtomKind::choice: {
        const Formula test = equal(polynomial(words[0]), one_);
        const RealTerm taken = polynomial(words[1]);
        return defined_as(if_else(test, taken, polynomial(words[2])));
      }
      case AtomKind::pi:
      case AtomKind::log:
      case AtomKind::function: {
        RealTerm value = fresh();
        if (algebra_.bounds_of_atom(own).signs == positive_sign)
          questions.premises.push_back(zero_ < value);
        return value;
      }
      default: return truth_value(own);
    }
  }

  RealTerm atom(Atom own) {
    if (in_a_condition_ > 0 && algebra_.kind(own) == AtomKind::variable)
      deciding.push_back(algebra_.words(own)[0]);
    if (const auto found = atoms_.find(own); found != atoms_.end()) return found->second;
    if (++depth_ > most_residual_depth) throw TooLargeForTheSolver{};
    const RealTerm value = translated(own);
    --depth_;
    return atoms_.emplace(own, value).first->second;
  }

  RealAlgebra& algebra_;
  const RealTerm zero_ = kernel::real("0");
  const RealTerm one_ = kernel::real("1");
  std::map<Atom, RealTerm> atoms_;
  std::map<std::pair<Atom, int>, RealTerm> powers_;
  std::map<Polynomial, RealTerm> exponentials_;
  std::map<Polynomial, RealTerm> finiteness_;
  size_t size_ = 0;
  size_t depth_ = 0;
  int in_a_condition_ = 0;
};

}  // namespace

ResidualAnswer ResidualSolver::solve(const Residual& residual) {
  Translation translation(algebra_);
  kernel::Questions& questions = translation.questions;
  try {
    std::vector<Formula> faults = {
        negation(equal(translation.polynomial(residual.difference), kernel::real("0")))};
    for (const Proviso& each : residual.required)
      faults.push_back(negation(translation.holds(each)));
    for (const Proviso& each : residual.assumed) {
      const Formula assumption = translation.holds(each);
      questions.premises.push_back(assumption);
    }
    questions.formulas = {any_of(faults)};
  } catch (const TooLargeForTheSolver&) {
    return {};
  }
  std::string text = questions.formulas[0].text();
  for (const kernel::SmtConstant& constant : questions.constants) text += constant.sort;
  for (const Formula& premise : questions.premises) text += premise.text();
  algebra_.spend(text.size() / 8);
  if (proved_.contains(text)) return {true, false};
  kernel::Answer answer{Status::unknown};
  for (const int64_t steps : solver_steps) {
    if (answer.status != Status::unknown) break;
    algebra_.spend(solver_step_work * steps);
    questions.most_steps = steps;
    answer = kernel::solve(questions, cache_)[0];
  }
  ResidualAnswer made{
      answer.status == Status::proved, !answer.excuse().empty(), {}, translation.deciding};
  if (made.holds) proved_.insert(std::move(text));
  for (size_t at = 0; at < answer.values.size(); ++at)
    made.model[translation.inputs[at]] = value_of_model(answer.values[at]);
  return made;
}

}  // namespace assay::prover
