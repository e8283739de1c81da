#include "oracle/reference/bounds/enclosure.h"

#include "oracle/encoding.h"

namespace assay::oracle::reference {
namespace {

using MpfrFunction = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);

BigFloat call(MpfrFunction function, const BigFloat& x) {
  BigFloat result;
  function(result.backend().data(), x.backend().data(), MPFR_RNDN);
  return result;
}

/// For a function that is monotonic in each operand.
template <class Function>
Enclosure over_corners(const Enclosure& a, const Enclosure& b, Function function) {
  Enclosure result{.nan = a.nan || b.nan};
  if (!a.has_numbers() || !b.has_numbers()) return result;
  for (const BigFloat& x : {a.low, a.high}) {
    for (const BigFloat& y : {b.low, b.high}) result = hull(result, Enclosure::of(function(x, y)));
  }
  return result;
}

/// For one that is monotonic on its domain, and NaN outside it.
Enclosure over_ends(MpfrFunction function, Enclosure a, double least = -HUGE_VAL,
                    double greatest = HUGE_VAL) {
  if (!a.has_numbers()) return a;
  a = {max(a.low, BigFloat(least)), min(a.high, BigFloat(greatest)),
       a.nan || a.low < least || a.high > greatest};
  return over_corners(a, Enclosure::of(0),
                      [&](const BigFloat& x, const BigFloat&) { return call(function, x); });
}

Enclosure magnitudes(const Enclosure& a) {
  if (!a.has_numbers()) return a;
  return {a.holds(0) ? BigFloat(0) : min(abs(a.low), abs(a.high)), max(abs(a.low), abs(a.high)),
          a.nan};
}

/// Whether it holds (offset + k * period) * pi for some whole k.
bool holds_angle(const Enclosure& a, double offset, double period) {
  const BigFloat pi = acos(BigFloat(-1));
  return ceil((a.low / pi - offset) / period) <= floor((a.high / pi - offset) / period);
}

/// `crest` is where it is 1, in multiples of pi.
Enclosure wave(MpfrFunction function, const Enclosure& a, double crest) {
  if (a.low >= a.high) return over_ends(function, a);
  if (a.holds_infinity()) return {-1, 1, true};
  Enclosure result = over_ends(function, a);
  if (holds_angle(a, crest, 2)) result.high = 1;
  if (holds_angle(a, crest + 1, 2)) result.low = -1;
  return result;
}

Enclosure comparison(Primitive primitive, const Enclosure& a, const Enclosure& b) {
  Enclosure outcomes;
  const auto may_be = [&](bool possible, bool less, bool same, bool greater) {
    const bool holds = primitive == Primitive::eq   ? same
                       : primitive == Primitive::ne ? !same
                       : primitive == Primitive::lt ? less
                                                    : !greater;
    if (possible) outcomes = hull(outcomes, Enclosure::of(holds ? 1 : 0));
  };
  const bool numbers = a.has_numbers() && b.has_numbers();
  may_be(numbers && a.low < b.high, true, false, false);
  may_be(numbers && a.low <= b.high && b.low <= a.high, false, true, false);
  // Only `ne` holds of a NaN, as of a greater number.
  may_be((numbers && a.high > b.low) || a.nan || b.nan, false, false, true);
  return outcomes;
}

std::optional<Enclosure> where_continuous(Primitive primitive, const Enclosure& a,
                                          const Enclosure& b) {
  if (!a.is_finite() || !b.is_finite()) return std::nullopt;
  if (primitive == Primitive::tan && !holds_angle(a, 0.5, 1)) return over_ends(mpfr_tan, a);
  if (primitive == Primitive::pow && (a.low > 0 || (!a.holds(0) && b.is_point())))
    return over_corners(a, b, [](const BigFloat& x, const BigFloat& y) { return pow(x, y); });
  if (primitive == Primitive::atan2 && (!a.holds(0) || b.low > 0))
    return over_corners(a, b, [](const BigFloat& y, const BigFloat& x) { return atan2(y, x); });
  if (primitive != Primitive::remainder || b.holds(0)) return std::nullopt;
  const Enclosure times = over_ends(mpfr_rint_floor, a / b);
  return times.is_point() ? std::optional(a + -(times * b)) : std::nullopt;
}

}  // namespace

Enclosure Enclosure::of(const BigFloat& value) {
  return isnan(value) ? Enclosure{.nan = true} : Enclosure{value, value};
}

BigFloat Enclosure::size() const {
  const auto finite = [](const BigFloat& end) { return isinf(end) ? BigFloat(0) : abs(end); };
  return max(finite(low), finite(high));
}

Enclosure hull(const Enclosure& a, const Enclosure& b) {
  return {min(a.low, b.low), max(a.high, b.high), a.nan || b.nan};
}

Enclosure plus_or_minus(Enclosure a, const BigFloat& error) {
  if (!isinf(a.low)) a.low -= error;
  if (!isinf(a.high)) a.high += error;
  return a;
}

Enclosure times_one_plus_or_minus(Enclosure a, const BigFloat& error) {
  if (!isinf(a.low)) a.low -= abs(a.low) * error;
  if (!isinf(a.high)) a.high += abs(a.high) * error;
  return a;
}

Enclosure operator-(const Enclosure& a) { return {-a.high, -a.low, a.nan}; }

Enclosure operator+(const Enclosure& a, const Enclosure& b) {
  return over_corners(a, b, std::plus());
}

Enclosure operator*(const Enclosure& a, const Enclosure& b) {
  Enclosure product = over_corners(a, b, std::multiplies());
  for (const auto& [one, other] : {std::tie(a, b), std::tie(b, a)}) {
    if (!one.holds(0)) continue;
    product.nan = product.nan || other.holds_infinity();
    if (other.low < other.high) product = hull(product, Enclosure::of(0));
  }
  return product;
}

Enclosure operator/(const Enclosure& a, const Enclosure& b) {
  if (!b.holds(0)) return a * over_corners(Enclosure::of(1), b, std::divides());
  // The two zeros are equal, so either infinity may come.
  if (!a.has_numbers() || (a.low == 0 && a.high == 0 && b.low == b.high)) return {.nan = true};
  return {-HUGE_VAL, HUGE_VAL,
          a.nan || b.nan || a.holds(0) || (a.holds_infinity() && b.holds_infinity())};
}

std::optional<Enclosure> image(Primitive primitive, const Enclosure& a, const Enclosure& b) {
  switch (primitive) {
    case Primitive::add: return a + b;
    case Primitive::sub: return a + -b;
    case Primitive::mul: return a * b;
    case Primitive::div: return a / b;
    case Primitive::neg: return -a;
    case Primitive::abs: return magnitudes(a);
    case Primitive::square: return over_ends(mpfr_sqr, magnitudes(a));
    case Primitive::maximum:
      return over_corners(a, b, [](const BigFloat& x, const BigFloat& y) { return max(x, y); });
    case Primitive::minimum: return -*image(Primitive::maximum, -a, -b);
    case Primitive::floor: return over_ends(mpfr_rint_floor, a);
    case Primitive::round: return over_ends(mpfr_rint, a);
    case Primitive::sqrt: return over_ends(mpfr_sqrt, a, 0);
    case Primitive::exp: return over_ends(mpfr_exp, a);
    case Primitive::exp2: return over_ends(mpfr_exp2, a);
    case Primitive::expm1: return over_ends(mpfr_expm1, a);
    case Primitive::log: return over_ends(mpfr_log, a, 0);
    case Primitive::log2: return over_ends(mpfr_log2, a, 0);
    case Primitive::log1p: return over_ends(mpfr_log1p, a, -1);
    case Primitive::sin: return wave(mpfr_sin, a, 0.5);
    case Primitive::cos: return wave(mpfr_cos, a, 0);
    case Primitive::asin: return over_ends(mpfr_asin, a, -1, 1);
    case Primitive::acos: return over_ends(mpfr_acos, a, -1, 1);
    case Primitive::sinh: return over_ends(mpfr_sinh, a);
    case Primitive::cosh: return over_ends(mpfr_cosh, magnitudes(a));
    case Primitive::tanh: return over_ends(mpfr_tanh, a);
    case Primitive::erf: return over_ends(mpfr_erf, a);
    case Primitive::promote: return a;
    default:
      return is_comparison(primitive) ? comparison(primitive, a, b)
                                      : where_continuous(primitive, a, b);
  }
}

BigFloat cast(const BigFloat& value, Type type) {
  if (type == Type::boolean) return value != 0 ? 1 : 0;
  if (!is_float(type))
    return min(max(trunc(value), BigFloat(static_cast<long double>(least_value(type)))),
               BigFloat(static_cast<long double>(greatest_value(type))));
  const FloatFormat format = format_of(type);
  const BigFloat greatest = greatest_finite(format);
  const BigFloat beyond = format.saturates ? greatest : BigFloat(HUGE_VAL);
  BigFloat least_normal = ldexp(BigFloat(1), format.min_exponent);
  if (format.is_scale && value < least_normal) return least_normal;
  if (value < 0) return -cast(-value, type);
  if (value == 0 || isinf(value)) return min(value, beyond);
  const BigFloat spacing = ldexp(
      BigFloat(1), std::max<int64_t>(ilogb(value), format.min_exponent) - format.precision + 1);
  const BigFloat nearest = call(mpfr_rint, value / spacing) * spacing;
  return nearest > greatest ? beyond : nearest;
}

BigFloat quantum(const Enclosure& a) {
  if (!a.is_point() || a.holds_infinity()) return 0;
  if (a.low == 0) return HUGE_VAL;
  return ldexp(BigFloat(1), ilogb(a.low) + 1 - mpfr_min_prec(a.low.backend().data()));
}

}  // namespace assay::oracle::reference
