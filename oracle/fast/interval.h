// Interval arithmetic over the extended reals and NaN, in double or long double.
// It needs upward rounding (see Rounding): a lower end is minus the upper end of the negation.
#pragma once

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>

namespace assay::oracle {

/// Sets this thread's rounding mode for as long as it lives.
class Rounding {
 public:
  explicit Rounding(int mode) { std::fesetround(mode); }
  ~Rounding() { std::fesetround(before_); }
  Rounding(const Rounding&) = delete;
  Rounding& operator=(const Rounding&) = delete;

 private:
  int before_ = std::fegetround();
};

template <class Real>
inline constexpr Real infinity = std::numeric_limits<Real>::infinity();

template <class Real>
Real add_down(Real a, Real b) {
  return -(-a - b);
}
template <class Real>
Real mul_down(Real a, Real b) {
  return -(-a * b);
}
template <class Real>
Real div_down(Real a, Real b) {
  return -(-a / b);
}

/// A bool that makes the compiler copy its struct field by field. Copied as a block of bytes
/// straight after its fields were written, a struct stalls the processor.
class Flag {
 public:
  // NOLINTBEGIN(google-explicit-constructor,modernize-use-equals-default,cert-oop54-cpp)
  Flag() = default;
  Flag(bool value) : value_(value) {}
  Flag(const Flag& other) : value_(other.value_) {}
  Flag& operator=(const Flag& other) {
    value_ = other.value_;
    return *this;
  }
  ~Flag() = default;
  operator bool() const { return value_; }
  // NOLINTEND(google-explicit-constructor,modernize-use-equals-default,cert-oop54-cpp)

 private:
  bool value_;
};

/// The numbers from `low` to `high` (none if low > high), and NaN if `nan`.
template <class Real>
struct Interval {
  Real low;
  Real high;
  Flag nan;

  static Interval of(Real value) {
    return std::isnan(value) ? only_nan() : Interval{value, value, false};
  }
  static Interval only_nan() { return {infinity<Real>, -infinity<Real>, true}; }
  static Interval anything() { return {-infinity<Real>, infinity<Real>, true}; }

  [[nodiscard]] bool has_numbers() const { return low <= high; }
  [[nodiscard]] bool is_point() const { return low == high && !nan; }
  [[nodiscard]] bool is_zero() const { return is_point() && low == 0; }
  [[nodiscard]] bool holds(Real value) const { return low <= value && value <= high; }
  [[nodiscard]] bool is_finite() const { return !nan && magnitude() < infinity<Real>; }
  [[nodiscard]] bool reaches_infinity() const {
    return has_numbers() && magnitude() == infinity<Real>;
  }
  [[nodiscard]] Real magnitude() const { return std::max(std::abs(low), std::abs(high)); }
  [[nodiscard]] Real finite_magnitude() const {
    if (magnitude() < infinity<Real>) return magnitude();
    return std::max(std::isinf(low) ? 0 : std::abs(low), std::isinf(high) ? 0 : std::abs(high));
  }
  [[nodiscard]] Real middle() const { return low == high ? high : low / 2 + high / 2; }
  [[nodiscard]] Real reach_from(Real centre) const { return std::max(high - centre, centre - low); }

  bool operator==(const Interval& other) const {
    return low == other.low && high == other.high && nan == other.nan;
  }
};

template <class Real>
Interval<Real> hull(const Interval<Real>& a, const Interval<Real>& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.nan || b.nan};
}

/// Infinite ends stay where they are.
template <class Real>
[[gnu::always_inline]] inline Interval<Real> widened(const Interval<Real>& a, Real by) {
  if (by < infinity<Real>) return {add_down(a.low, -by), a.high + by, a.nan};
  return {std::isinf(a.low) ? a.low : add_down(a.low, -by),
          std::isinf(a.high) ? a.high : a.high + by, a.nan};
}

/// Each end moves out by this share of its own size.
template <class Real>
Interval<Real> stretched(const Interval<Real>& a, Real share) {
  return {std::isinf(a.low) ? a.low : add_down(a.low, -(std::abs(a.low) * share)),
          std::isinf(a.high) ? a.high : a.high + std::abs(a.high) * share, a.nan};
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator-(const Interval<Real>& a) {
  return {-a.high, -a.low, a.nan};
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator+(const Interval<Real>& a,
                                                       const Interval<Real>& b) {
  constexpr Real inf = infinity<Real>;
  if (!a.has_numbers() || !b.has_numbers()) return Interval<Real>::only_nan();
  const bool opposed = (a.high == inf && b.low == -inf) || (a.low == -inf && b.high == inf);
  const Real low = add_down(a.low, b.low);
  const Real high = a.high + b.high;
  return {std::isnan(low) ? inf : low, std::isnan(high) ? -inf : high, a.nan || b.nan || opposed};
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator-(const Interval<Real>& a,
                                                       const Interval<Real>& b) {
  return a + -b;
}

/// The hull of an operation on the four pairs of ends, leaving out those that give NaN.
template <class Real, class Down, class Up>
[[gnu::always_inline]] inline Interval<Real> corners(const Interval<Real>& a,
                                                     const Interval<Real>& b, Down down, Up up) {
  Interval<Real> result{infinity<Real>, -infinity<Real>, a.nan || b.nan};
  if (!a.has_numbers() || !b.has_numbers()) return result;
  const auto include = [&](Real x, Real y) {
    result.low = std::min(result.low, down(x, y));
    result.high = std::max(result.high, up(x, y));
  };
  include(a.low, b.low);
  include(a.low, b.high);
  include(a.high, b.low);
  include(a.high, b.high);
  return result;
}

template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator*(const Interval<Real>& a,
                                                       const Interval<Real>& b) {
  Interval<Real> result = corners(
      a, b, [](Real x, Real y) { return mul_down(x, y); }, [](Real x, Real y) { return x * y; });
  const auto meet_zero = [&](const Interval<Real>& zero, const Interval<Real>& other) {
    if (!other.reaches_infinity() || !zero.holds(0)) return;
    result.nan = true;
    if (other.low < other.high) result = hull(result, Interval<Real>::of(0));
  };
  meet_zero(a, b);
  meet_zero(b, a);
  return result;
}

/// A zero may have either sign, so dividing by one gives either infinity.
template <class Real>
[[gnu::always_inline]] inline Interval<Real> operator/(const Interval<Real>& a,
                                                       const Interval<Real>& b) {
  if (!a.has_numbers() || (a.is_zero() && b.is_zero())) return Interval<Real>::only_nan();
  const bool both_infinite = a.reaches_infinity() && b.reaches_infinity();
  if (b.holds(0)) {
    if (a.is_zero()) return {0, 0, true};
    return {-infinity<Real>, infinity<Real>, a.nan || b.nan || a.holds(0) || both_infinite};
  }
  Interval<Real> result = corners(
      a, b, [](Real x, Real y) { return div_down(x, y); }, [](Real x, Real y) { return x / y; });
  if (both_infinite && a.low < a.high) result = hull(result, Interval<Real>::of(0));
  result.nan = result.nan || both_infinite;
  return result;
}

template <class Real>
Interval<Real> absolute(const Interval<Real>& a) {
  if (!a.has_numbers()) return a;
  return {std::max({a.low, -a.high, Real{0}}), a.magnitude(), a.nan};
}

template <class Real>
Interval<Real> squared(const Interval<Real>& a) {
  const Interval<Real> size = absolute(a);
  if (!a.has_numbers()) return a;
  return {mul_down(size.low, size.low), size.high * size.high, a.nan};
}

template <class Real>
Interval<Real> greater_of(const Interval<Real>& a, const Interval<Real>& b) {
  if (!a.has_numbers() || !b.has_numbers()) return Interval<Real>::only_nan();
  return {std::max(a.low, b.low), std::max(a.high, b.high), a.nan || b.nan};
}

/// What a finite number may be, for which the C library gave `y`. It is trusted to 16 ulp.
template <class Real>
Interval<Real> from_library(Real y) {
  constexpr Real doubt = 16 * std::numeric_limits<Real>::epsilon();
  if (std::isinf(y)) return {std::numeric_limits<Real>::max() / 2, y, false};
  return widened(Interval<Real>::of(y), std::abs(y) * doubt + std::numeric_limits<Real>::min());
}

/// An increasing function of the C library, which is NaN below `edge`. It must be exact there,
/// and where the argument is 0 or infinite.
template <class Real, class Function>
Interval<Real> increasing(const Interval<Real>& a, Real edge, Function function) {
  if (!a.has_numbers() || a.high < edge) return Interval<Real>::only_nan();
  const auto enclose = [&](Real x) {
    const Real y = function(x);
    return x == 0 || std::isinf(x) || x == edge ? Interval<Real>::of(y) : from_library(y);
  };
  const Interval<Real> top = enclose(a.high);
  return {a.low == a.high ? top.low : enclose(std::max(a.low, edge)).low, top.high,
          a.nan || a.low < edge};
}

template <class Real>
Interval<Real> exponential(const Interval<Real>& a) {
  Interval<Real> result = increasing(a, -infinity<Real>, [](Real x) { return std::exp(x); });
  result.low = std::max(result.low, Real{0});
  return result;
}

template <class Real>
Interval<Real> logarithm(const Interval<Real>& a) {
  if (a.is_point() && a.low == 1) return Interval<Real>::of(0);
  return increasing(a, Real{0}, [](Real x) { return std::log(x); });
}

template <class Real>
Interval<Real> square_root(const Interval<Real>& a) {
  if (!a.has_numbers() || a.high < 0) return Interval<Real>::only_nan();
  const Real least = std::max(a.low, Real{0});
  const Real root = std::sqrt(least);
  // The root is rounded up, so `least` divided by it, rounded down, is not above the true one.
  return {root == 0 || std::isinf(root) ? root : div_down(least, root), std::sqrt(a.high),
          a.nan || a.low < 0};
}

}  // namespace assay::oracle
