// Plain interval arithmetic on 400-bit floats, whose own rounding is too small to matter.
// It shares no code with the fast path's intervals.
#pragma once

#include <boost/multiprecision/mpfr.hpp>
#include <optional>

#include "graph/node.h"

namespace assay::oracle::reference {

using BigFloat = boost::multiprecision::number<boost::multiprecision::mpfr_float_backend<120>,
                                               boost::multiprecision::et_off>;

using std::max;
using std::min;

/// The extended reals from `low` to `high` (none if low > high), and NaN if `nan`.
struct Enclosure {
  BigFloat low = HUGE_VAL;
  BigFloat high = -HUGE_VAL;
  bool nan = false;

  static Enclosure of(const BigFloat& value);

  [[nodiscard]] bool has_numbers() const { return low <= high; }
  [[nodiscard]] bool is_point() const { return low == high && !nan; }
  [[nodiscard]] bool is_zero() const { return is_point() && low == 0; }
  [[nodiscard]] bool holds(const BigFloat& value) const { return low <= value && value <= high; }
  [[nodiscard]] bool holds_infinity() const { return holds(HUGE_VAL) || holds(-HUGE_VAL); }
  [[nodiscard]] bool is_finite() const { return has_numbers() && !nan && !holds_infinity(); }
  /// The greatest magnitude of an end that is finite; 0 if neither is.
  [[nodiscard]] BigFloat size() const;
};

Enclosure hull(const Enclosure& a, const Enclosure& b);
Enclosure plus_or_minus(Enclosure a, const BigFloat& error);
/// Each value times 1 + e, for every |e| up to `error`.
Enclosure times_one_plus_or_minus(Enclosure a, const BigFloat& error);

Enclosure operator-(const Enclosure& a);
Enclosure operator+(const Enclosure& a, const Enclosure& b);
Enclosure operator*(const Enclosure& a, const Enclosure& b);
Enclosure operator/(const Enclosure& a, const Enclosure& b);

/// All that the primitive gives over the reals. One of one operand ignores `b`. Nothing where the
/// operands hold a pole or a jump of tan, pow, atan2 or remainder.
std::optional<Enclosure> image(Primitive primitive, const Enclosure& a, const Enclosure& b);

/// What `cast` makes of a real number.
BigFloat cast(const BigFloat& value, Type type);

/// The greatest power of two that divides the one value; infinity for zero, and 0 if there are
/// more.
BigFloat quantum(const Enclosure& a);

}  // namespace assay::oracle::reference
