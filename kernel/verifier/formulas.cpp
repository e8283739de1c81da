#include "kernel/verifier/formulas.h"

#include "domains/tensor/tensor.h"
#include "support/error.h"
#include "support/text.h"

namespace assay::kernel {
namespace {

Formula joined(std::string_view connective, const std::vector<Formula>& formulas,
               const Formula& neutral, const Formula& decisive) {
  std::set<std::string_view> seen;
  std::string text;
  for (const Formula& formula : formulas) {
    if (formula == decisive) return decisive;
    if (formula != neutral && seen.insert(formula).second) text.append(" ").append(formula);
  }
  return seen.empty()       ? neutral
         : seen.size() == 1 ? text.substr(1)
                            : fmt::format("({}{})", connective, text);
}

std::string number(int64_t value) {
  return value < 0 ? fmt::format("(- {})", -value) : std::to_string(value);
}

}  // namespace

Formula all_of(const std::vector<Formula>& formulas) {
  return joined("and", formulas, always, never);
}

Formula any_of(const std::vector<Formula>& formulas) {
  return joined("or", formulas, never, always);
}

Formula negation(const Formula& formula) {
  return formula == always ? never : formula == never ? always : "(not " + formula + ')';
}

std::string element(size_t axis) { return fmt::format("e{}", axis); }

std::string declarations_for(const Kernel& kernel) {
  std::string text =
      "(define-fun least ((x Int) (y Int)) Int (ite (< x y) x y))\n"
      "(define-fun most ((x Int) (y Int)) Int (ite (< x y) y x))\n";
  for (int symbol = 0; symbol < kernel.symbol_count; ++symbol)
    text += fmt::format("(declare-const a{0} Int) (declare-const b{0} Int)\n", symbol);
  for (size_t axis = 0; axis < 2 * most_axes; ++axis)
    text += fmt::format("(declare-const {} Int)", element(axis));
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.is_extent) text += fmt::format("\n(assert (>= a{} 0))", parameter.symbol);
  }
  return text;
}

std::string Instance::name(int symbol) const {
  const bool shared = std::ranges::any_of(
      kernel_.parameters, [&](const Parameter& each) { return each.symbol == symbol; });
  return (shared ? 'a' : letter_) + std::to_string(symbol);
}

std::string Instance::term(const Size::Atom& atom) const {
  using Kind = Size::Atom::Kind;
  if (atom.kind == Kind::symbol) return name(atom.symbol);
  // SMT-LIB's div rounds down for a positive divisor, as floor_div does.
  ensure(atom.kind != Kind::quotient || atom.operands[1].constant().value_or(0) > 0,
         "a kernel divides indices by positive constants only");
  const char* function = atom.kind == Kind::quotient  ? "div"
                         : atom.kind == Kind::minimum ? "least"
                                                      : "most";
  return fmt::format("({} {} {})", function, term(atom.operands[0]), term(atom.operands[1]));
}

std::string Instance::term(const Index& index) const {
  const auto piece = [&](const Size::Term& part) {
    ensure(part.factors.size() <= 1, "a kernel's indices are linear");
    if (part.factors.empty()) return number(part.coefficient);
    return part.coefficient == 1
               ? term(part.factors[0])
               : fmt::format("(* {} {})", number(part.coefficient), term(part.factors[0]));
  };
  const std::vector<Size::Term>& parts = index.terms();
  return parts.empty()       ? "0"
         : parts.size() == 1 ? piece(parts[0])
                             : "(+ " + join(parts, " ", piece) + ')';
}

Formula Instance::not_negative(const Index& slack) const {
  if (const auto value = slack.constant()) return *value >= 0 ? always : never;
  return fmt::format("(>= {} 0)", term(slack));
}

Formula Instance::happens(const Binders& scopes) const {
  std::vector<Formula> facts;
  facts.reserve(scopes.size());
  for (const Binder& scope : scopes) {
    facts.push_back(
        scope.kind == Binder::Kind::branch
            ? not_negative(*scope.bound)
            : fmt::format("(and (<= 0 {0}) (< {0} {1}))", name(scope.symbol), term(*scope.bound)));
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
    facts.push_back(box.counts[axis] == 1
                        ? fmt::format("(= {} {})", element(axis), term(box.first[axis]))
                        : fmt::format("(and (<= {1} {0}) (< {0} {2}))", element(axis),
                                      term(box.first[axis]),
                                      term(box.first[axis] + box.counts[axis])));
  }
  return all_of(facts);
}

Formula Instance::agrees(const Instance& other, const Binders& scopes) const {
  std::vector<Formula> facts;
  for (const Binder& scope : scopes) {
    if (scope.kind != Binder::Kind::branch)
      facts.push_back(fmt::format("(= {} {})", name(scope.symbol), other.name(scope.symbol)));
  }
  return all_of(facts);
}

Binders only(Binder::Kind kind, Binders scopes) {
  std::erase_if(scopes, [&](const Binder& scope) { return scope.kind != kind; });
  return scopes;
}

}  // namespace assay::kernel
