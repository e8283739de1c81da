#include "oracle/fast/functions.h"

#include <numbers>

namespace assay::oracle {
namespace {

template <class Real>
Interval<Real> nothing() {
  return {infinity<Real>, -infinity<Real>, false};
}

/// The part from `low` to `high`.
template <class Real>
Interval<Real> within(const Interval<Real>& a, Real low, Real high) {
  if (a.high < low || a.low > high) return {infinity<Real>, -infinity<Real>, a.nan};
  return {std::max(a.low, low), std::min(a.high, high), a.nan};
}

template <class Real>
Interval<Real> within_one(const Interval<Real>& a) {
  return within<Real>(a, -1, 1);
}

/// The hull of a function that is monotonic in each operand.
template <class Real, class Function>
Interval<Real> over_corners(const Interval<Real>& a, const Interval<Real>& b, Function function) {
  if (!a.has_numbers() || !b.has_numbers()) return nothing<Real>();
  const auto along = [&](Real x) {
    const Interval<Real> first = function(x, b.low);
    return b.low == b.high ? first : hull(first, function(x, b.high));
  };
  return a.low == a.high ? along(a.low) : hull(along(a.low), along(a.high));
}

/// For a monotonic function, which gives an enclosure.
template <class Real, class Function>
Interval<Real> over_ends(const Interval<Real>& a, Function function) {
  Interval<Real> result =
      over_corners(a, Interval<Real>::of(0), [&](Real x, Real) { return function(x); });
  result.nan = a.nan;
  return result;
}

template <class Real>
Real to_even(Real x) {
  const Real away = std::round(x);
  return std::abs(away - x) == Real{0.5} ? 2 * std::round(x / 2) : away;
}

template <class Real>
Interval<Real> circular(Primitive primitive, const Interval<Real>& a) {
  using I = Interval<Real>;
  if (!a.has_numbers() || (a.low == a.high && std::isinf(a.low))) return I::only_nan();
  const bool tangent = primitive == Primitive::tan;
  const bool cosine = primitive == Primitive::cos;
  const Real reach = tangent ? infinity<Real> : 1;
  if (a.high - a.low > 3) return {-reach, reach, a.nan || a.reaches_infinity()};
  I result = over_ends(a, [&](Real x) {
    if (x == 0) return I::of(cosine ? 1 : 0);
    return from_library(tangent ? std::tan(x) : cosine ? std::cos(x) : std::sin(x));
  });
  if (a.low < a.high) {
    // Less than half a period holds at most one zero of this: a peak, a trough or a pole.
    const auto slope = [&](Real x) { return cosine ? -std::sin(x) : std::cos(x); };
    const bool peaks = slope(a.low) >= 0 && slope(a.high) <= 0;
    const bool dips = slope(a.low) <= 0 && slope(a.high) >= 0;
    if (peaks || (tangent && dips)) result.high = reach;
    if (dips || (tangent && peaks)) result.low = -reach;
  }
  return within(result, -reach, reach);
}

template <class Real>
Interval<Real> arc(bool cosine, const Interval<Real>& a) {
  Interval<Real> inside = within_one(a);
  inside.nan = a.nan || (a.has_numbers() && a.magnitude() > 1);
  return over_ends(inside, [&](Real x) {
    if (x == (cosine ? 1 : 0)) return Interval<Real>::of(0);
    return from_library(cosine ? std::acos(x) : std::asin(x));
  });
}

template <class Real>
Interval<Real> hyperbolic(bool cosine, const Interval<Real>& a) {
  return over_ends(cosine ? absolute(a) : a, [&](Real x) {
    const Real y = cosine ? std::cosh(x) : std::sinh(std::abs(x));
    const auto size = x == 0 || std::isinf(x) ? Interval<Real>::of(y) : from_library(y);
    return x < 0 && !cosine ? -size : size;
  });
}

/// A zero may have either sign, so on the negative axis the angle is pi or -pi.
template <class Real>
Interval<Real> angle(const Interval<Real>& y, const Interval<Real>& x) {
  if (!y.has_numbers() || !x.has_numbers()) return Interval<Real>::only_nan();
  const Real most = from_library(std::numbers::pi_v<Real>).high;
  if (y.holds(0) && x.low <= 0) return {-most, most, y.nan || x.nan};
  Interval<Real> result = over_corners(y, x, [](Real up, Real across) {
    return up == 0 ? Interval<Real>::of(0) : from_library(std::atan2(up, across));
  });
  result.nan = y.nan || x.nan;
  return result;
}

template <class Real>
Interval<Real> power(const Interval<Real>& a, const Interval<Real>& b) {
  using I = Interval<Real>;
  const auto of_size = [&](const I& size) {
    return over_corners(size, b, [](Real x, Real y) {
      const Real z = std::pow(std::abs(x), y);
      const bool exact = x == 0 || x == 1 || y == 0 || std::isinf(x) || std::isinf(y);
      return exact ? I::of(z) : within(from_library(z), Real{0}, infinity<Real>);
    });
  };
  I result = of_size(within(a, Real{0}, infinity<Real>));
  if ((a.nan && b.holds(0)) || (b.nan && a.holds(1))) result = hull(result, I::of(1));
  result.nan = (a.nan && !b.is_zero()) || (b.nan && !(a == I::of(1)));

  const I negative = within(-a, Real{0}, infinity<Real>);
  if (!negative.has_numbers() || !b.has_numbers()) return result;
  const bool single = b.low == b.high;
  const bool may_be_whole = std::floor(b.high) >= b.low;
  const bool odd = single && std::abs(std::fmod(b.low, Real{2})) == 1;
  if (may_be_whole && !odd) result = hull(result, of_size(negative));
  if (may_be_whole && (odd || !single)) result = hull(result, -of_size(negative));
  if (single && may_be_whole) return result;
  result.nan = result.nan || (negative.high > 0 && negative.low < infinity<Real>);
  return std::isinf(negative.high) ? hull(result, of_size(I::of(negative.high))) : result;
}

template <class Real>
Interval<Real> whole_times(const Interval<Real>& a, const Interval<Real>& b) {
  return function_image(Primitive::floor, a / b, b);
}

template <class Real>
Interval<Real> remainder_of(const Interval<Real>& a, const Interval<Real>& b) {
  using I = Interval<Real>;
  if (!a.has_numbers() || !b.has_numbers()) return I::only_nan();
  I result = hull(b, I::of(0));
  if (a.low == a.high && b.low == b.high) {
    const Real rest = std::fmod(a.low, b.low);
    result = I::of(rest);
    if (rest != 0 && (rest < 0) != (b.low < 0)) result = result + b;
  } else if (a.is_finite() && b.is_finite() && whole_times(a, b).is_point()) {
    result = within(a - whole_times(a, b) * b, result.low, result.high);
  }
  result.nan = a.nan || b.nan || a.reaches_infinity() || b.holds(0);
  return result;
}

}  // namespace

template <class Real>
Interval<Real> function_image(Primitive primitive, const Interval<Real>& a,
                              const Interval<Real>& b) {
  using enum Primitive;
  using I = Interval<Real>;
  constexpr Real inf = infinity<Real>;
  switch (primitive) {
    case floor: return over_ends(a, [](Real x) { return I::of(std::floor(x)); });
    case round: return over_ends(a, [](Real x) { return I::of(to_even(x)); });
    case remainder: return remainder_of(a, b);
    case exp2:
      return within<Real>(increasing(a, -inf, [](Real x) { return std::exp2(x); }), 0, inf);
    case expm1:
      return within<Real>(increasing(a, -inf, [](Real x) { return std::expm1(x); }), -1, inf);
    case log2:
      if (a == I::of(1)) return I::of(0);
      return increasing(a, Real{0}, [](Real x) { return std::log2(x); });
    case log1p: return increasing(a, Real{-1}, [](Real x) { return std::log1p(x); });
    case pow: return power(a, b);
    case sin:
    case cos:
    case tan: return circular(primitive, a);
    case asin:
    case acos: return arc(primitive == acos, a);
    case atan2: return angle(a, b);
    case sinh:
    case cosh: return hyperbolic(primitive == cosh, a);
    case tanh: return within_one(increasing(a, -inf, [](Real x) { return std::tanh(x); }));
    case erf: return within_one(increasing(a, -inf, [](Real x) { return std::erf(x); }));
    default: throw Bug("not a library function");
  }
}

template <class Real>
Real fringe_of(Primitive primitive, const Interval<Real>& a, const Interval<Real>& b,
               const Interval<Real>& admitted) {
  using I = Interval<Real>;
  if (!a.is_finite() || !b.is_finite()) return infinity<Real>;
  switch (primitive) {
    case Primitive::pow: return a.is_zero() && b.high < 0 ? 0 : infinity<Real>;
    case Primitive::atan2: {
      if (!a.holds(0) || b.high >= 0) return infinity<Real>;
      const Real pi = std::numbers::pi_v<Real>;
      return a.magnitude() / -b.high + 3 * (admitted.high - pi);
    }
    case Primitive::remainder: {
      const I times = whole_times(a, b);
      if ((a.is_point() && b.is_point()) || times.high - times.low != 1) return infinity<Real>;
      const I either = a - I::of(times.magnitude()) * b;
      return either.high - either.low + 2 * (admitted.magnitude() - absolute(b).low);
    }
    default: return admitted.high - admitted.low == 1 ? 0 : infinity<Real>;
  }
}

template Interval<double> function_image(Primitive, const Interval<double>&,
                                         const Interval<double>&);
template Interval<long double> function_image(Primitive, const Interval<long double>&,
                                              const Interval<long double>&);
template double fringe_of(Primitive, const Interval<double>&, const Interval<double>&,
                          const Interval<double>&);
template long double fringe_of(Primitive, const Interval<long double>&,
                               const Interval<long double>&, const Interval<long double>&);

}  // namespace assay::oracle
