// What the interval evaluator knows of one element: where its true value lies, and what the
// contract admits. Sums and products carry their rounding as a deferred error, so that any order
// and grouping is covered.
#pragma once

#include <bit>
#include <cstdint>

#include "oracle/encoding.h"
#include "oracle/error_model.h"
#include "oracle/fast/interval.h"

namespace assay::oracle {

/// A sum of scaled terms whose rounding errors have not been charged yet.
template <class Real>
struct DeferredError {
  Real mass;       ///< The terms' magnitudes, added up.
  Real quantum;    ///< A power of two that divides every term; 0 if some term is inexact.
  Real underflow;  ///< What underflows in the terms' products may have cost.
  Real terms;      ///< How many are not zero.
  int scalings;    ///< The most roundings in any one term's product.
  Flag open;       ///< If not, there is no deferred error and the other fields mean nothing.
  bool reduction;  ///< From a reduction, so a later factor may be folded into its terms.
  Adder adder;     ///< Tensor cores truncate, so their errors are twice as large.
  bool positive;   ///< Some term may be positive.
  bool negative;
  uint32_t free_bits;  ///< Of an integer, which has no deferred error. See free_bits.h.
};

template <class Real>
struct Estimate {
  Interval<Real> exact;
  Interval<Real> admitted;  ///< Before the deferred error is charged.
  /// Admitted values lie this close to one end. It is finite where there are two outcomes.
  Real fringe;
  DeferredError<Real> deferred;

  static Estimate of(const Interval<Real>& exact, const Interval<Real>& admitted) {
    return {exact, admitted, infinity<Real>, {}};
  }
  static Estimate of(Real value) {
    return of(Interval<Real>::of(value), Interval<Real>::of(value));
  }
};

/// The value of the lowest set bit; infinity for zero. 0 if the number is wider than a double.
template <class Real>
Real quantum_of(Real value) {
  if (value == 0) return infinity<Real>;
  const auto narrow = static_cast<double>(std::abs(value));
  if (narrow != std::abs(value)) return 0;
  const auto bits = std::bit_cast<uint64_t>(narrow);
  if (bits << 12 == 0) return narrow;
  return narrow - std::bit_cast<double>(bits & (bits - 1));
}

template <class Real>
Real quantum_of(const Interval<Real>& a) {
  return a.is_point() ? quantum_of(a.low) : 0;
}

/// Adds an absolute error that cannot change a value's sign.
template <class Real>
Interval<Real> with_underflow(const Interval<Real>& a, Real floor) {
  Interval<Real> result = widened(a, floor);
  if (a.low >= 0) result.low = std::max(result.low, Real{0});
  if (a.high <= 0) result.high = std::min(result.high, Real{0});
  return result;
}

/// What a step with this relative error may give, underflow and overflow included.
template <class Real>
Interval<Real> with_error(const Interval<Real>& a, Real relative, const Precision& precision) {
  if (!a.has_numbers() || a.is_zero()) return a;
  Interval<Real> result = stretched(a, relative);
  if (absolute(result).low < precision.floor / precision.unit) {
    result = with_underflow<Real>(result, precision.floor);
  }
  if (result.high > precision.largest) result.high = infinity<Real>;
  if (result.low < -precision.largest) result.low = -infinity<Real>;
  return result;
}

/// What may be left after one rounding to a format, or none.
template <class Real>
Interval<Real> maybe_rounded(const Interval<Real>& a, const Precision& precision) {
  const bool fits = a.is_point() && std::abs(a.low) >= precision.floor &&
                    rounded(a.low, precision.format) == a.low;
  return fits ? a : with_error<Real>(a, precision.unit, precision);
}

template <class Real>
const Precision& precision_of(const DeferredError<Real>& deferred, const ErrorModel& error_model) {
  return deferred.reduction ? error_model.sums_of(deferred.adder) : error_model.working;
}

/// What is admitted once the deferred error is charged. This and its kin are inlined because
/// copying an Estimate through memory costs more than their arithmetic.
template <class Real>
[[gnu::always_inline]] inline Interval<Real> charged(const Estimate<Real>& a,
                                                     const ErrorModel& error_model) {
  const DeferredError<Real>& deferred = a.deferred;
  if (!deferred.open) return a.admitted;
  const Precision& precision = precision_of(deferred, error_model);
  // The contract's clause of zero tolerance: every partial sum, in any order, is representable.
  const bool exact =
      deferred.mass * precision.unit <= deferred.quantum && deferred.quantum >= precision.floor;
  if (exact || !a.admitted.has_numbers()) return a.admitted;

  // The last addition errs in proportion to the result, and those before it to the mass.
  const Real additions = deferred.adder != Adder::ordinary ? 2 * deferred.terms
                                                           : std::max(deferred.terms - 2, Real{0});
  Real error = precision.growth(precision.chain(additions) + deferred.scalings) * deferred.mass +
               deferred.underflow;
  if (deferred.terms >= 2) {
    error +=
        precision.unit * (a.admitted.finite_magnitude() + error) + deferred.terms * precision.floor;
  } else if (deferred.reduction) {
    error += precision.floor;  // An atomic addition flushes a subnormal, even if it adds zero.
  }
  Interval<Real> admitted = widened(a.admitted, error);
  if (!deferred.negative) admitted.low = std::max(admitted.low, Real{0});
  if (!deferred.positive) admitted.high = std::min(admitted.high, Real{0});
  return admitted;
}

template <class Real>
[[gnu::always_inline]] inline Estimate<Real> settled(const Estimate<Real>& a,
                                                     const ErrorModel& error_model) {
  return {a.exact, charged(a, error_model), a.fringe, {}};
}

template <class Real>
[[gnu::always_inline]] inline DeferredError<Real> one_term(const Interval<Real>& term) {
  return {.mass = term.finite_magnitude(),
          .quantum = quantum_of(term),
          .terms = term.is_zero() ? Real{0} : Real{1},
          .open = true,
          .positive = term.high > 0,
          .negative = term.low < 0};
}

/// Some partial sum may overflow, even if the whole does not.
template <class Real>
[[gnu::always_inline]] inline void admit_overflow(Estimate<Real>& a,
                                                  const ErrorModel& error_model) {
  const DeferredError<Real>& deferred = a.deferred;
  const Precision& precision = precision_of(deferred, error_model);
  const Real peak = deferred.mass * (1 + precision.growth(2 * deferred.terms + deferred.scalings));
  if (peak <= precision.largest || !a.admitted.has_numbers()) return;
  const bool opposed = (deferred.positive && deferred.negative && deferred.terms >= 2);
  // A sum that is surely infinite stays so, or else is NaN.
  const bool infinite = a.admitted.low == a.admitted.high && std::isinf(a.admitted.low);
  if (deferred.positive && !infinite) a.admitted.high = infinity<Real>;
  if (deferred.negative && !infinite) a.admitted.low = -infinity<Real>;
  // A compensated sum subtracts its infinite total from itself.
  const bool may_compensate = error_model.is_for_a_user() && deferred.reduction && !infinite;
  a.admitted.nan = a.admitted.nan || opposed || may_compensate;
}

template <class Real>
[[gnu::always_inline]] inline Estimate<Real> negated(Estimate<Real> a) {
  a.exact = -a.exact;
  a.admitted = -a.admitted;
  std::swap(a.deferred.positive, a.deferred.negative);
  return a;
}

/// If not, a term may be rounded to a narrow accumulator's type before it is added.
template <class Real>
bool fits_accumulator(const Estimate<Real>& a, const ErrorModel& error_model) {
  if (a.deferred.open) return a.deferred.reduction;
  return a.admitted.is_point() &&
         rounded(a.admitted.low, error_model.accumulating.format) == a.admitted.low;
}

/// `reduction`: this is one step of a reduction, not a + that the user wrote.
template <class Real>
[[gnu::always_inline]] inline Estimate<Real> sum_of(const Estimate<Real>& a,
                                                    const Estimate<Real>& b, bool reduction,
                                                    const ErrorModel& error_model) {
  const DeferredError<Real> x = a.deferred.open ? a.deferred : one_term(a.admitted);
  const DeferredError<Real> y = b.deferred.open ? b.deferred : one_term(b.admitted);
  Estimate<Real> sum = Estimate<Real>::of(a.exact + b.exact, a.admitted + b.admitted);
  sum.deferred = {x.mass + y.mass,
                  std::min(x.quantum, y.quantum),
                  x.underflow + y.underflow,
                  x.terms + y.terms,
                  std::max(x.scalings, y.scalings),
                  true,
                  reduction || x.reduction || y.reduction,
                  std::max(x.adder, y.adder),
                  x.positive || y.positive,
                  x.negative || y.negative};
  if (sum.deferred.reduction && error_model.accumulating.unit > error_model.working.unit &&
      !(fits_accumulator(a, error_model) && fits_accumulator(b, error_model)))
    sum.deferred.scalings = std::max(sum.deferred.scalings, 1);
  admit_overflow(sum, error_model);
  return sum;
}

/// A factor may be folded into a reduction's terms, or regrouped with another product's factors.
template <class Real>
bool takes_operands(const Estimate<Real>& a) {
  return a.deferred.open && (a.deferred.reduction || a.deferred.terms <= 1);
}

template <class Real>
[[gnu::always_inline]] inline Estimate<Real> product_of(const Estimate<Real>& a,
                                                        const Estimate<Real>& b,
                                                        const ErrorModel& error_model) {
  const bool swap =
      takes_operands(b) && (!takes_operands(a) || (b.deferred.reduction && !a.deferred.reduction));
  const Estimate<Real>& carrier = swap ? b : a;
  const Interval<Real> factor = charged(swap ? a : b, error_model);
  // An error that is charged late could not change the sign of an infinity.
  const bool folds = takes_operands(carrier) && !factor.reaches_infinity();
  const Interval<Real> scaled = folds ? carrier.admitted : charged(carrier, error_model);
  Estimate<Real> product = Estimate<Real>::of(a.exact * b.exact, scaled * factor);
  const DeferredError<Real> before = folds ? carrier.deferred : one_term(scaled);
  if (factor.is_zero() || before.terms == 0) return product;

  const Real size = factor.finite_magnitude();
  const Real quantum = quantum_of(factor);
  DeferredError<Real>& deferred = product.deferred = before;
  deferred.mass *= size;
  deferred.quantum =
      quantum == 0 || deferred.quantum == 0 ? 0 : mul_down(deferred.quantum, quantum);
  deferred.underflow = deferred.underflow * size + deferred.terms * error_model.working.floor;
  deferred.scalings += quantum == size ? 0 : 1;
  deferred.positive = (before.positive && factor.high > 0) || (before.negative && factor.low < 0);
  deferred.negative = (before.negative && factor.high > 0) || (before.positive && factor.low < 0);
  admit_overflow(product, error_model);
  return product;
}

}  // namespace assay::oracle
