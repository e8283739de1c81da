#include "oracle/fast/primitives.h"

#include "oracle/fast/free_bits.h"
#include "oracle/fast/functions.h"

namespace assay::oracle {
namespace {

using enum Primitive;

template <class Real>
Interval<Real> outcomes(bool may_fail, bool may_hold) {
  return {may_fail ? Real{0} : Real{1}, may_hold ? Real{1} : Real{0}, false};
}

template <class Real>
Interval<Real> compared(Primitive comparison, const Interval<Real>& a, const Interval<Real>& b) {
  const bool numbers = a.has_numbers() && b.has_numbers();
  const bool less = numbers && a.low < b.high;
  const bool greater = numbers && a.high > b.low;
  const bool equal = numbers && a.low <= b.high && b.low <= a.high;
  const bool unordered = a.nan || b.nan;
  switch (comparison) {
    case eq: return outcomes<Real>(less || greater || unordered, equal);
    case ne: return outcomes<Real>(equal, less || greater || unordered);
    case lt: return outcomes<Real>(equal || greater || unordered, less);
    default: return outcomes<Real>(greater || unordered, less || equal);
  }
}

/// The primitive over the reals, with no rounding.
template <class Real>
Interval<Real> image(Primitive primitive, const Interval<Real>& a, const Interval<Real>& b) {
  switch (primitive) {
    case add: return a + b;
    case sub: return a - b;
    case mul: return a * b;
    case div: return a / b;
    case neg: return -a;
    case abs: return absolute(a);
    case square: return squared(a);
    case maximum: return greater_of(a, b);
    case minimum: return -greater_of(-a, -b);
    case sqrt: return square_root(a);
    case exp: return exponential(a);
    case log: return logarithm(a);
    case eq:
    case ne:
    case lt:
    case le: return compared(primitive, a, b);
    case promote: return a;
    default: return function_image(primitive, a, b);
  }
}

template <class Real>
Estimate<Real> chosen(const Operands<Real>& operands, const ErrorModel& error_model) {
  const Estimate<Real>& condition = *operands[0];
  const Estimate<Real>& if_true = *operands[1];
  const Estimate<Real>& if_false = *operands[2];
  if (condition.admitted.is_point()) return condition.admitted.low != 0 ? if_true : if_false;
  const Estimate<Real> a = settled(if_true, error_model);
  const Estimate<Real> b = settled(if_false, error_model);
  const Interval<Real> exact = !condition.exact.is_point() ? hull(a.exact, b.exact)
                               : condition.exact.low != 0  ? a.exact
                                                           : b.exact;
  Estimate<Real> either = Estimate<Real>::of(exact, hull(a.admitted, b.admitted));
  const auto width = [](const Interval<Real>& x) { return x.low < x.high ? x.high - x.low : 0; };
  either.fringe = std::max(width(a.admitted), width(b.admitted));
  return either;
}

WideInt integer_root(WideInt value) {
  auto root = static_cast<WideInt>(std::sqrt(static_cast<long double>(value)));
  while (root * root > value) --root;
  return root;
}

uint64_t integer_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent > 0; exponent /= 2, base *= base) power *= exponent % 2 == 1 ? base : 1;
  return power;
}

/// Right in the low 64 bits.
WideInt integer_result(Primitive primitive, Type type, WideInt x, WideInt y) {
  const int width = 8 * byte_size(type);
  const int places = y < 0 || y > width ? width : static_cast<int>(y);
  switch (primitive) {
    case add: return x + y;
    case sub: return x - y;
    case div: return x / y;
    case remainder: return x % y + (x % y != 0 && (x < 0) != (y < 0) ? y : 0);
    case neg: return -x;
    case abs: return x < 0 ? -x : x;
    case sqrt: return integer_root(x);
    case log2: return std::bit_width(static_cast<uint64_t>(x)) - 1;
    case pow: return integer_power(static_cast<uint64_t>(x), static_cast<uint64_t>(y));
    case bitwise_and: return x & y;
    case bitwise_or: return x | y;
    case bitwise_xor: return x ^ y;
    case shift_left: return x << places;
    case shift_right: return x >> places;
    default: return static_cast<uint64_t>(x) * static_cast<uint64_t>(y);
  }
}

template <class Real>
[[gnu::noinline]] std::optional<Interval<Real>> integer_image(Primitive primitive, Type type,
                                                              const Interval<Real>& a,
                                                              const Interval<Real>& b) {
  const bool undefined = ((primitive == div || primitive == remainder) && b.is_zero()) ||
                         (primitive == sqrt && a.high < 0) || (primitive == log2 && a.high < 1) ||
                         (primitive == pow && b.high < 0);
  if (undefined) return std::nullopt;
  if (!a.is_point() || !b.is_point()) {
    const bool as_reals = primitive <= minimum || primitive == sqrt;
    return within_type(as_reals ? image(primitive, a, b) : Interval<Real>::anything(), type);
  }
  const WideInt result = integer_result(primitive, type, to_wide_int(a.low), to_wide_int(b.low));
  return Interval<Real>::of(checked_integer(from_wide_int<Real>(wrapped(result, type))));
}

template <class Real>
std::optional<Estimate<Real>> with_free_bits(Primitive primitive, Type type,
                                             const Estimate<Real>& a, const Estimate<Real>& b) {
  if ((a.deferred.free_bits | b.deferred.free_bits) == 0) return std::nullopt;
  const auto left = KnownBits::of(a);
  const auto right = KnownBits::of(b);
  if (!left || !right || (primitive == shift_right && a.admitted.low < 0)) return std::nullopt;
  const auto moved = moved_bits(primitive, *left, *right);
  return moved ? moved->template as<Real>(type) : std::nullopt;
}

/// A division may be a reciprocal, rounded, and a product.
template <class Real>
[[gnu::always_inline]] inline Estimate<Real> quotient_of(const Estimate<Real>& a,
                                                         const Estimate<Real>& b,
                                                         const ErrorModel& error_model) {
  const Interval<Real> divisor = charged(b, error_model);
  const Interval<Real> one = Interval<Real>::of(1);
  Interval<Real> inverse = one / divisor;
  // __fdividef is good to 2 ulp.
  inverse = error_model.approximates()
                ? with_error<Real>(inverse, 4 * error_model.working.unit, error_model.working)
                : maybe_rounded(inverse, error_model.working);
  Estimate<Real> quotient = product_of(a, Estimate<Real>::of(one, inverse), error_model);
  quotient.exact = a.exact / b.exact;
  if (divisor.is_zero()) {
    quotient.admitted = charged(a, error_model) / divisor;
    quotient.deferred.open = false;
    quotient.fringe = 0;
  }
  return quotient;
}

/// __sinf and __cosf: an absolute 2^-21.19, and the rounding of the angle to a number of turns.
template <class Real>
Real fast_wave_error(const Interval<Real>& angle) {
  return 4.2e-7 + 0x1p-22 * angle.finite_magnitude();
}

/// __log2f's absolute error near 1.
constexpr double fast_log2_error = 0x1p-22;

/// What else the GPU's fast intrinsics may give, for the functions whose error is not relative.
template <class Real>
Interval<Real> with_fast_math(Primitive primitive, const Interval<Real>& a, const Interval<Real>& b,
                              const Interval<Real>& result, const ErrorModel& error_model) {
  const auto wave = [&](Primitive which) {
    return widened(image(which, a, a), fast_wave_error(a));
  };
  const Real library = error_model.library();
  switch (primitive) {
    case log: return widened<Real>(result, log_error(error_model));
    case log2: return widened<Real>(result, fast_log2_error);
    case sin:
    case cos: return widened(result, fast_wave_error(a));
    case tan: return hull(result, with_error(wave(sin) / wave(cos), library, error_model.working));
    case pow: {
      // exp2(b log2 a). That is NaN for a negative base, which stays a fault.
      if (!(a.low > 0) || !a.is_finite() || !b.is_finite()) return result;
      const Real exponent =
          b.magnitude() * (fast_log2_error + library * image(log2, a, a).magnitude());
      return with_error(result, std::expm1(std::min(exponent, Real{0.5})), error_model.working);
    }
    default: return result;
  }
}

template <class Real>
Interval<Real> with_function_error(Primitive primitive, const Interval<Real>& a,
                                   const Interval<Real>& b, const Interval<Real>& result,
                                   const ErrorModel& error_model) {
  Real relative = error_model.library();
  if (primitive == exp) {
    // Beyond this the result has underflowed or overflowed anyway.
    relative = exp_error(std::min(a.finite_magnitude(), Real{200}), error_model);
  }
  if (primitive == tanh && error_model.approximates()) relative = 0x1p-11;  // tanh.approx.f32
  const Interval<Real> admitted = with_error(result, relative, error_model.working);
  return error_model.approximates() ? with_fast_math(primitive, a, b, admitted, error_model)
                                    : admitted;
}

template <class Real>
[[gnu::always_inline]] inline Estimate<Real> float_result(Primitive primitive,
                                                          const Estimate<Real>& a,
                                                          const Estimate<Real>& b,
                                                          const ErrorModel& error_model) {
  switch (primitive) {
    case add:
    case sub: {
      // Regrouping is admitted among a few neighbours, or a long chain would loosen every bound.
      constexpr Real most_regrouped = 64;
      const auto sum = sum_of(a, primitive == add ? b : negated(b), false, error_model);
      return !sum.deferred.reduction && sum.deferred.terms > most_regrouped
                 ? settled(sum, error_model)
                 : sum;
    }
    case mul: return product_of(a, b, error_model);
    case div: return quotient_of(a, b, error_model);
    case neg: return negated(a);
    case square: {
      const Estimate<Real> x = settled(a, error_model);
      const auto size = Estimate<Real>::of(absolute(x.exact), absolute(x.admitted));
      return product_of(size, size, error_model);
    }
    case promote:
      return Estimate<Real>::of(a.exact, maybe_rounded(a.admitted, error_model.working));
    default: break;
  }
  const Interval<Real> x = charged(a, error_model);
  const Interval<Real> y = charged(b, error_model);
  const Interval<Real> exact = image(primitive, a.exact, b.exact);
  const Interval<Real> admitted = x == a.exact && y == b.exact ? exact : image(primitive, x, y);
  const bool rounds = primitive == sqrt || primitive == remainder || is_transcendental(primitive);
  Estimate<Real> result = Estimate<Real>::of(
      exact, rounds ? with_function_error(primitive, x, y, admitted, error_model) : admitted);
  if (has_jumps(primitive)) result.fringe = fringe_of(primitive, x, y, result.admitted);
  return result;
}

template <class Real>
Interval<Real> cast_interval(const Interval<Real>& a, Type from, Type to) {
  if (to == Type::boolean) return compared(ne, a, Interval<Real>::of(0));
  if (!is_float(from) && !is_float(to)) {
    if (!a.is_point()) return within_type(a, to);
    return Interval<Real>::of(
        checked_integer(from_wide_int<Real>(wrapped(to_wide_int(a.low), to))));
  }
  Interval<Real> result = a;
  if (a.has_numbers()) {
    result.high = cast_value(a.high, to);
    result.low = a.low == a.high ? result.high : cast_value(a.low, to);
  }
  if (is_float(to) && a.nan && !format_of(to).has_nan) {
    result.nan = false;
    return hull(result, Interval<Real>::of(cast_value<Real>(NAN, to)));
  }
  if (is_float(to)) return result;
  if (a.nan) result = hull(result, Interval<Real>::of(0));
  return {checked_integer(result.low), checked_integer(result.high), false};
}

template <class Real>
Interval<Real> reinterpreted_interval(const Interval<Real>& a, Type from, Type to, bool is_given) {
  const Interval<Real> any = Interval<Real>::anything();
  if (is_float(to))
    return a.is_point() ? Interval<Real>::of(
                              static_cast<Real>(value_of_pattern(static_cast<uint64_t>(a.low), to)))
                        : any;
  if (byte_size(to) == 8) checked_integer(Real{0x1p53});
  if (a.nan || (a.holds(0) && !(is_given && a.is_point()))) return within_type(any, to);
  // Within one sign, patterns rise with magnitudes.
  const auto pattern = [&](Real end) {
    return static_cast<Real>(pattern_of(cast_value(end, from), from));
  };
  return {std::min(pattern(a.low), pattern(a.high)), std::max(pattern(a.low), pattern(a.high)),
          false};
}

}  // namespace

template <class Real>
Estimate<Real> reinterpreted(const Estimate<Real>& value, Type from, Type to, bool is_given,
                             const ErrorModel& error_model) {
  const Interval<Real> admitted = charged(value, error_model);
  if (is_float(from) && !is_given && admitted.is_zero()) {
    if (const auto either = KnownBits{0, pattern_of(-0.0L, from)}.as<Real>(to)) return *either;
  }
  return Estimate<Real>::of(reinterpreted_interval(value.exact, from, to, is_given),
                            reinterpreted_interval(admitted, from, to, is_given));
}

template <class Real>
Interval<Real> within_type(const Interval<Real>& a, Type type) {
  const auto least = from_wide_int<Real>(least_value(type));
  const auto greatest = from_wide_int<Real>(greatest_value(type));
  if (a.nan || a.low < least || a.high > greatest) return {least, greatest, false};
  return {std::trunc(a.low), std::trunc(a.high), false};
}

template <class Real>
[[gnu::flatten]] bool apply(Primitive primitive, Type type, const Operands<Real>& operands,
                            const ErrorModel& error_model, Estimate<Real>& result) {
  const Estimate<Real>& a = *operands[0];
  const Estimate<Real>& b = *operands[1];
  if (primitive == where) {
    result = chosen(operands, error_model);
  } else if (is_float(type) || is_comparison(primitive) || primitive == maximum ||
             primitive == minimum) {
    result = float_result(primitive, a, b, error_model);
  } else if (const auto bits = with_free_bits(primitive, type, a, b)) {
    result = *bits;
  } else if (const auto exact = integer_image(primitive, type, a.exact, b.exact)) {
    const bool certain = a.admitted == a.exact && b.admitted == b.exact;
    result = Estimate<Real>::of(
        *exact,
        certain ? *exact : integer_image(primitive, type, a.admitted, b.admitted).value_or(*exact));
  } else {
    return false;
  }
  return true;
}

template <class Real>
Estimate<Real> cast(const Estimate<Real>& value, Type from, Type to,
                    const ErrorModel& error_model) {
  // A sign that is free would spread over the bits of a wider type.
  if (value.deferred.free_bits != 0 && is_integer(to) &&
      (value.admitted.low >= 0 || bit_size(to) <= bit_size(from))) {
    if (const auto bits = KnownBits::of(value).value().template as<Real>(to)) return *bits;
  }
  const Interval<Real> exact = cast_interval(value.exact, from, to);
  const Interval<Real> admitted = charged(value, error_model);
  return Estimate<Real>::of(exact,
                            admitted == value.exact ? exact : cast_interval(admitted, from, to));
}

template bool apply(Primitive, Type, const Operands<double>&, const ErrorModel&, Estimate<double>&);
template bool apply(Primitive, Type, const Operands<long double>&, const ErrorModel&,
                    Estimate<long double>&);
template Estimate<double> cast(const Estimate<double>&, Type, Type, const ErrorModel&);
template Estimate<long double> cast(const Estimate<long double>&, Type, Type, const ErrorModel&);
template Estimate<double> reinterpreted(const Estimate<double>&, Type, Type, bool,
                                        const ErrorModel&);
template Estimate<long double> reinterpreted(const Estimate<long double>&, Type, Type, bool,
                                             const ErrorModel&);
template Interval<double> within_type(const Interval<double>&, Type);
template Interval<long double> within_type(const Interval<long double>&, Type);

}  // namespace assay::oracle
