// Brings terms to their normal forms, and says where each has a value.
#pragma once

#include "prover/normal_form/algebra.h"

namespace assay::prover {

/// Where `guard` is 1, this must hold of `subject` for a term to have a value.
struct Proviso {
  enum class Kind : uint32_t { nonzero, not_negative, finite };

  Kind kind = Kind::nonzero;
  Polynomial subject = 0;
  Polynomial guard = PolynomialRing::one;

  bool operator==(const Proviso&) const = default;
};

struct NormalForm {
  /// An infinity comes only from a constant. So does an invalid value, such as inf - inf.
  enum class Kind : uint8_t { finite, plus_infinity, minus_infinity, invalid };

  Polynomial value = 0;
  uint32_t provisos = 0;
  Kind kind = Kind::finite;
  Signs signs = any_sign;
};

class Normaliser {
 public:
  /// The forms of `roots` are there once it returns.
  Normaliser(RealAlgebra& algebra, std::span<const symbolic::Term> roots);

  const NormalForm& operator[](symbolic::Term root) const { return forms_[root]; }
  [[nodiscard]] std::span<const Proviso> provisos(const NormalForm& form) const {
    return provisos_[form.provisos];
  }

  /// Those of the first that may fail where the second has a value.
  std::vector<Proviso> further_provisos(const NormalForm& form, const NormalForm& given);
  /// Zero where two finite forms are equal, and only there, if `given` has a value.
  Polynomial difference(const NormalForm& form, const NormalForm& given);

 private:
  void choose_merged_terms(std::span<const symbolic::Term> roots);
  NormalForm form_of(symbolic::Term term);
  NormalForm form_of_leaf(symbolic::Term term);
  NormalForm form_of_arithmetic(symbolic::Term term);
  NormalForm form_of_selection(const symbolic::TermNode& node);
  NormalForm form_with_infinity(const symbolic::TermNode& node);
  NormalForm form_of_function(symbolic::Term term);
  Polynomial expand(symbolic::Term root);
  std::optional<Polynomial> tabulated(symbolic::Term comparison);

  uint32_t joined(uint32_t a, uint32_t b);
  uint32_t guarded(uint32_t set, Polynomial guard);
  /// Requires that `operand` has one of these signs. False if it never has.
  bool require(NormalForm& form, const NormalForm& operand, Signs allowed);

  RealAlgebra& algebra_;
  const symbolic::TermTable& terms_;
  std::vector<NormalForm> forms_;
  /// Sums and products with one use get no polynomial of their own, so a long sum takes linear
  /// time.
  std::vector<bool> is_merged_;
  InternTable<Proviso> provisos_;
  std::unordered_map<uint64_t, uint32_t> unions_;
  std::unordered_map<Polynomial, Polynomial> reciprocals_;
};

}  // namespace assay::prover
