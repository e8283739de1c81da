#include "kernel/verifier/smt.h"

#include <array>
#include <bit>
#include <cmath>
#include <set>

#include "support/error.h"
#include "support/text.h"

namespace assay::kernel {

/// The only way from text to a term.
struct SmtSyntax {
  template <class Term>
  static Term atom(std::string text) {
    return Term(std::move(text));
  }

  template <class Term, class... Operands>
  static Term call(std::string_view function, const Operands&... operands) {
    std::string text = '(' + std::string(function);
    ((text.append(" ").append(operands.text())), ...);
    return Term(std::move(text += ')'));
  }
};

namespace {

Formula joined(std::string_view connective, const std::vector<Formula>& formulas, bool neutral) {
  const Formula decisive = truth(!neutral);
  const Formula idle = truth(neutral);
  std::set<std::string_view> seen;
  std::string text;
  for (const Formula& formula : formulas) {
    if (formula.text() == decisive.text()) return truth(!neutral);
    if (formula.text() != idle.text() && seen.insert(formula.text()).second)
      text.append(" ").append(formula.text());
  }
  if (seen.empty()) return truth(neutral);
  return SmtSyntax::atom<Formula>(seen.size() == 1 ? text.substr(1)
                                                   : fmt::format("({}{})", connective, text));
}

IntegerTerm divided(std::string_view function, const IntegerTerm& term, int64_t divisor) {
  // Only then does SMT-LIB's div round down, as floor_div does.
  ensure(divisor > 0, "a kernel divides indices by positive constants only");
  return SmtSyntax::call<IntegerTerm>(function, term, integer(divisor));
}

std::string float_widths(Type type) {
  const int precision = format_of(type).precision;
  return fmt::format("{} {}", 8 * byte_size(type) - precision, precision);
}

}  // namespace

Formula truth(bool holds) { return SmtSyntax::atom<Formula>(holds ? "true" : "false"); }
bool is_false(const Formula& formula) { return formula.text() == "false"; }
Formula all_of(const std::vector<Formula>& formulas) { return joined("and", formulas, true); }
Formula any_of(const std::vector<Formula>& formulas) { return joined("or", formulas, false); }

Formula negation(const Formula& formula) {
  if (is_false(formula) || formula.text() == "true") return truth(is_false(formula));
  return SmtSyntax::call<Formula>("not", formula);
}

Formula substituted(const SmtConstant& constant, const IntegerTerm& value, const Formula& formula) {
  return SmtSyntax::call<Formula>(fmt::format("let (({} {}))", constant.name, value.text()),
                                  formula);
}

IntegerTerm integer(int64_t value) {
  const std::string digits = std::to_string(value);
  return SmtSyntax::atom<IntegerTerm>(value < 0 ? "(- " + digits.substr(1) + ')' : digits);
}

IntegerTerm integer(const SmtConstant& constant) {
  return SmtSyntax::atom<IntegerTerm>(constant.name);
}

IntegerTerm sum_of(const std::vector<IntegerTerm>& terms) {
  if (terms.size() <= 1) return terms.empty() ? integer(0) : terms[0];
  return SmtSyntax::atom<IntegerTerm>(
      "(+ " + join(terms, " ", [](const IntegerTerm& term) { return term.text(); }) + ')');
}

IntegerTerm operator-(const IntegerTerm& left, const IntegerTerm& right) {
  return SmtSyntax::call<IntegerTerm>("-", left, right);
}
IntegerTerm operator*(int64_t factor, const IntegerTerm& term) {
  return factor == 1 ? term : SmtSyntax::call<IntegerTerm>("*", integer(factor), term);
}
IntegerTerm quotient(const IntegerTerm& term, int64_t divisor) {
  return divided("div", term, divisor);
}
IntegerTerm modulo(const IntegerTerm& term, int64_t divisor) {
  return divided("mod", term, divisor);
}
IntegerTerm least(const IntegerTerm& left, const IntegerTerm& right) {
  return SmtSyntax::call<IntegerTerm>("least", left, right);
}
IntegerTerm greatest(const IntegerTerm& left, const IntegerTerm& right) {
  return SmtSyntax::call<IntegerTerm>("most", left, right);
}
IntegerTerm if_else(const Formula& condition, const IntegerTerm& then,
                    const IntegerTerm& otherwise) {
  return SmtSyntax::call<IntegerTerm>("ite", condition, then, otherwise);
}

Formula equal(const IntegerTerm& left, const IntegerTerm& right) {
  return SmtSyntax::call<Formula>("=", left, right);
}
Formula equal(const ElementTerm& left, const ElementTerm& right) {
  return SmtSyntax::call<Formula>("=", left, right);
}
Formula equal(const Formula& left, const Formula& right) {
  return SmtSyntax::call<Formula>("=", left, right);
}
Formula operator<(const IntegerTerm& left, const IntegerTerm& right) {
  return SmtSyntax::call<Formula>("<", left, right);
}
Formula operator<=(const IntegerTerm& left, const IntegerTerm& right) {
  return SmtSyntax::call<Formula>("<=", left, right);
}
Formula operator>=(const IntegerTerm& left, const IntegerTerm& right) {
  return SmtSyntax::call<Formula>(">=", left, right);
}

Formula is_in(const IntegerTerm& term, const IntegerTerm& first, const IntegerTerm& end) {
  return all_of({first <= term, term < end});
}

RealTerm real(const std::string& numerator, const std::string& denominator) {
  const bool is_negative = numerator.starts_with('-');
  const std::string size =
      fmt::format("(/ {}.0 {}.0)", numerator.substr(is_negative ? 1 : 0), denominator);
  return SmtSyntax::atom<RealTerm>(is_negative ? "(- " + size + ')' : size);
}

RealTerm real(const SmtConstant& constant) {
  return SmtSyntax::atom<RealTerm>(constant.sort == "Int" ? "(to_real " + constant.name + ')'
                                                          : constant.name);
}

RealTerm sum_of(const std::vector<RealTerm>& terms) {
  std::string text = "(+ 0.0 0.0";
  for (const RealTerm& term : terms) text.append(" ").append(term.text());
  return SmtSyntax::atom<RealTerm>(text + ')');
}

RealTerm operator*(const RealTerm& left, const RealTerm& right) {
  return SmtSyntax::call<RealTerm>("*", left, right);
}

RealTerm if_else(const Formula& condition, const RealTerm& then, const RealTerm& otherwise) {
  return SmtSyntax::call<RealTerm>("ite", condition, then, otherwise);
}

Formula equal(const RealTerm& left, const RealTerm& right) {
  return SmtSyntax::call<Formula>("=", left, right);
}

Formula operator<(const RealTerm& left, const RealTerm& right) {
  return SmtSyntax::call<Formula>("<", left, right);
}

Formula operator<=(const RealTerm& left, const RealTerm& right) {
  return SmtSyntax::call<Formula>("<=", left, right);
}

std::string integer_definitions() {
  return "(define-fun least ((x Int) (y Int)) Int (ite (< x y) x y))\n"
         "(define-fun most ((x Int) (y Int)) Int (ite (< x y) y x))\n";
}

std::string Theory::logic() const {
  return over_reals ? "QF_NRA" : is_float(type) ? "QF_FP" : "QF_BV";
}

SmtConstant Theory::constant(const std::string& name) const {
  return {name, over_reals       ? "Real"
                : is_float(type) ? fmt::format("(_ FloatingPoint {})", float_widths(type))
                                 : fmt::format("(_ BitVec {})", 8 * byte_size(type))};
}

ElementTerm Theory::variable(const std::string& name) const {
  return SmtSyntax::atom<ElementTerm>(constant(name).name);
}

ElementTerm Theory::number(double value) const {
  if (is_float(type) && !over_reals) {
    const uint64_t bits = type == Type::f32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                            : std::bit_cast<uint64_t>(value);
    return SmtSyntax::atom<ElementTerm>(
        fmt::format("((_ to_fp {}) #x{:0{}x})", float_widths(type), bits, 2 * byte_size(type)));
  }
  if (value < 0) return apply(Function::negate, {number(-value)});
  ensure(over_reals || value == std::floor(value), "an integer's constant is whole");
  // No double has more decimal places than this.
  return SmtSyntax::atom<ElementTerm>(
      over_reals ? fmt::format("{:.1074f}", value)
                 : fmt::format("(_ bv{:.0f} {})", value, 8 * byte_size(type)));
}

ElementTerm Theory::apply(Function function, const std::vector<ElementTerm>& operands) const {
  // In the order of Function, as far as each theory has them.
  constexpr std::array on_floats = {"fp.add RNE", "fp.sub RNE", "fp.mul RNE", "fp.div RNE",
                                    "fp.neg",     "fp.abs",     "fp.fma RNE"};
  constexpr std::array on_reals = {"+", "-", "*", "/", "-"};
  const std::array on_bits = {"bvadd", "bvsub", "bvmul",
                              is_signed_integer(type) ? "bvsdiv" : "bvudiv", "bvneg"};
  const size_t count = function == Function::multiply_add ? 3
                       : function >= Function::negate     ? 1
                                                          : 2;
  ensure(operands.size() == count, "a function gets as many operands as it takes");
  const bool ieee = is_float(type) && !over_reals;
  const ElementTerm& first = operands[0];
  if (!ieee && function == Function::multiply_add)
    return apply(Function::add, {apply(Function::multiply, {first, operands[1]}), operands[2]});
  if (!ieee && function == Function::absolute) {
    if (!over_reals && !is_signed_integer(type)) return first;
    const auto negative = SmtSyntax::call<Formula>(over_reals ? "<" : "bvslt", first, number(0));
    return SmtSyntax::call<ElementTerm>("ite", negative, apply(Function::negate, {first}), first);
  }
  const auto at = static_cast<size_t>(function);
  return SmtSyntax::atom<ElementTerm>(
      fmt::format("({} {})",
                  ieee         ? on_floats[at]
                  : over_reals ? on_reals[at]
                               : on_bits[at],
                  join(operands, " ", [](const ElementTerm& each) { return each.text(); })));
}

Formula Theory::divides(const ElementTerm& divisor) const {
  return is_float(type) && !over_reals ? truth(true) : negation(equal(divisor, number(0)));
}

}  // namespace assay::kernel
