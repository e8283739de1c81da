// Runs the interval evaluator over a whole subgraph on several threads, in the narrowest Real that
// serves. Shared by the oracle's three questions.
#pragma once

#include <functional>

#include "oracle/fast/evaluator.h"
#include "support/parallel.h"

namespace assay::oracle {

/// A float that stays a float is not rounded on its way out, so that its error can be measured.
inline bool keeps_value(Type from, Type to) {
  if (is_float(to) && (!format_of(to).has_nan || format_of(to).is_scale)) return false;
  return from == to || (is_float(from) && is_float(to));
}

/// An element as it leaves the subgraph.
template <class Real>
Estimate<Real> leaving(const Estimate<Real>& root, Type from, Type to,
                       const ErrorModel& error_model) {
  return keeps_value(from, to) ? root : cast(root, from, to, error_model);
}

/// Calls `work(box)` for each chunk, with upward rounding.
inline void sweep(const Chunks& chunks, int threads, const std::function<void(const Box&)>& work) {
  const int64_t per_row = std::max<int64_t>(chunks.per_row(), 1);
  const bool whole_rows = chunks.count() / per_row >= 4 * int64_t{threads};
  parallel_for(chunks.count(), whole_rows ? per_row : 1, threads,
               [&](int64_t first, int64_t last, int worker) {
                 const Rounding upward(FE_UPWARD);
                 // Workers start at different columns, so each prepares lines for the others.
                 const int64_t turn = whole_rows ? worker * per_row / threads : 0;
                 for (int64_t i = 0; i < last - first; ++i) {
                   work(chunks[first + (i + turn) % (last - first)]);
                 }
               });
}

/// Calls `work(Real{})`. A double is too coarse to judge f64 arithmetic or to hold every i64.
template <class Work>
auto in_sufficient_real(const ErrorModel& error_model, Work work) {
  try {
    if (!error_model.wide) return work(0.0);
  } catch (const NeedsWiderReal&) {
    return work(0.0L);
  }
  return work(0.0L);
}

}  // namespace assay::oracle
