// The normal forms of quotients, roots, exponentials, logarithms, maxima, floors and selections.
// Each equals its operation wherever that has a value.
#pragma once

#include <functional>

#include "prover/normal_form/ring.h"
#include "symbolic/terms.h"

namespace assay::prover {

/// The signs that a value may have.
using Signs = uint8_t;
inline constexpr Signs negative_sign = 1;
inline constexpr Signs zero_sign = 2;
inline constexpr Signs positive_sign = 4;
inline constexpr Signs any_sign = 7;

Signs sign_of(const Rational& value);
Signs signs_of_product(Signs a, Signs b);
Signs signs_of_sum(Signs a, Signs b);
Signs signs_of_maximum(Signs a, Signs b);

struct RationalBounds {
  std::optional<Rational> low;
  std::optional<Rational> high;
  Signs signs = any_sign;
};

Rational rational_of(symbolic::Whole value);
/// Of a finite one.
Rational rational_of(long double value);
/// Of a decimal as graph files write it.
Rational rational_of(const std::string& decimal);
Rational floor_of(const Rational& value);

class RealAlgebra : public PolynomialRing {
 public:
  RealAlgebra(const symbolic::TermTable& own, int64_t most_work)
      : PolynomialRing(most_work), terms(own) {}

  const symbolic::TermTable& terms;

  // In bounds.cpp.
  const RationalBounds& bounds(Polynomial p);
  const RationalBounds& bounds_of_atom(Atom atom);
  Signs signs(Polynomial p);
  /// They must hold for every input.
  void learn_signs(Polynomial p, Signs known);
  bool is_whole(Atom atom);
  bool is_whole(const Addend& addend);

  /// p = factor * exp(shift) * rest. The factor is positive, and the same for every such multiple.
  struct Content {
    Rational factor;
    Polynomial shift = zero;
    Polynomial rest = zero;
  };
  Content content_of(Polynomial p);

  Polynomial reciprocal(Polynomial p);
  Polynomial root(Polynomial p);
  Polynomial exp(Polynomial p);
  Polynomial log(Polynomial p);
  Polynomial maximum(Polynomial a, Polynomial b);
  Polynomial floor(Polynomial p);
  Polynomial is_positive(Polynomial p);
  Polynomial is_zero(Polynomial p);
  /// `condition` is 0 or 1.
  Polynomial select(Polynomial condition, Polynomial a, Polynomial b);

  /// Of `p > q ? a : b`, if the two are one sum of exponentials, shifted by p and by q.
  std::optional<Polynomial> shifted_by_maximum(Polynomial p, Polynomial q, Polynomial a,
                                               Polynomial b);

  /// The same times those of its divisors that are known to be nonzero, so it has the same zeros.
  Polynomial numerator(Polynomial p, const std::function<bool(Polynomial)>& is_nonzero);

 private:
  RationalBounds bounds_of_monomial(Monomial m);
  RationalBounds find_bounds(Atom atom);
  /// With a positive first coefficient, unless its sign is known.
  Polynomial oriented(Polynomial p);
  std::vector<Polynomial> members_of_maximum(Polynomial p);
  [[nodiscard]] bool has_comparisons(Polynomial p) const;

  std::unordered_map<Polynomial, RationalBounds> bounds_;
  std::unordered_map<Atom, RationalBounds> atom_bounds_;
  std::unordered_map<Polynomial, Signs> learned_;
  std::unordered_map<Polynomial, Content> contents_;
};

}  // namespace assay::prover
