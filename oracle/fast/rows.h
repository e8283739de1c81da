// The interval evaluator's work along one axis: reductions, and the operators that carry a bound of
// their own because their stable algorithms (Welford, online softmax) are no regrouping of the
// definition.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "oracle/fast/estimate.h"

namespace assay::oracle {

/// The elements of one line. They are read on demand, since a line may be very long.
template <class Real>
struct Row {
  int64_t length = 0;
  std::function<Estimate<Real>(int64_t)> at;
};

/// One step of a sum of any type.
template <class Real>
Estimate<Real> accumulated(const Estimate<Real>& sum, const Estimate<Real>& term, Type type,
                           const ErrorModel& error_model);

/// `type` is that of the row's elements.
template <class Real>
Estimate<Real> reduced(Reduction reduction, Type type, const Row<Real>& row,
                       const ErrorModel& error_model);

/// The positions that a stable sort may put in each place.
template <class Real>
std::vector<Estimate<Real>> sorted(const Row<Real>& row, const ErrorModel& error_model);

bool is_statistic(Composite composite);

/// What the operator may give for this row: one interval, or one for each element. None where the
/// row is not finite enough for the bound to apply, and the definition's own bound stands.
template <class Real>
std::vector<Interval<Real>> own_bound(Composite composite, const Row<Real>& row,
                                      const ErrorModel& error_model);

}  // namespace assay::oracle
