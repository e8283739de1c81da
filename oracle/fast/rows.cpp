// docs/reference/contracts.md derives the bounds in this file.
#include "oracle/fast/rows.h"

#include <numeric>

#include "oracle/fast/primitives.h"

namespace assay::oracle {
namespace {

template <class Real>
using Intervals = std::vector<Interval<Real>>;

/// The indices that may be the first NaN, or else the first of the greatest.
template <class Real>
std::vector<size_t> argmax_candidates(const Intervals<Real>& row) {
  std::vector<size_t> candidates;
  size_t surest = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i].nan) candidates.push_back(i);
    if (!row[i].has_numbers()) return candidates;
    if (row[i].low > row[surest].low) surest = i;
  }
  for (size_t i = 0; i < row.size(); ++i) {
    const Real to_beat = row[surest].low;
    if (row[i].high > to_beat || (row[i].high == to_beat && i <= surest)) candidates.push_back(i);
  }
  std::sort(candidates.begin(), candidates.end());
  return candidates;
}

/// The exact ones, and the admitted ones.
template <class Real>
std::pair<Intervals<Real>, Intervals<Real>> intervals_of(const Row<Real>& row,
                                                         const ErrorModel& error_model) {
  Intervals<Real> exact;
  Intervals<Real> admitted;
  for (int64_t k = 0; k < row.length; ++k) {
    const Estimate<Real> element = row.at(k);
    exact.push_back(element.exact);
    admitted.push_back(charged(element, error_model));
  }
  return {exact, admitted};
}

template <class Real>
Estimate<Real> argmax(const Row<Real>& row, const ErrorModel& error_model) {
  const auto [exact, admitted] = intervals_of(row, error_model);
  const auto span = [](const std::vector<size_t>& indices) {
    return Interval<Real>{static_cast<Real>(indices.front()), static_cast<Real>(indices.back()),
                          false};
  };
  const std::vector<size_t> candidates = argmax_candidates(admitted);
  Estimate<Real> result = Estimate<Real>::of(span(argmax_candidates(exact)), span(candidates));
  size_t fringe = 0;
  for (const size_t index : candidates) {
    fringe = std::max(fringe, std::min(index - candidates.front(), candidates.back() - index));
  }
  result.fringe = static_cast<Real>(fringe);
  return result;
}

/// Keys whose intervals overlap may trade places, unless all of them are one and the same value.
template <class Real>
Intervals<Real> sorted_positions(const Intervals<Real>& keys) {
  // NaN comes after infinity. Its interval is empty, with infinity as its low end.
  using End = std::pair<bool, Real>;
  const auto low = [&](size_t i) { return End{!keys[i].has_numbers(), keys[i].low}; };
  const auto high = [&](size_t i) {
    return keys[i].nan ? End{true, infinity<Real>} : End{false, keys[i].high};
  };
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t i, size_t j) { return low(i) < low(j); });
  const auto position = [&](size_t k) { return Interval<Real>::of(static_cast<Real>(order[k])); };
  Intervals<Real> positions;
  for (size_t first = 0, last = 0; first < order.size(); first = last) {
    End reach = high(order[first]);
    Interval<Real> any = position(first);
    for (; last < order.size() && low(order[last]) <= reach; ++last) {
      reach = std::max(reach, high(order[last]));
      any = hull(any, position(last));
    }
    for (size_t k = first; k < last; ++k)
      positions.push_back(reach == low(order[first]) ? position(k) : any);
  }
  return positions;
}

/// Covers the factors in any order and grouping.
template <class Real>
Estimate<Real> real_product(const Row<Real>& row, const ErrorModel& error_model) {
  const Precision& precision = error_model.accumulating;
  Estimate<Real> product = Estimate<Real>::of(1);
  Real roundings = 0;
  Real odd_part = 1;  // Of every partial product's significand, at most.
  Real peak = 1;      // No partial product is larger, or but for zeros smaller than the trough.
  Real trough = 1;
  bool meets_zero = false;
  for (int64_t k = 0; k < row.length; ++k) {
    const Estimate<Real> factor = settled(row.at(k), error_model);
    const Interval<Real>& x = factor.admitted;
    product.exact = product.exact * factor.exact;
    product.admitted = product.admitted * x;
    meets_zero = meets_zero || x.is_zero();
    if (x.is_zero() || !x.has_numbers()) continue;
    const Real size = x.finite_magnitude();
    const Real quantum = size == 0 ? 0 : quantum_of(x);
    roundings += quantum == size ? 0 : 1;
    if (quantum != size) odd_part = quantum == 0 ? infinity<Real> : odd_part * (size / quantum);
    peak *= std::max(size, Real{1});
    trough = mul_down(trough, std::min(absolute(x).low, Real{1}));
  }
  Interval<Real>& admitted = product.admitted;
  if (!admitted.has_numbers() || row.length < 2) return product;
  const Real growth = odd_part * precision.unit <= 1 ? 0 : precision.growth(roundings);
  peak *= 1 + growth;
  const bool underflows = trough * (1 - growth) < 2 * precision.floor;
  const bool overflows = peak > precision.largest;
  admitted.nan =
      admitted.nan || ((overflows || admitted.reaches_infinity()) && (underflows || meets_zero));
  if (meets_zero && admitted.low == 0 && admitted.high == 0) return product;
  const Interval<Real> signs = admitted;
  admitted = growth < 1 ? stretched(admitted, growth) : with_underflow(admitted, infinity<Real>);
  if (underflows)
    admitted = with_underflow(admitted, static_cast<Real>(row.length) * precision.floor * peak);
  if (overflows && signs.high > 0) admitted.high = infinity<Real>;
  if (overflows && signs.low < 0) admitted.low = -infinity<Real>;
  return product;
}

/// Covers a sum in any order, scaled before or after, and Welford's and Chan's running means.
template <class Real>
struct Mean {
  Real count;
  Real extra_roundings = 8 + 4 * std::log(count);
  Interval<Real> value = Interval<Real>::of(0);
  Real mean_size = 0;
  Real greatest_size = 0;

  explicit Mean(const Intervals<Real>& row) : count(static_cast<Real>(row.size())) {
    for (const Interval<Real>& x : row) {
      value = value + x;
      mean_size += x.magnitude();
      greatest_size = std::max(greatest_size, x.magnitude());
    }
    value = value / Interval<Real>::of(count);
    mean_size /= count;
  }

  [[nodiscard]] Real underflow(const Precision& precision) const {
    return mean_size == 0 ? 0 : (count + 2) * precision.floor;
  }
  [[nodiscard]] Interval<Real> admitted(const Precision& precision) const {
    return widened(value, precision.growth(precision.chain(count) + extra_roundings) * mean_size +
                              underflow(precision));
  }
};

template <class Real>
Interval<Real> mean_bound(const Intervals<Real>& row, const Precision& precision) {
  Interval<Real> bound = Mean<Real>(row).admitted(precision);
  if (std::all_of(row.begin(), row.end(), [](const Interval<Real>& x) { return x.low >= 0; })) {
    bound.low = std::max(bound.low, Real{0});
  }
  return bound;
}

/// Covers two passes, Welford's update and Chan's merges. It does not cover one pass.
template <class Real>
Interval<Real> variance_bound(const Intervals<Real>& row, const Precision& precision) {
  using I = Interval<Real>;
  const Mean<Real> mean(row);
  I centre = I::of(0);
  for (const I& x : row) centre = centre + I::of(x.middle());
  centre = centre / I::of(mean.count);

  // The variance of the middles, and how far the rest of each interval can move it.
  I squares = I::of(0);
  Real cross = 0;
  Real noise = 0;
  Real distance = 0;
  for (const I& x : row) {
    const I deviation = I::of(x.middle()) - centre;
    const Real radius = x.reach_from(x.middle());
    squares = squares + squared(deviation);
    cross += 2 * deviation.magnitude() * radius;
    noise += radius * radius;
    distance += deviation.magnitude() + radius;
  }
  I variance = widened(squares, cross);
  variance.high += noise;
  variance = variance / I::of(mean.count);

  // Every mean that an algorithm forms on the way is within `drift` of the true one.
  const Real chain = precision.chain(mean.count);
  const Real drift = precision.growth(chain) * mean.mean_size +
                     precision.growth(mean.extra_roundings) * mean.greatest_size;
  // A merge weighs its two means' errors by how far apart they are. Each of these bounds the sum.
  const Real depth = 1 + std::log(mean.count);
  const Real steepest = precision.growth(chain + mean.extra_roundings * depth) * mean.greatest_size;
  const Real shift = std::min(std::min(depth * drift, steepest) * distance / mean.count,
                              drift * std::sqrt(variance.high));
  variance = widened(variance, 2 * shift + mean.underflow(precision));
  variance.high += drift * drift;
  variance = stretched(variance, precision.growth(chain + mean.extra_roundings));
  variance.low = std::max(variance.low, Real{0});
  return variance;
}

/// Moves each rounding error of a softmax, online or not, into the exponent of its term.
template <class Real>
struct Exponents {
  Intervals<Real> terms;
  Interval<Real> log_total{};  ///< Of the computed sum of the terms' exponentials.
  Real most_rescaling = 0;
  Real heavy = 0;  ///< How many terms can round their sum.

  Exponents(const Intervals<Real>& row, const ErrorModel& error_model) : terms(row) {
    const Real unit = error_model.working.unit;
    const Real inner = error_model.inner_unit();
    Real top = -infinity<Real>;
    Real second = top;
    Real bottom = infinity<Real>;
    for (const Interval<Real>& x : row) {
      second = std::max(second, std::min(top, x.high));
      top = std::max(top, x.high);
      if (x.high > -infinity<Real>) bottom = std::min(bottom, x.low);
    }
    // Terms below this are too small to round a sum by a whole unit, and are charged by size.
    const Real heavy_edge = top + 2 * std::log(unit);
    Real live = 0;
    Real above_bottom = 0;
    for (const Interval<Real>& x : row) {
      above_bottom += x.high > bottom ? 1 : 0;
      heavy += x.high >= heavy_edge ? 1 : 0;
      live += x.high > -infinity<Real> ? 1 : 0;
    }
    const Real each_rescale = error_model.library() + error_model.accumulating.unit;
    most_rescaling = live * each_rescale + 2 * inner;
    for (Interval<Real>& x : terms) {
      // A term is rescaled at most once for each that may be greater.
      const bool greatest = x.low >= (x.high == top ? second : top);
      const Real rescales = greatest ? 0
                                     : std::min<Real>({(x.low >= heavy_edge ? heavy : live) - 1,
                                                       above_bottom, error_model.most_rescales});
      const Real gap = (x - Interval<Real>::of(top)).finite_magnitude();
      const Real argument = unit * (x.finite_magnitude() + 2 * std::abs(top) + 3 * gap);
      const Real relative =
          exp_error(gap, error_model) + rescales * each_rescale + inner * (gap + 1);
      x = widened(x, argument + relative * (1 + 16 * error_model.accumulating.unit));
    }
    const Real summing = error_model.accumulating.growth(error_model.accumulating.chain(heavy)) +
                         3 * live * unit * unit +
                         (inner > 0 ? inner + live * error_model.stored->floor : 0);
    log_total = stretched_log(log_sum_exp(), summing);
  }

 private:
  [[nodiscard]] Interval<Real> log_sum_exp() const {
    using I = Interval<Real>;
    I shift = terms.front();
    for (const I& x : terms) shift = greater_of(shift, x);
    // Each end has a shift of its own, so that neither sum can underflow.
    Real least = 0;
    Real most = 0;
    for (const I& x : terms) {
      least = add_down(least, exponential(I::of(add_down(x.low, -shift.low))).low);
      most += exponential(I::of(x.high - shift.high)).high;
    }
    return {add_down(shift.low, logarithm(I::of(least)).low),
            shift.high + logarithm(I::of(most)).high, false};
  }

  /// The logarithm of a sum of positive terms that errs by `share`.
  static Interval<Real> stretched_log(const Interval<Real>& log, Real share) {
    return log + logarithm(Interval<Real>{std::max(add_down(Real{1}, -share), Real{0}), 1 + share,
                                          false});
  }
};

template <class Real>
Intervals<Real> exponential_bound(Composite composite, const Intervals<Real>& row,
                                  const ErrorModel& error_model) {
  const bool defined =
      std::any_of(row.begin(), row.end(), [](const auto& x) { return x.is_finite(); }) &&
      std::none_of(row.begin(), row.end(),
                   [](const auto& x) { return x.nan || x.high == infinity<Real>; });
  if (!defined) return {};
  const Exponents<Real> exponents(row, error_model);
  const Precision& precision = error_model.working;
  const Real in_log =
      error_model.library() * std::log(static_cast<Real>(row.size()) + 1) + log_error(error_model);
  const Interval<Real> log_total =
      widened(exponents.log_total, composite == Composite::softmax ? 0 : in_log);
  // A score that is rounded for the maximum, and fused with its subtraction, may overflow.
  const Real top = std::ranges::max(row, {}, &Interval<Real>::low).low;
  const auto may_overflow = [&](const Interval<Real>& x) {
    return x.high - top > greatest_safe_exponent;
  };
  if (error_model.is_for_a_user() && std::ranges::any_of(row, may_overflow))
    return Intervals<Real>(row.size(), Interval<Real>::anything());
  if (composite == Composite::logsumexp) {
    // It may be a chain of logaddexp, each of which rounds a running result.
    const Real steps =
        error_model.is_for_a_user() ? error_model.accumulating.chain(exponents.heavy - 1) : 0;
    const Real chained = precision.growth(steps) * (log_total.finite_magnitude() + 2);
    return {with_error<Real>(widened(log_total, chained), precision.unit, precision)};
  }

  const Real ceiling = exponents.most_rescaling + in_log + error_model.library();
  Intervals<Real> results;
  results.reserve(row.size());
  for (const Interval<Real>& term : exponents.terms) {
    Interval<Real> log_share = term.high == -infinity<Real> ? term : term - log_total;
    log_share.high = std::min(log_share.high, ceiling);
    const Interval<Real> share =
        composite == Composite::softmax ? exponential(log_share) : log_share;
    results.push_back(with_error<Real>(share, 6 * precision.unit, precision));
  }
  return results;
}

}  // namespace

template <class Real>
Estimate<Real> accumulated(const Estimate<Real>& sum, const Estimate<Real>& term, Type type,
                           const ErrorModel& error_model) {
  if (is_float(type)) return sum_of(sum, term, true, error_model);
  Estimate<Real> result{};
  apply<Real>(Primitive::add, type, {&sum, &term}, error_model, result);
  return result;
}

template <class Real>
Estimate<Real> reduced(Reduction reduction, Type type, const Row<Real>& row,
                       const ErrorModel& error_model) {
  if (reduction == Reduction::sum) {
    Estimate<Real> sum = Estimate<Real>::of(0);
    for (int64_t k = 0; k < row.length; ++k) {
      sum = is_float(type) ? sum_of(sum, row.at(k), true, error_model)
                           : accumulated(sum, row.at(k), type, error_model);
    }
    return sum;
  }
  if (reduction == Reduction::product) {
    if (is_float(type)) return real_product(row, error_model);
    Estimate<Real> product = Estimate<Real>::of(1);
    for (int64_t k = 0; k < row.length; ++k) {
      const Estimate<Real> before = product;
      const Estimate<Real> factor = row.at(k);
      apply<Real>(Primitive::mul, type, {&before, &factor}, error_model, product);
    }
    return product;
  }
  if (reduction == Reduction::argmax) return argmax(row, error_model);
  const bool least = reduction == Reduction::min;
  Estimate<Real> best = Estimate<Real>::of(-infinity<Real>);
  for (int64_t k = 0; k < row.length; ++k) {
    const Estimate<Real> x = settled(least ? negated(row.at(k)) : row.at(k), error_model);
    best.exact = greater_of(best.exact, x.exact);
    best.admitted = greater_of(best.admitted, x.admitted);
  }
  return least ? negated(best) : best;
}

template <class Real>
std::vector<Estimate<Real>> sorted(const Row<Real>& row, const ErrorModel& error_model) {
  const auto [exact_keys, admitted_keys] = intervals_of(row, error_model);
  const Intervals<Real> exact = sorted_positions(exact_keys);
  const Intervals<Real> admitted =
      admitted_keys == exact_keys ? exact : sorted_positions(admitted_keys);
  std::vector<Estimate<Real>> order;
  order.reserve(exact.size());
  for (size_t k = 0; k < exact.size(); ++k)
    order.push_back(Estimate<Real>::of(exact[k], hull(exact[k], admitted[k])));
  return order;
}

bool is_statistic(Composite composite) {
  return composite == Composite::mean || composite == Composite::variance;
}

template <class Real>
std::vector<Interval<Real>> own_bound(Composite composite, const Row<Real>& row,
                                      const ErrorModel& error_model) {
  const bool statistic = is_statistic(composite);
  Intervals<Real> admitted;
  admitted.reserve(static_cast<size_t>(row.length));
  for (int64_t k = 0; k < row.length; ++k) {
    Estimate<Real> element = row.at(k);
    if (!statistic) {
      // log2(e) may be folded into the terms of a score, which are then no longer exact.
      element.deferred.quantum = 0;
      element.deferred.scalings += 2;
    }
    admitted.push_back(charged(element, error_model));
  }
  if (!statistic) return exponential_bound(composite, admitted, error_model);
  const auto finite = [](const Interval<Real>& x) { return x.is_finite(); };
  if (admitted.empty() || !std::all_of(admitted.begin(), admitted.end(), finite)) return {};
  return {composite == Composite::mean ? mean_bound(admitted, error_model.accumulating)
                                       : variance_bound(admitted, error_model.accumulating)};
}

template Estimate<double> accumulated(const Estimate<double>&, const Estimate<double>&, Type,
                                      const ErrorModel&);
template Estimate<long double> accumulated(const Estimate<long double>&,
                                           const Estimate<long double>&, Type, const ErrorModel&);
template Estimate<double> reduced(Reduction, Type, const Row<double>&, const ErrorModel&);
template Estimate<long double> reduced(Reduction, Type, const Row<long double>&, const ErrorModel&);
template std::vector<Estimate<double>> sorted(const Row<double>&, const ErrorModel&);
template std::vector<Estimate<long double>> sorted(const Row<long double>&, const ErrorModel&);
template Intervals<double> own_bound(Composite, const Row<double>&, const ErrorModel&);
template Intervals<long double> own_bound(Composite, const Row<long double>&, const ErrorModel&);

}  // namespace assay::oracle
