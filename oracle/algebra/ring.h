// One exact domain's arithmetic, element by element, and its values as stored words and as text.
// An operation that has no result throws an Error without a place.
#pragma once

#include <gmpxx.h>

#include <optional>
#include <string>
#include <variant>

#include "domains/algebra/domain.h"
#include "domains/algebra/number_theory.h"
#include "domains/algebra/value_table.h"

namespace assay::oracle {

/// p^valuation * (unit + O(p^digits)). With no digits it cannot be told from zero.
struct Padic {
  /// The valuation of the one value that is known exactly, 0.
  static constexpr int64_t infinite = INT64_MAX;

  mpz_class unit;
  int64_t valuation = infinite;
  int64_t digits = 0;

  /// It is known modulo p to this power.
  [[nodiscard]] int64_t precision() const { return valuation + digits; }
  bool operator==(const Padic&) const = default;
};

/// The first serves int, mod and zp.
using RingElement = std::variant<mpz_class, mpq_class, Polynomial, Padic>;

class Ring {
 public:
  static constexpr size_t most_bits = size_t{1} << 26;
  static constexpr int64_t greatest_valuation = int64_t{1} << 40;

  /// `table` may be null for a domain without handles.
  Ring(Domain domain, ValueTable* table);

  [[nodiscard]] const Domain& domain() const { return domain_; }
  /// Of mod and zp.
  [[nodiscard]] const mpz_class& modulus() const { return modulus_; }

  [[nodiscard]] RingElement load(uint64_t word) const;
  [[nodiscard]] uint64_t store(const RingElement& value) const;

  [[nodiscard]] RingElement whole(const mpz_class& number) const;
  /// For int it truncates.
  [[nodiscard]] RingElement fraction(const mpq_class& number) const;
  /// What `cast` makes of another domain's value.
  [[nodiscard]] RingElement converted(const Ring& from, const RingElement& value) const;
  /// p^valuation * (number + O(p^digits)), whatever power of p divides `number`.
  [[nodiscard]] Padic padic(mpz_class number, int64_t valuation, int64_t digits) const;
  /// The least number that a value stands for. Not for gf.
  [[nodiscard]] mpq_class lifted(const RingElement& value) const;

  [[nodiscard]] RingElement add(const RingElement& a, const RingElement& b) const;
  [[nodiscard]] RingElement negate(const RingElement& a) const;
  [[nodiscard]] RingElement subtract(const RingElement& a, const RingElement& b) const {
    return add(a, negate(b));
  }
  [[nodiscard]] RingElement multiply(const RingElement& a, const RingElement& b) const;
  /// sum += a * b.
  void add_product(RingElement& sum, const RingElement& a, const RingElement& b) const;
  [[nodiscard]] RingElement inverse(const RingElement& a) const;
  /// For int it truncates.
  [[nodiscard]] RingElement divide(const RingElement& a, const RingElement& b) const;
  [[nodiscard]] RingElement power(const RingElement& a, const mpz_class& exponent) const;

  /// In qp: whether it cannot be told from zero.
  [[nodiscard]] bool is_zero(const RingElement& a) const;
  /// Negative, zero or positive, in int and rational.
  [[nodiscard]] static int compare(const RingElement& a, const RingElement& b);

  /// In zp and qp. Where a value cannot be told from zero, the least that it may be.
  [[nodiscard]] int64_t valuation(const RingElement& a) const;
  /// In zp: the least q with q * b = a.
  [[nodiscard]] RingElement padic_quotient(const RingElement& a, const RingElement& b) const;

  [[nodiscard]] std::string text(const RingElement& a) const;
  /// Reads what `text` writes, decimals, and sums such as `2 + 3*5 + O(5^2)`. A residue must be
  /// reduced already. Not for gf, whose files hold coefficients.
  [[nodiscard]] RingElement parse(std::string_view text) const;

 private:
  [[nodiscard]] mpz_class prime_power(int64_t exponent) const;
  [[nodiscard]] mpz_class reduced(const mpz_class& number) const;
  [[nodiscard]] Padic padic_sum(const Padic& a, const Padic& b) const;
  [[nodiscard]] RingElement parse_padic(std::string_view text) const;

  Domain domain_;
  ValueTable* table_;
  mpz_class prime_;
  mpz_class modulus_;
  bool has_handles_;
};

/// A whole number, a fraction or a decimal, exactly.
mpq_class rational_in(std::string_view text);

}  // namespace assay::oracle
