// The library functions and the roundings to whole numbers, on intervals.
// Callers must round upward.
#pragma once

#include "graph/graph.h"
#include "oracle/fast/interval.h"

namespace assay::oracle {

/// Encloses the primitive over the reals. One of one operand ignores `b`.
template <class Real>
Interval<Real> function_image(Primitive primitive, const Interval<Real>& a,
                              const Interval<Real>& b);

constexpr bool has_jumps(Primitive primitive) {
  return (primitive >= Primitive::floor && primitive <= Primitive::remainder) ||
         primitive == Primitive::atan2 || primitive == Primitive::pow;
}

/// Where the operands straddle one jump, how close to an end of `admitted` a result must lie.
/// Elsewhere infinity.
template <class Real>
Real fringe_of(Primitive primitive, const Interval<Real>& a, const Interval<Real>& b,
               const Interval<Real>& admitted);

}  // namespace assay::oracle
