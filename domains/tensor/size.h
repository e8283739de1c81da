// Integer expressions over numbered symbols: shapes over dims, and indices over loop variables.
// They are kept as polynomials in a canonical form, so that equal sizes compare equal.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace assay {

class Size {
 public:
  /// A factor that is not itself a polynomial.
  struct Atom {
    enum class Kind : uint8_t { symbol, quotient, minimum, maximum };
    Kind kind = Kind::symbol;
    int symbol = 0;
    std::vector<Size> operands;
  };
  /// The coefficient times the factors. The constant term has no factors.
  struct Term {
    int64_t coefficient = 0;
    std::vector<Atom> factors;
  };

  Size() = default;
  Size(int64_t value);  // NOLINT(google-explicit-constructor): numbers are sizes.
  explicit Size(Term term);
  static Size symbol(int number);

  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  [[nodiscard]] std::optional<int64_t> constant() const;
  [[nodiscard]] bool mentions(int symbol) const;
  /// The coefficient of the term that is this symbol alone.
  [[nodiscard]] int64_t coefficient(int symbol) const;
  /// Has no quotient, minimum or maximum in it.
  [[nodiscard]] bool is_polynomial() const;

  /// Throws an Error on overflow and on division by zero.
  [[nodiscard]] int64_t evaluate(const std::vector<int64_t>& symbols) const;
  [[nodiscard]] Size substitute(const std::function<Size(int)>& replacement) const;

  /// Infix text. Quotients, minima and maxima appear as floor_div(a, b), min(a, b) and max(a, b).
  [[nodiscard]] std::string text(const std::function<std::string(int)>& name) const;
  /// With symbols written $0, $1, ...
  [[nodiscard]] std::string text() const;

  friend Size operator+(const Size& left, const Size& right);
  friend Size operator*(const Size& left, const Size& right);
  friend std::strong_ordering operator<=>(const Size& left, const Size& right);
  friend bool operator==(const Size& left, const Size& right) { return (left <=> right) == 0; }

 private:
  std::vector<Term> terms_;
};

Size operator-(const Size& left, const Size& right);
Size floor_div(const Size& numerator, const Size& denominator);
Size ceil_div(const Size& numerator, int64_t denominator);
Size min(const Size& left, const Size& right);
Size max(const Size& left, const Size& right);

using Shape = std::vector<Size>;
using Extents = std::vector<int64_t>;

Size element_count(const Shape& shape);
/// The count at these symbols, as a measure of work: it cannot overflow.
double elements(const Shape& shape, const std::vector<int64_t>& symbols);
Shape row_major_strides(const Shape& shape);
Extents evaluate(const Shape& shape, const std::vector<int64_t>& symbols);

}  // namespace assay
