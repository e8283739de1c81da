// The interval evaluator's elementwise primitives and casts: each gives the enclosure of the true
// value, and the values that a kernel within the contract may compute.
#pragma once

#include <array>
#include <optional>

#include "oracle/fast/estimate.h"

namespace assay::oracle {

/// An integer was met that a double cannot hold. The interval evaluator starts again in long
/// double.
struct NeedsWiderReal {};

template <class Real>
Real checked_integer(Real value) {
  if (std::numeric_limits<Real>::digits < 64 && std::abs(value) >= 0x1p53) throw NeedsWiderReal{};
  return value;
}

template <class Real>
using Operands = std::array<const Estimate<Real>*, 3>;

/// Returns false if there is no result, as for an integer divided by zero.
/// `type` is the result's. A primitive of one operand is given it twice.
template <class Real>
bool apply(Primitive primitive, Type type, const Operands<Real>& operands,
           const ErrorModel& error_model, Estimate<Real>& result);

template <class Real>
Estimate<Real> cast(const Estimate<Real>& value, Type from, Type to, const ErrorModel& error_model);

/// Between a float and its pattern. A zero that `is_given` has its own sign, and any other either.
template <class Real>
Estimate<Real> reinterpreted(const Estimate<Real>& value, Type from, Type to, bool is_given,
                             const ErrorModel& error_model);

/// Integers from real arithmetic on uncertain ones: the whole type, if they may have wrapped.
template <class Real>
Interval<Real> within_type(const Interval<Real>& a, Type type);

/// Whether a backward stable result may be that of another value than this operand. One that was
/// computed has its own error already, and a sum's scale is a factor of each term.
template <class Real>
bool may_perturb(Primitive primitive, const Estimate<Real>& operand, const Estimate<Real>& other,
                 const NodeFreedom& freedom) {
  const Interval<Real>& value = operand.admitted;
  if (operand.deferred.open || !value.is_point() || !std::isnormal(value.low)) return false;
  if (primitive == Primitive::mul && other.deferred.open && other.deferred.reduction) return false;
  return !freedom.spares_short_operands ||
         std::abs(value.low) >= quantum_of(value) * (1 << short_operand_bits);
}

/// A term keeps its quantum, so a long sum that it joins stays free of its own roundings.
template <class Real>
Estimate<Real> perturbed(Primitive primitive, Estimate<Real> operand,
                         const ErrorModel& error_model) {
  if (primitive == Primitive::add || primitive == Primitive::sub)
    operand.deferred = one_term(operand.admitted);
  operand.admitted = stretched<Real>(operand.admitted, error_model.perturbation());
  return operand;
}

/// The relative error of exp at an argument of this size.
template <class Real>
Real exp_error(Real argument, const ErrorModel& error_model) {
  // __expf is good to 2 + 1.173 |x| ulp.
  return error_model.library() +
         (error_model.approximates() ? argument * (2 * 1.173) * error_model.working.unit : 0);
}

/// __logf's absolute error near 1 is 2^-21.41.
inline double log_error(const ErrorModel& error_model) {
  return error_model.approximates() ? 3.6e-7 : 0;
}

}  // namespace assay::oracle
