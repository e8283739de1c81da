// A real number, an infinity or NaN, held between two MPFR floats and, where it pays, as a
// rational. A question that the two floats cannot answer throws Undecided.
#pragma once

// MPFR's macros need its own pointer types; its functions accept a Float.
#define MPFR_USE_NO_MACRO
#include <mpfr.h>

#include <boost/container/small_vector.hpp>
#include <boost/multiprecision/gmp.hpp>
#include <memory>
#include <string>

#include "domains/tensor/type.h"
#include "graph/graph.h"

namespace assay::oracle {

// Without expression templates, whose temporaries are easy to outlive.
using Integer =
    boost::multiprecision::number<boost::multiprecision::gmp_int, boost::multiprecision::et_off>;
using Rational = boost::multiprecision::number<boost::multiprecision::gmp_rational,
                                               boost::multiprecision::et_off>;

/// An MPFR float. At the first precision tried it needs no heap.
class Float {
 public:
  explicit Float(mpfr_prec_t precision);
  Float(const Float& other);
  Float& operator=(const Float& other);
  ~Float() = default;

  // NOLINTBEGIN(google-explicit-constructor): it stands in for MPFR's own array type.
  operator mpfr_ptr() { return &value_; }
  operator mpfr_srcptr() const { return &value_; }
  // NOLINTEND(google-explicit-constructor)

 private:
  boost::container::small_vector<mp_limb_t, 2> limbs_;
  __mpfr_struct value_{};
};

/// Infinities, NaN and signed zeros are points: `low` and `high` are the same.
struct Number {  // NOLINT(bugprone-exception-escape): moving a Float copies it.
  Float low;
  Float high;
  bool point = false;
  std::shared_ptr<const Rational> rational;  ///< The value itself, if known and not a point.
};

struct Undecided {};

/// Arithmetic at one precision.
class BigArithmetic {
 public:
  static constexpr int first_precision = 128;
  static constexpr int last_precision = 4096;

  explicit BigArithmetic(int precision) : precision_(precision) {}

  /// Set once two numbers that agree to `last_precision` bits have been taken as equal.
  bool guessed = false;

  [[nodiscard]] Number from(long double value) const;
  [[nodiscard]] Number from(const Integer& value) const;
  /// A decimal, inf, nan or pi.
  [[nodiscard]] Number from(const std::string& text) const;

  /// A primitive of two reals that gives a real, but for maximum and minimum.
  Number combine(Primitive primitive, const Number& a, const Number& b);
  /// A primitive of one operand.
  Number apply(Primitive primitive, const Number& a);
  /// The greater or the lesser; NaN if either is.
  [[nodiscard]] Number extreme(bool greater, const Number& a, const Number& b) const;

  /// -1, 0 or 1 as a is less than, equal to or greater than b. Neither may be NaN.
  int compare(const Number& a, const Number& b);
  /// What `cast` makes of a real number.
  long double cast(const Number& a, Type type);

 private:
  [[nodiscard]] Number blank() const { return {Float(precision_), Float(precision_)}; }
  [[nodiscard]] Number from(const Rational& value) const;
  [[nodiscard]] Number enclose(Primitive primitive, const Number& a, const Number& b) const;
  Number decided_against(const Number& a, long double edge);
  Number to_whole(Primitive primitive, const Number& a);
  [[nodiscard]] Number wave(Primitive primitive, const Number& a) const;
  Number remainder(const Number& a, const Number& b);
  Number power(Number a, Number b);
  void give_up();

  int precision_;
};

bool is_nan(const Number& number);
/// For a point that is a whole number.
Integer integer_of(const Number& number);

}  // namespace assay::oracle
