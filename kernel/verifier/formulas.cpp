#include "kernel/verifier/formulas.h"

#include "domains/tensor/tensor.h"
#include "support/error.h"
#include "support/text.h"

namespace assay::kernel {

namespace {

SmtConstant element_constant(size_t axis) { return {fmt::format("e{}", axis)}; }

}  // namespace

IntegerTerm element(size_t axis) { return integer(element_constant(axis)); }

Questions questions_about(const Kernel& kernel) {
  Questions questions{"QF_LIA"};
  for (int symbol = 0; symbol < kernel.symbol_count; ++symbol) {
    for (const char letter : {'a', 'b'})
      questions.constants.push_back({letter + std::to_string(symbol)});
  }
  for (size_t axis = 0; axis < 2 * most_axes; ++axis)
    questions.constants.push_back(element_constant(axis));
  for (const Parameter& parameter : kernel.parameters) {
    if (!parameter.is_extent) continue;
    const SmtConstant extent = Instance(kernel, 'a').name(parameter.symbol);
    questions.premises.push_back(integer(extent) >= integer(0));
    // The usual limit is so far off that only overflows need it.
    if (parameter.most <= INT32_MAX)
      questions.premises.push_back(integer(extent) <= integer(parameter.most));
    questions.reported.push_back(extent.name);
  }
  return questions;
}

SmtConstant Instance::name(int symbol) const {
  const bool shared = std::ranges::any_of(
      kernel_.parameters, [&](const Parameter& each) { return each.symbol == symbol; });
  return {(shared ? 'a' : letter_) + std::to_string(symbol)};
}

IntegerTerm Instance::term(const Size::Atom& atom) const {
  using AtomKind = Size::Atom::Kind;
  if (atom.kind == AtomKind::symbol) return integer(name(atom.symbol));
  const IntegerTerm left = term(atom.operands[0]);
  if (atom.kind == AtomKind::quotient)
    return quotient(left, atom.operands[1].constant().value_or(0));
  return (atom.kind == AtomKind::minimum ? least : greatest)(left, term(atom.operands[1]));
}

IntegerTerm Instance::term(const Index& index) const {
  std::vector<IntegerTerm> parts;
  for (const auto& [coefficient, factors] : index.terms()) {
    ensure(factors.size() <= 1, "a kernel's indices are linear");
    parts.push_back(factors.empty() ? integer(coefficient) : coefficient * term(factors[0]));
  }
  return sum_of(parts);
}

Formula Instance::not_negative(const Index& slack) const {
  if (const auto value = slack.constant()) return truth(*value >= 0);
  return term(slack) >= integer(0);
}

Formula Instance::happens(const Binders& scopes) const {
  std::vector<Formula> facts;
  facts.reserve(scopes.size());
  for (const Binder& scope : scopes) {
    facts.push_back(scope.kind == Binder::Kind::branch
                        ? not_negative(*scope.bound)
                        : is_in(integer(name(scope.symbol)), integer(0), term(*scope.bound)));
  }
  return all_of(facts);
}

Formula Instance::happens(const Footprint& box) const {
  std::vector<Formula> facts = {happens(box.scopes)};
  for (const Index& count : box.counts) facts.push_back(not_negative(count - 1));
  return all_of(facts);
}

Formula Instance::touches(const Footprint& box) const {
  std::vector<Formula> facts = {happens(box.scopes)};
  for (size_t axis = 0; axis < box.first.size(); ++axis) {
    facts.push_back(box.counts[axis] == 1 ? equal(element(axis), term(box.first[axis]))
                                          : is_in(element(axis), term(box.first[axis]),
                                                  term(box.first[axis] + box.counts[axis])));
  }
  return all_of(facts);
}

Formula Instance::agrees(const Instance& other, const Binders& scopes) const {
  std::vector<Formula> facts;
  for (const Binder& scope : scopes) {
    if (scope.kind != Binder::Kind::branch)
      facts.push_back(equal(integer(name(scope.symbol)), integer(other.name(scope.symbol))));
  }
  return all_of(facts);
}

Binders only(Binder::Kind kind, Binders scopes) {
  std::erase_if(scopes, [&](const Binder& scope) { return scope.kind != kind; });
  return scopes;
}

}  // namespace assay::kernel
