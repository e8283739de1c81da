#include "prover/normal_form/normaliser.h"

#include <cmath>

#include "symbolic/tables.h"

namespace assay::prover {
namespace {

using symbolic::Operator;
using symbolic::Term;
using symbolic::TermNode;
using FormKind = NormalForm::Kind;

constexpr size_t most_tabulated_values = 1024;
constexpr NormalForm invalid_form{.kind = FormKind::invalid};

bool is_arithmetic(Operator op) {
  return op == Operator::negate || op == Operator::add || op == Operator::multiply ||
         op == Operator::divide;
}

NormalForm infinity_with(Signs signs) {
  if (signs != positive_sign && signs != negative_sign) return invalid_form;
  return {.kind = signs == positive_sign ? FormKind::plus_infinity : FormKind::minus_infinity,
          .signs = signs};
}

/// -1, 0 or 1. Values of different ranks are in the order of those.
int rank_of(const NormalForm& form) {
  return form.kind == FormKind::finite ? 0 : form.kind == FormKind::plus_infinity ? 1 : -1;
}

}  // namespace

Normaliser::Normaliser(RealAlgebra& algebra, std::span<const Term> roots)
    : algebra_(algebra), terms_(algebra.terms) {
  provisos_.intern({});
  const std::vector<bool> needed = terms_behind(terms_.nodes(), roots);
  choose_merged_terms(roots);
  forms_.resize(needed.size(), invalid_form);
  for (Term term = 1; term < needed.size(); ++term) {
    if (!needed[term]) continue;
    algebra_.spend(1);
    NormalForm& form = forms_[term] = form_of(term);
    if (form.kind != FormKind::finite || is_merged_[term]) continue;
    if (terms_[term].is_constant || form.value == RealAlgebra::zero)
      form.signs &= algebra_.signs(form.value);
  }
}

void Normaliser::choose_merged_terms(std::span<const Term> roots) {
  const std::vector<bool> needed = terms_behind(terms_.nodes(), roots);
  std::vector<uint8_t> uses(needed.size());
  for (const Term root : roots) uses[root] = 2;
  for (Term term = 1; term < needed.size(); ++term) {
    for (const Term operand : needed[term] ? terms_[term].operands() : std::span<const Term>())
      uses[operand] = std::min(uses[operand] + 1, 2);
  }
  is_merged_.assign(needed.size(), false);
  std::vector<uint32_t> weights(needed.size(), 1);
  for (Term term = 1; term < needed.size(); ++term) {
    const TermNode& node = terms_[term];
    if (!needed[term] || !is_arithmetic(node.op)) continue;
    const auto weight = [&](Term own) {
      const bool may_merge =
          uses[own] == 1 && is_arithmetic(terms_[own].op) && !terms_[own].is_constant;
      return may_merge ? weights[own] : 0;
    };
    // Of a product only one operand can, and of a quotient only the first.
    const size_t second = node.op == Operator::negate ? 0 : weight(node.words[1]);
    const size_t heavier = node.op == Operator::multiply && second > weight(node.words[0]) ? 1 : 0;
    for (size_t at = 0; at < node.operands().size(); ++at) {
      if (weight(node.words[at]) == 0 || (node.op != Operator::add && at != heavier)) continue;
      is_merged_[node.words[at]] = true;
      weights[term] += weights[node.words[at]];
    }
  }
}

Polynomial Normaliser::expand(Term root) {
  std::vector<Addend> parts;
  std::vector<std::pair<Term, Polynomial>> open = {{root, RealAlgebra::one}};
  while (!open.empty()) {
    const auto [term, factor] = open.back();
    open.pop_back();
    const auto [a, b, unused] = terms_[term].words;
    const Operator op = terms_[term].op;
    if (term != root && !is_merged_[term]) {
      algebra_.append_product(parts, forms_[term].value, factor);
    } else if (op == Operator::add) {
      open.insert(open.end(), {{a, factor}, {b, factor}});
    } else if (op == Operator::negate) {
      open.emplace_back(a, algebra_.scale(factor, -1));
    } else if (op == Operator::divide) {
      const auto [entry, is_new] = reciprocals_.try_emplace(forms_[b].value);
      if (is_new) entry->second = algebra_.reciprocal(forms_[b].value);
      open.emplace_back(a, algebra_.multiply(factor, entry->second));
    } else {
      const bool swaps = is_merged_[b];
      open.emplace_back(swaps ? b : a, algebra_.multiply(factor, forms_[swaps ? a : b].value));
    }
  }
  return algebra_.sum_of(std::move(parts));
}

NormalForm Normaliser::form_of_leaf(Term term) {
  const TermNode& node = terms_[term];
  if (node.op == Operator::integer) return {algebra_.constant(rational_of(node.integer()))};
  if (node.op == Operator::number) {
    const long double value = node.number();
    if (std::isfinite(value)) return {algebra_.constant(rational_of(value))};
    return infinity_with(value > 0 ? positive_sign : value < 0 ? negative_sign : any_sign);
  }
  if (node.op == Operator::literal) {
    const std::string& text = terms_.texts()[node.words[0]];
    return {text == "pi" ? algebra_.power_of(algebra_.atom(AtomKind::pi, {}))
                         : algebra_.constant(rational_of(text))};
  }
  const Atom atom = algebra_.atom(AtomKind::variable, {term});
  NormalForm form{algebra_.power_of(atom)};
  if (node.op == Operator::unknown)
    form.provisos = provisos_.intern(std::array{Proviso{Proviso::Kind::finite, form.value}});
  if (node.op == Operator::input &&
      terms_.values_of(term).least * terms_.values_of(term).greatest >= 0)
    form.signs = algebra_.bounds_of_atom(atom).signs;
  return form;
}

NormalForm Normaliser::form_of_arithmetic(Term term) {
  const TermNode& node = terms_[term];
  const NormalForm& a = forms_[node.words[0]];
  const NormalForm& b = forms_[node.words[node.op == Operator::negate ? 0 : 1]];
  NormalForm form{.provisos = joined(a.provisos, b.provisos)};
  form.signs = node.op == Operator::negate ? signs_of_product(a.signs, negative_sign)
               : node.op == Operator::add  ? signs_of_sum(a.signs, b.signs)
                                           : signs_of_product(a.signs, b.signs);
  if (node.op == Operator::multiply && node.words[0] == node.words[1]) form.signs &= ~negative_sign;
  if (node.op == Operator::divide && !require(form, b, negative_sign | positive_sign))
    return invalid_form;
  if (!is_merged_[term]) form.value = expand(term);
  return form;
}

NormalForm Normaliser::form_of_selection(const TermNode& node) {
  const NormalForm& test = forms_[node.words[0]];
  const NormalForm& a = forms_[node.words[1]];
  const NormalForm& b = forms_[node.words[2]];
  if (test.kind != FormKind::finite) return invalid_form;
  NormalForm form = test.value == RealAlgebra::zero ? b : a;
  if (test.value != RealAlgebra::zero && test.value != RealAlgebra::one) {
    if (a.kind != b.kind) return invalid_form;
    const TermNode& comparison = terms_[node.words[0]];
    const auto shifted =
        comparison.op != Operator::less
            ? std::nullopt
            : algebra_.shifted_by_maximum(forms_[comparison.words[1]].value,
                                          forms_[comparison.words[0]].value, a.value, b.value);
    form.value = shifted ? *shifted : algebra_.select(test.value, a.value, b.value);
    form.signs |= b.signs;
    const uint32_t taken = guarded(a.provisos, test.value);
    form.provisos =
        joined(taken, guarded(b.provisos, algebra_.subtract(RealAlgebra::one, test.value)));
  }
  form.provisos = joined(form.provisos, test.provisos);
  return form;
}

/// Some operand is infinite, and none is invalid.
NormalForm Normaliser::form_with_infinity(const TermNode& node) {
  const NormalForm& a = forms_[node.operands().front()];
  const NormalForm& b = forms_[node.operands().back()];
  const auto truth = [](bool holds) {
    return NormalForm{holds ? RealAlgebra::one : RealAlgebra::zero};
  };
  switch (node.op) {
    case Operator::negate: return infinity_with(signs_of_product(a.signs, negative_sign));
    case Operator::absolute: return infinity_with(positive_sign);
    case Operator::add:
      if (rank_of(a) + rank_of(b) == 0) return invalid_form;
      return infinity_with(rank_of(a) + rank_of(b) > 0 ? positive_sign : negative_sign);
    case Operator::multiply: return infinity_with(signs_of_product(a.signs, b.signs));
    case Operator::divide:
      if (rank_of(b) == 0) return infinity_with(signs_of_product(a.signs, b.signs));
      return rank_of(a) == 0 ? truth(false) : invalid_form;
    case Operator::exp: return rank_of(a) < 0 ? truth(false) : a;
    case Operator::maximum: return rank_of(a) > rank_of(b) ? a : b;
    case Operator::less: return truth(rank_of(a) < rank_of(b));
    case Operator::equal: return truth(rank_of(a) == rank_of(b));
    default: return invalid_form;
  }
}

/// A comparison that depends on one small integer is a sum over its values. The first value is what
/// is left of 1 without the others, so that the sum is unique.
std::optional<Polynomial> Normaliser::tabulated(Term comparison) {
  const TermNode& node = terms_[comparison];
  if (!terms_[node.words[0]].is_integer || !terms_[node.words[1]].is_integer) return std::nullopt;
  size_t work = 0;
  const auto table = symbolic::tabulate(terms_, {comparison}, most_tabulated_values, work);
  algebra_.spend(work);
  if (!table || table->leaves.size() != 1 || terms_[table->leaves[0]].op != Operator::input)
    return std::nullopt;
  const symbolic::Whole first = table->rows[0][1];
  Polynomial total = first != 0 ? RealAlgebra::one : RealAlgebra::zero;
  for (const std::vector<symbolic::Whole>& row : table->rows) {
    if (row[1] == first) continue;
    const Atom atom = algebra_.atom(AtomKind::has_value,
                                    {table->leaves[0], algebra_.coefficient(rational_of(row[0]))});
    total = algebra_.add(total, algebra_.scale(algebra_.power_of(atom), first != 0 ? -1 : 1));
  }
  return total;
}

NormalForm Normaliser::form_of_function(Term term) {
  const TermNode& node = terms_[term];
  const NormalForm& first = forms_[node.operands().front()];
  const NormalForm& second = forms_[node.operands().back()];
  const Polynomial a = first.value;
  const Polynomial b = second.value;
  NormalForm form{.provisos = joined(first.provisos, second.provisos)};
  const auto is = [&](Polynomial value, Signs signs = any_sign) {
    return NormalForm{value, form.provisos, FormKind::finite, signs};
  };
  const Signs not_negative = positive_sign | (first.signs & zero_sign);
  switch (node.op) {
    case Operator::absolute:
      if ((first.signs & negative_sign) == 0) return first;
      return is(algebra_.maximum(a, algebra_.scale(a, -1)), not_negative);
    case Operator::floor: return is(algebra_.floor(a));
    case Operator::root:
      if (!require(form, first, zero_sign | positive_sign)) return invalid_form;
      return is(algebra_.root(a), not_negative);
    case Operator::exp: return is(algebra_.exp(a), positive_sign);
    case Operator::log:
      return require(form, first, positive_sign) ? is(algebra_.log(a)) : invalid_form;
    case Operator::wrap: {
      const Rational modulus(BigInteger(1) << node.words[1]);
      const Polynomial turns = algebra_.add(algebra_.scale(a, 1 / modulus),
                                            algebra_.constant(Rational(node.words[2], 2)));
      return is(algebra_.add(a, algebra_.scale(algebra_.floor(turns), -modulus)));
    }
    case Operator::quotient:
      if (!require(form, second, negative_sign | positive_sign)) return invalid_form;
      return is(algebra_.floor(algebra_.multiply(a, algebra_.reciprocal(b))));
    case Operator::maximum:
      return is(algebra_.maximum(a, b), signs_of_maximum(first.signs, second.signs));
    case Operator::less:
    case Operator::equal: {
      if (const std::optional<Polynomial> sum = tabulated(term)) return is(*sum);
      const Polynomial gap = algebra_.subtract(b, a);
      return is(node.op == Operator::less ? algebra_.is_positive(gap) : algebra_.is_zero(gap));
    }
    default: break;
  }
  const bool is_a_function = node.op == Operator::function;
  const uint32_t which = node.words[is_a_function ? 2 : 1];
  const bool swaps = symbolic::commutes(node) && a > b;
  const Polynomial value = algebra_.power_of(algebra_.atom(
      AtomKind::function, {swaps ? b : a, swaps ? a : b, static_cast<uint32_t>(node.op), which,
                           node.is_integer ? 1U : 0U}));
  if (node.op == Operator::decoded ||
      (is_a_function && which >= symbolic::first_partial_function)) {
    form.provisos =
        joined(form.provisos, provisos_.intern(std::array{Proviso{Proviso::Kind::finite, value}}));
  }
  return is(value);
}

NormalForm Normaliser::form_of(Term term) {
  const TermNode& node = terms_[term];
  if (arity(node.op) == 0) return form_of_leaf(term);
  if (node.op == Operator::select) return form_of_selection(node);
  const NormalForm& a = forms_[node.operands().front()];
  const NormalForm& b = forms_[node.operands().back()];
  if (a.kind == FormKind::finite && b.kind == FormKind::finite)
    return is_arithmetic(node.op) ? form_of_arithmetic(term) : form_of_function(term);
  if (a.kind == FormKind::invalid || b.kind == FormKind::invalid) return invalid_form;
  is_merged_[term] = false;
  NormalForm form = form_with_infinity(node);
  form.provisos = joined(a.provisos, b.provisos);
  return form;
}

}  // namespace assay::prover
