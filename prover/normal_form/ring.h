// Polynomials with rational coefficients, over atoms and exponentials. Equal ones have one number.
// proofs/normal_form.v proves each law that this folder uses.
#pragma once

#include <boost/multiprecision/gmp.hpp>
#include <deque>
#include <map>
#include <optional>
#include <unordered_map>

#include "prover/normal_form/intern_table.h"

namespace assay::prover {

namespace multiprecision = boost::multiprecision;
using Rational = multiprecision::number<multiprecision::gmp_rational, multiprecision::et_off>;
using BigInteger = multiprecision::number<multiprecision::gmp_int, multiprecision::et_off>;

using Atom = uint32_t;
using Coefficient = uint32_t;
using Monomial = uint32_t;
using Polynomial = uint32_t;

/// An atom's words follow its kind. They are polynomials, but for those in brackets.
enum class AtomKind : uint32_t {
  variable,  ///< [its term]
  pi,
  base,  ///< Of a reciprocal or a root. Only such an atom has a power that is not whole.
  log,
  maximum,
  floor,
  choice,    ///< A truth value, and the two that it chooses between.
  function,  ///< Two arguments, then [its Operator and what else its term has]. It has no laws.
  // These are 0 or 1.
  is_positive,
  is_zero,
  has_value,  ///< [a variable's term, and a coefficient]
};

struct Power {
  Atom atom = 0;
  int32_t halves = 2;

  bool operator==(const Power&) const = default;
};

struct Addend {
  Monomial monomial = 0;
  Coefficient coefficient = 0;

  bool operator==(const Addend&) const = default;
};

/// A monomial is the exponential of their sum, times its powers. The second holds what only shifts
/// an argument, as a softmax's maximum does, so that a new shift costs little.
using Exponents = std::array<Polynomial, 2>;

/// Thrown when the work that was allowed is spent.
struct TooMuchWork {};

class PolynomialRing {
 public:
  static constexpr Polynomial zero = 0;
  static constexpr Polynomial one = 1;
  static constexpr Monomial unit = 0;

  explicit PolynomialRing(int64_t most_work);

  [[nodiscard]] int64_t work() const { return work_; }
  void spend(size_t work);

  [[nodiscard]] std::span<const Addend> addends(Polynomial p) const { return polynomials_[p]; }
  [[nodiscard]] const Rational& rational(Coefficient c) const { return rationals_[c]; }
  [[nodiscard]] std::span<const Power> powers(Monomial m) const { return monomials_[m].subspan(1); }
  [[nodiscard]] Exponents exponents(Monomial m) const;
  [[nodiscard]] AtomKind kind(Atom atom) const { return AtomKind(atoms_[atom][0]); }
  [[nodiscard]] std::span<const uint32_t> words(Atom atom) const { return atoms_[atom].subspan(1); }
  [[nodiscard]] bool is_truth_value(Atom atom) const { return kind(atom) >= AtomKind::is_positive; }
  [[nodiscard]] std::optional<Rational> constant_in(Polynomial p) const;
  /// If the monomial is that atom and no more.
  [[nodiscard]] std::optional<Atom> only_atom(Monomial m) const;

  Coefficient coefficient(const Rational& value);
  Atom atom(AtomKind kind, std::vector<uint32_t> words);
  /// The powers are in the order of their atoms.
  Monomial monomial(Exponents exponents, std::span<const Power> powers);
  Polynomial constant(const Rational& value);
  Polynomial of(Monomial m) { return sum_of({{m, 1}}); }
  Polynomial power_of(Atom atom, int halves = 2);

  /// They may be in any order, and repeat.
  Polynomial sum_of(std::vector<Addend> parts);
  /// Appends the product's addends, and now and then combines those that it has.
  void append_product(std::vector<Addend>& parts, Polynomial a, Polynomial b);
  Polynomial add(Polynomial a, Polynomial b);
  Polynomial subtract(Polynomial a, Polynomial b) { return add(a, scale(b, -1)); }
  Polynomial multiply(Polynomial a, Polynomial b);
  Polynomial scale(Polynomial a, const Rational& factor) { return multiply(a, constant(factor)); }
  /// A negative `count` needs `is_a_unit`.
  Polynomial raise(Polynomial a, int count);
  /// Whether it is one addend with no truth value in it, so that its reciprocal is one too.
  [[nodiscard]] bool is_a_unit(Polynomial p) const;

 private:
  using Memo = std::unordered_map<uint64_t, uint32_t>;

  Coefficient combined(Coefficient a, Coefficient b, bool multiplies);
  std::optional<Monomial> product_of(Monomial a, Monomial b);
  void combine(std::vector<Addend>& parts);
  /// The whole power of a base that is better multiplied out, or 0.
  [[nodiscard]] int spare_power(const Power& power) const;

  int64_t most_work_;
  int64_t work_ = 0;
  std::deque<Rational> rationals_;
  std::map<Rational, Coefficient> coefficients_;
  InternTable<uint32_t> atoms_;
  InternTable<Power> monomials_;  ///< The first of each holds the exponents.
  InternTable<Addend> polynomials_;
  Memo coefficient_sums_;
  Memo coefficient_products_;
  Memo exponent_sums_;
  std::vector<Power> scratch_;
};

}  // namespace assay::prover
