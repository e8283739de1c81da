// Typed SMT terms. They can be made only by these functions, so every formula that reaches the
// solver is well sorted, and one over integers is linear: it multiplies and divides by constants
// only.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "domains/tensor/type.h"

namespace assay::kernel {

template <class Sort>
class SmtTerm {
 public:
  /// In SMT-LIB.
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  friend struct SmtSyntax;
  explicit SmtTerm(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

using Formula = SmtTerm<struct BooleanSort>;
using IntegerTerm = SmtTerm<struct IntegerSort>;
using RealTerm = SmtTerm<struct RealSort>;
/// An element of a Theory.
using ElementTerm = SmtTerm<struct ElementSort>;

struct SmtConstant {
  std::string name;
  std::string sort = "Int";
};

Formula truth(bool holds);
/// Whether it is the constant. These three fold constants away, so that a trivial query never
/// reaches the solver.
bool is_false(const Formula& formula);
Formula all_of(const std::vector<Formula>& formulas);
Formula any_of(const std::vector<Formula>& formulas);
Formula negation(const Formula& formula);
/// The formula, with `value` in the constant's place.
Formula substituted(const SmtConstant& constant, const IntegerTerm& value, const Formula& formula);

IntegerTerm integer(int64_t value);
IntegerTerm integer(const SmtConstant& constant);
IntegerTerm sum_of(const std::vector<IntegerTerm>& terms);
IntegerTerm operator-(const IntegerTerm& left, const IntegerTerm& right);
IntegerTerm operator*(int64_t factor, const IntegerTerm& term);
/// These round down, and need a positive divisor.
IntegerTerm quotient(const IntegerTerm& term, int64_t divisor);
IntegerTerm modulo(const IntegerTerm& term, int64_t divisor);
IntegerTerm least(const IntegerTerm& left, const IntegerTerm& right);
IntegerTerm greatest(const IntegerTerm& left, const IntegerTerm& right);
IntegerTerm if_else(const Formula& condition, const IntegerTerm& then,
                    const IntegerTerm& otherwise);

Formula equal(const IntegerTerm& left, const IntegerTerm& right);
Formula operator<(const IntegerTerm& left, const IntegerTerm& right);
Formula operator<=(const IntegerTerm& left, const IntegerTerm& right);
Formula operator>=(const IntegerTerm& left, const IntegerTerm& right);
/// From `first` up to `end`, which is left out.
Formula is_in(const IntegerTerm& term, const IntegerTerm& first, const IntegerTerm& end);

/// Each is a whole number in decimal.
RealTerm real(const std::string& numerator, const std::string& denominator = "1");
/// Of the sort Int or Real.
RealTerm real(const SmtConstant& constant);
RealTerm sum_of(const std::vector<RealTerm>& terms);
RealTerm operator*(const RealTerm& left, const RealTerm& right);
RealTerm if_else(const Formula& condition, const RealTerm& then, const RealTerm& otherwise);
Formula equal(const RealTerm& left, const RealTerm& right);
Formula operator<(const RealTerm& left, const RealTerm& right);
Formula operator<=(const RealTerm& left, const RealTerm& right);

/// What the integers' terms need before the constants are declared.
std::string integer_definitions();

/// The elements of one type as the solver knows them: bit vectors, IEEE floats, or the reals.
struct Theory {
  enum class Function : uint8_t { add, subtract, multiply, divide, negate, absolute, multiply_add };

  Type type = Type::f32;
  bool over_reals = false;

  [[nodiscard]] std::string logic() const;
  [[nodiscard]] SmtConstant constant(const std::string& name) const;
  [[nodiscard]] ElementTerm variable(const std::string& name) const;
  /// For an integer type it must be whole.
  [[nodiscard]] ElementTerm number(double value) const;
  [[nodiscard]] ElementTerm apply(Function function,
                                  const std::vector<ElementTerm>& operands) const;
  /// Whether a division by it has a result.
  [[nodiscard]] Formula divides(const ElementTerm& divisor) const;
};

/// Floats are equal if their bits are, or both are NaN.
Formula equal(const ElementTerm& left, const ElementTerm& right);
Formula equal(const Formula& left, const Formula& right);

}  // namespace assay::kernel
