#include "oracle/reference/number.h"

#include <optional>

#include "oracle/encoding.h"

namespace assay::oracle {
namespace {

using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
using Binary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

Binary binary_function(Primitive primitive) {
  switch (primitive) {
    case Primitive::add: return mpfr_add;
    case Primitive::sub: return mpfr_sub;
    case Primitive::mul: return mpfr_mul;
    case Primitive::pow: return mpfr_pow;
    case Primitive::atan2: return mpfr_atan2;
    default: return mpfr_div;
  }
}

Unary unary_function(Primitive primitive) {
  switch (primitive) {
    case Primitive::sqrt: return mpfr_sqrt;
    case Primitive::exp: return mpfr_exp;
    case Primitive::log: return mpfr_log;
    case Primitive::log1p: return mpfr_log1p;
    case Primitive::exp2: return mpfr_exp2;
    case Primitive::expm1: return mpfr_expm1;
    case Primitive::log2: return mpfr_log2;
    case Primitive::sin: return mpfr_sin;
    case Primitive::cos: return mpfr_cos;
    case Primitive::tan: return mpfr_tan;
    case Primitive::asin: return mpfr_asin;
    case Primitive::acos: return mpfr_acos;
    case Primitive::sinh: return mpfr_sinh;
    case Primitive::cosh: return mpfr_cosh;
    case Primitive::floor: return mpfr_rint_floor;
    case Primitive::round: return mpfr_rint_roundeven;
    case Primitive::tanh: return mpfr_tanh;
    case Primitive::erf: return mpfr_erf;
    default: throw Bug("not a function of one real");
  }
}

/// Completes a number whose `low` was rounded to nearest; `error` is MPFR's ternary value.
void bracket(Number& number, int error) {
  number.high = number.low;
  number.point = error == 0;
  if (error > 0) mpfr_nextbelow(number.low);
  if (error < 0) mpfr_nextabove(number.high);
}

bool is_infinite(const Number& number) { return number.point && mpfr_inf_p(number.low) != 0; }
bool is_zero(const Number& number) { return number.point && mpfr_zero_p(number.low) != 0; }

/// Reducing it by a period would take more digits than there is time for.
bool is_huge(const Float& end) { return mpfr_regular_p(end) != 0 && mpfr_get_exp(end) > 1 << 16; }

std::optional<Rational> exactly(const Number& number) {
  constexpr long greatest_exponent = 1 << 14;
  if (number.rational) return *number.rational;
  if (!number.point || mpfr_number_p(number.low) == 0) return std::nullopt;
  if (!is_zero(number) && std::abs(mpfr_get_exp(number.low)) > greatest_exponent) return {};
  Rational value;
  mpfr_get_q(value.backend().data(), number.low);
  return value;
}

long double cast_end(const Float& end, Type type) {
  Float scaled = end;
  if (!is_float(type)) {
    mpfr_trunc(scaled, scaled);
    return cast_value(mpfr_get_ld(scaled, MPFR_RNDZ), type);
  }
  const FloatFormat format = format_of(type);
  if (mpfr_regular_p(end) != 0) {
    const long spacing =
        std::max<long>(mpfr_get_exp(end) - 1, format.min_exponent) - (format.precision - 1);
    mpfr_mul_2si(scaled, scaled, -spacing, MPFR_RNDN);
    mpfr_roundeven(scaled, scaled);
    mpfr_mul_2si(scaled, scaled, spacing, MPFR_RNDN);
  }
  const long double nearest = mpfr_get_ld(scaled, MPFR_RNDN);
  if (format.saturates) return rounded(nearest, format);
  if (!(std::abs(nearest) > greatest_finite(format))) return nearest;
  return std::copysign(HUGE_VALL, nearest);
}

}  // namespace

Float::Float(mpfr_prec_t precision) : limbs_(mpfr_custom_get_size(precision) / sizeof(mp_limb_t)) {
  mpfr_custom_init_set(&value_, MPFR_ZERO_KIND, 0, precision, limbs_.data());
}

Float::Float(const Float& other) : limbs_(other.limbs_), value_(other.value_) {
  mpfr_custom_move(&value_, limbs_.data());
}

Float& Float::operator=(const Float& other) {
  if (this == &other) return *this;
  limbs_ = other.limbs_;
  value_ = other.value_;
  mpfr_custom_move(&value_, limbs_.data());
  return *this;
}

bool is_nan(const Number& number) { return mpfr_nan_p(number.low) != 0; }

Integer integer_of(const Number& number) {
  ensure(number.point, "integers are exact");
  Integer value;
  mpfr_get_z(value.backend().data(), number.low, MPFR_RNDN);
  return value;
}

Number BigArithmetic::from(long double value) const {
  Number number = blank();
  const auto narrow = static_cast<double>(value);  // mpfr_set_d is several times faster.
  bracket(number, narrow == value ? mpfr_set_d(number.low, narrow, MPFR_RNDN)
                                  : mpfr_set_ld(number.low, value, MPFR_RNDN));
  return number;
}

Number BigArithmetic::from(const Integer& value) const {
  Number number = blank();
  bracket(number, mpfr_set_z(number.low, value.backend().data(), MPFR_RNDN));
  return number;
}

Number BigArithmetic::from(const Rational& value) const {
  Number number = blank();
  bracket(number, mpfr_set_q(number.low, value.backend().data(), MPFR_RNDN));
  // Repeated squaring would otherwise double its length without end.
  const bool short_enough = msb(abs(numerator(value)) + denominator(value)) < 4 * last_precision;
  if (!number.point && short_enough) number.rational = std::make_shared<Rational>(value);
  return number;
}

Number BigArithmetic::from(const std::string& text) const {
  Number number = blank();
  bracket(number, text == "pi" ? mpfr_const_pi(number.low, MPFR_RNDN)
                               : mpfr_strtofr(number.low, text.c_str(), nullptr, 10, MPFR_RNDN));
  if (number.point || text == "pi" || precision_ == first_precision) return number;

  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  int exponent = mark < text.size() ? std::stoi(text.substr(mark + 1)) : 0;
  exponent -= static_cast<int>(mark - std::min(text.find('.'), mark - 1) - 1);
  Integer digits = 0;
  for (const char digit : text.substr(0, mark)) {
    if (digit >= '0' && digit <= '9') digits = digits * 10 + (digit - '0');
  }
  if (text.starts_with('-')) digits = -digits;
  const Integer scale = pow(Integer(10), static_cast<unsigned>(std::abs(exponent)));
  return from(exponent < 0 ? Rational(Rational(digits) / scale) : Rational(digits * scale));
}

void BigArithmetic::give_up() {
  if (precision_ < last_precision) throw Undecided{};
  guessed = true;
}

int BigArithmetic::compare(const Number& a, const Number& b) {
  if (mpfr_less_p(a.high, b.low) != 0) return -1;
  if (mpfr_greater_p(a.low, b.high) != 0) return 1;
  if (a.point && b.point) return 0;
  // An enclosure that reaches infinity still holds a finite number.
  if (is_infinite(a)) return mpfr_sgn(a.low);
  if (is_infinite(b)) return -mpfr_sgn(b.low);
  const auto left = exactly(a);
  const auto right = exactly(b);
  if (left && right) return *left < *right ? -1 : *left > *right ? 1 : 0;
  give_up();
  return 0;
}

/// `a`, once it is known on which side of `edge` it lies; or else the edge itself.
Number BigArithmetic::decided_against(const Number& a, long double edge) {
  return a.point || compare(a, from(edge)) != 0 ? a : from(edge);
}

Number BigArithmetic::enclose(Primitive primitive, const Number& a, const Number& b) const {
  const Binary function = binary_function(primitive);
  Number result = blank();
  if (a.point && b.point) {
    bracket(result, function(result.low, a.low, b.low, MPFR_RNDN));
  } else if (primitive == Primitive::add || primitive == Primitive::sub) {
    const bool adding = primitive == Primitive::add;
    function(result.low, a.low, adding ? b.low : b.high, MPFR_RNDD);
    function(result.high, a.high, adding ? b.high : b.low, MPFR_RNDU);
  } else {
    mpfr_set_inf(result.low, 1);
    mpfr_set_inf(result.high, -1);
    Float corner(precision_);
    for (const Float* x : {&a.low, &a.high}) {
      for (const Float* y : {&b.low, &b.high}) {
        if ((a.point && x == &a.high) || (b.point && y == &b.high)) continue;
        const int error = function(corner, *x, *y, MPFR_RNDD);
        mpfr_min(result.low, result.low, corner, MPFR_RNDD);
        if (error != 0) mpfr_nextabove(corner);
        mpfr_max(result.high, result.high, corner, MPFR_RNDU);
      }
    }
  }
  return result;
}

Number BigArithmetic::remainder(const Number& a, const Number& b) {
  const Number zero = from(0.0L);
  if (is_infinite(a) || compare(b, zero) == 0) return from(std::nanl(""));
  Number rest = a;
  if (a.point && b.point && !is_huge(a.low)) {
    bracket(rest, mpfr_fmod(rest.low, a.low, b.low, MPFR_RNDN));
  } else if (!is_infinite(b)) {
    const Number times = to_whole(Primitive::floor, combine(Primitive::div, a, b));
    return combine(Primitive::sub, a, combine(Primitive::mul, times, b));
  }
  return compare(rest, zero) == -compare(b, zero) ? combine(Primitive::add, rest, b) : rest;
}

/// Once the cases are told apart, the power is monotonic in each operand.
Number BigArithmetic::power(Number a, Number b) {
  if (!is_nan(a)) a = decided_against(a, 0);
  const auto is_special = [](const Number& x) { return is_nan(x) || is_infinite(x); };
  if (is_special(b)) a = decided_against(decided_against(a, 1), -1);
  if (is_special(a) || is_zero(a)) b = decided_against(b, 0);
  if (!b.point && mpfr_signbit(a.high) != 0 && !is_nan(a)) {
    const Number nearest = to_whole(Primitive::round, b);
    if (compare(b, nearest) == 0) b = nearest;
  }
  Number result = enclose(Primitive::pow, a, b);
  if (mpfr_greater_p(result.low, result.high) != 0) return from(std::nanl(""));
  result.point = result.point || mpfr_equal_p(result.low, result.high) != 0;
  return result;
}

Number BigArithmetic::combine(Primitive primitive, const Number& a, const Number& b) {
  if (primitive == Primitive::pow) return power(a, b);
  if (is_nan(a) || is_nan(b)) return is_nan(a) ? a : b;
  if (primitive == Primitive::remainder) return remainder(a, b);
  if (primitive == Primitive::atan2) {
    // Within a quadrant it is monotonic in each operand.
    Number angle = enclose(primitive, decided_against(a, 0), decided_against(b, 0));
    angle.point = mpfr_equal_p(angle.low, angle.high) != 0;
    return angle;
  }
  const bool additive = primitive == Primitive::add || primitive == Primitive::sub;
  const bool dividing = primitive == Primitive::div;
  if (dividing && !b.point && compare(b, from(0.0L)) == 0) return combine(primitive, a, from(0.0L));

  // Beside an infinity, or a zero factor, only the sign of the other operand counts.
  const auto dominates = [&](const Number& x) {
    return is_infinite(x) || (!additive && is_zero(x));
  };
  if (dominates(a) || dominates(b)) {
    const bool sign_matters =
        !additive && (is_infinite(a) || (dividing ? is_zero(b) : is_infinite(b)));
    const auto placeholder = [&](const Number& x) {
      if (x.point) return x;
      const int sign = sign_matters ? compare(x, from(0.0L)) : mpfr_sgn(x.high) > 0 ? 1 : -1;
      return from(static_cast<long double>(sign));
    };
    return enclose(primitive, placeholder(a), placeholder(b));
  }

  Number result = enclose(primitive, a, b);
  // Rationals are slow, and needed only for ties, which the first precision leaves undecided.
  if (result.point || precision_ == first_precision || !(dividing || a.rational || b.rational)) {
    return result;
  }
  const auto x = exactly(a);
  const auto y = exactly(b);
  if (!x || !y) return result;
  if (additive) return from(primitive == Primitive::add ? Rational(*x + *y) : Rational(*x - *y));
  return from(dividing ? Rational(*x / *y) : Rational(*x * *y));
}

Number BigArithmetic::extreme(bool greater, const Number& a, const Number& b) const {
  if (is_nan(a) || is_nan(b)) return is_nan(a) ? a : b;
  if (mpfr_greaterequal_p(a.low, b.high) != 0) return greater ? a : b;
  if (mpfr_greaterequal_p(b.low, a.high) != 0) return greater ? b : a;
  if (a.rational && b.rational) return (*a.rational > *b.rational) == greater ? a : b;
  const Binary function = greater ? mpfr_max : mpfr_min;
  Number result = blank();
  function(result.low, a.low, b.low, MPFR_RNDD);
  function(result.high, a.high, b.high, MPFR_RNDU);
  return result;
}

/// Floor or round.
Number BigArithmetic::to_whole(Primitive primitive, const Number& a) {
  const Unary function = unary_function(primitive);
  Number low = blank();
  Number high = blank();
  bracket(low, function(low.low, a.low, MPFR_RNDN));
  bracket(high, function(high.low, a.high, MPFR_RNDN));
  if (a.point || mpfr_equal_p(low.low, high.low) != 0) return high;
  const Number next = combine(Primitive::add, low, from(1.0L));
  if (!next.point || mpfr_equal_p(next.low, high.low) == 0) return {low.low, high.high};
  const Number edge =
      primitive == Primitive::floor ? high : combine(Primitive::add, low, from(0.5L));
  const int side = compare(a, edge);
  if (side != 0) return side < 0 ? low : high;
  return primitive == Primitive::floor || integer_of(high) % 2 == 0 ? high : low;
}

/// The sine or the cosine of an enclosure. Neither is ever steeper than 1.
Number BigArithmetic::wave(Primitive primitive, const Number& a) const {
  Float width(precision_);
  mpfr_sub(width, a.high, a.low, MPFR_RNDU);
  if (is_huge(a.low) || mpfr_number_p(width) == 0 || mpfr_cmp_ui(width, 1) > 0)
    return {from(-1.0L).low, from(1.0L).low};
  Number result = blank();
  bracket(result, unary_function(primitive)(result.low, a.low, MPFR_RNDN));
  mpfr_sub(result.low, result.low, width, MPFR_RNDD);
  mpfr_add(result.high, result.high, width, MPFR_RNDU);
  result.point = false;
  return result;
}

Number BigArithmetic::apply(Primitive primitive, const Number& a) {
  if (is_nan(a) || primitive == Primitive::promote) return a;
  if (primitive == Primitive::neg) return combine(Primitive::mul, a, from(-1.0L));
  if (primitive == Primitive::abs || primitive == Primitive::square) {
    Number size = extreme(true, a, apply(Primitive::neg, a));
    if (mpfr_sgn(size.low) <= 0) mpfr_set_zero(size.low, 1);
    if (size.point) size.high = size.low;
    return primitive == Primitive::abs ? size : combine(Primitive::mul, size, size);
  }
  const bool smooth_here = a.point && !is_huge(a.low);
  // What is left for the end is monotonic, once it is known to be inside its domain or outside.
  Number x = a;
  switch (primitive) {
    case Primitive::floor:
    case Primitive::round: return to_whole(primitive, a);
    case Primitive::sin:
    case Primitive::cos:
      if (smooth_here) break;
      return wave(primitive, a);
    case Primitive::tan:
      if (smooth_here) break;
      return combine(Primitive::div, wave(Primitive::sin, a), wave(Primitive::cos, a));
    case Primitive::sqrt:
    case Primitive::log:
    case Primitive::log2: x = decided_against(a, 0); break;
    case Primitive::log1p: x = decided_against(a, -1); break;
    case Primitive::asin:
    case Primitive::acos: x = decided_against(decided_against(a, 1), -1); break;
    case Primitive::cosh: x = apply(Primitive::abs, a); break;
    default: break;
  }
  const Unary function = unary_function(primitive);
  Number result = blank();
  if (x.point) {
    bracket(result, function(result.low, x.low, MPFR_RNDN));
    return result;
  }
  const bool falling = primitive == Primitive::acos;
  function(result.low, falling ? x.high : x.low, MPFR_RNDD);
  function(result.high, falling ? x.low : x.high, MPFR_RNDU);
  return is_nan(result) ? from(std::numeric_limits<long double>::quiet_NaN()) : result;
}

long double BigArithmetic::cast(const Number& a, Type type) {
  if (type == Type::boolean) return is_nan(a) || compare(a, from(0.0L)) != 0 ? 1 : 0;
  const long double high = cast_end(a.high, type);
  if (a.point) return high;
  const long double low = cast_end(a.low, type);
  if (low == high) return high;
  give_up();
  // Take it for a tie, or for the whole number that it straddles.
  if (is_float(type)) return cast_value((low + high) / 2, type);
  return std::abs(low) > std::abs(high) ? low : high;
}

}  // namespace assay::oracle
