#include "oracle/reference/bounds/rows.h"

#include <algorithm>

namespace assay::oracle::reference {
namespace {

using Enclosures = std::vector<Enclosure>;

struct RowFacts {
  const Precision& precision;
  BigFloat n;
  BigFloat c = 8 + 4 * log(n);
  /// How many of the n additions may round one term.
  BigFloat additions = min(n, precision.longest_chain + n * precision.unit);
  BigFloat mean_size;      ///< A
  BigFloat greatest_size;  ///< X
  BigFloat underflow;
  Enclosure mean = Enclosure::of(0);

  RowFacts(const Enclosures& row, const ErrorModel& model)
      : precision(model.accumulating), n(row.size()) {
    for (const Enclosure& x : row) {
      mean = mean + x;
      mean_size += x.size() / n;
      greatest_size = max(greatest_size, x.size());
    }
    mean = {mean.low / n, mean.high / n};
    if (mean_size > 0) underflow = (n + 2) * precision.floor;
  }
};

Enclosure mean_bound(const Enclosures& row, const ErrorModel& model) {
  const RowFacts of(row, model);
  Enclosure bound = plus_or_minus(
      of.mean, gamma(of.additions + of.c, of.precision) * of.mean_size + of.underflow);
  if (std::ranges::all_of(row, [](const Enclosure& x) { return x.low >= 0; }))
    bound.low = max(bound.low, BigFloat(0));
  return bound;
}

Enclosure variance_bound(const Enclosures& row, const ErrorModel& model) {
  const RowFacts of(row, model);
  // The variance of any values within the enclosures, from that of their middles.
  Enclosure variance = Enclosure::of(0);
  BigFloat distance = 0;  // D
  for (const Enclosure& x : row) {
    const BigFloat deviation = abs(x.low + x.high - of.mean.low - of.mean.high) / 2;
    const BigFloat radius = (x.high - x.low) / 2;
    variance.low += deviation * (deviation - 2 * radius) / of.n;
    variance.high += pow(deviation + radius, 2) / of.n;
    distance += (deviation + radius) / of.n;
  }
  const BigFloat delta = gamma(of.additions, of.precision) * of.mean_size +
                         gamma(of.c, of.precision) * of.greatest_size;
  const BigFloat depth = 1 + log(of.n);
  const BigFloat merges =
      std::min({delta * sqrt(variance.high), delta * depth * distance,
                gamma(of.additions + of.c * depth, of.precision) * of.greatest_size * distance});
  variance = plus_or_minus(variance, 2 * merges + of.underflow);
  variance.high += delta * delta;
  variance = times_one_plus_or_minus(variance, gamma(of.additions + of.c, of.precision));
  variance.low = max(variance.low, BigFloat(0));
  return variance;
}

BigFloat log_sum_exp(const Enclosures& row, BigFloat Enclosure::*end) {
  BigFloat top = -HUGE_VAL;
  for (const Enclosure& x : row) top = max(top, x.*end);
  BigFloat total = 0;
  for (const Enclosure& x : row) total += exp(x.*end - top);
  return top + log(total);
}

Enclosures softmax_bound(Composite composite, const Enclosures& row, const ErrorModel& model) {
  const BigFloat u = model.working.unit;
  const BigFloat v = model.inner_unit();
  const auto count_from = [&](const BigFloat& edge) {
    return std::ranges::count_if(
        row, [&](const Enclosure& x) { return x.high >= edge && !isinf(x.high); });
  };
  const BigFloat top = std::ranges::max(row, {}, &Enclosure::high).high;
  if (model.is_for_a_user() &&
      top - std::ranges::max(row, {}, &Enclosure::low).low > greatest_safe_exponent)
    return Enclosures(row.size(), {-HUGE_VAL, HUGE_VAL, true});
  BigFloat bottom = HUGE_VAL;
  for (const Enclosure& x : row) bottom = isinf(x.high) ? bottom : min(bottom, x.low);
  // The sum is charged for the terms above u² of the greatest, and the others by their size.
  const BigFloat heavy_edge = top + 2 * log(u);
  const int64_t heavy = count_from(heavy_edge);
  const int64_t live = count_from(-HUGE_VAL);
  const int64_t above_bottom =
      std::ranges::count_if(row, [&](const Enclosure& x) { return x.high > bottom; });
  const BigFloat rescale = model.library() + model.accumulating.unit;
  Enclosures exponents;
  for (const Enclosure& x : row) {
    const bool is_greatest = std::ranges::all_of(
        row, [&](const Enclosure& other) { return &other == &x || other.high <= x.low; });
    const BigFloat rescales =
        min(BigFloat(
                is_greatest ? 0 : std::min((x.low >= heavy_edge ? heavy : live) - 1, above_bottom)),
            BigFloat(model.most_rescales));
    const BigFloat gap = (x + Enclosure::of(-top)).size();
    // `narrow`: the difference from the maximum is rounded, and so is its exponential.
    const BigFloat relative = exp_error(gap, model) + rescales * rescale + v * (gap + 1);
    // The last factor turns a relative error into one of the exponent.
    exponents.push_back(plus_or_minus(x, u * (x.size() + 2 * abs(top) + 3 * gap) +
                                             relative * (1 + 16 * model.accumulating.unit)));
  }
  const Precision& sums = model.accumulating;
  const BigFloat summing =
      gamma(min(BigFloat(heavy), sums.longest_chain + heavy * BigFloat(sums.unit)), sums) +
      3 * live * u * u + (v > 0 ? v + live * BigFloat(model.stored->floor) : BigFloat(0));
  const BigFloat in_log = model.library() * log(BigFloat(row.size() + 1)) + log_error(model);
  const Enclosure log_total =
      plus_or_minus({log_sum_exp(exponents, &Enclosure::low) + log(max(1 - summing, BigFloat(0))),
                     log_sum_exp(exponents, &Enclosure::high) + log(1 + summing)},
                    composite == Composite::softmax ? BigFloat(0) : in_log);
  if (composite == Composite::logsumexp) {
    // A chain of logaddexp rounds its running result for each further term that counts.
    const BigFloat steps = model.is_for_a_user() ? heavy - 1 : 0;
    const BigFloat chained =
        gamma(min(steps, sums.longest_chain + steps * sums.unit), model.working) *
        (log_total.size() + 2);
    return {after_error(plus_or_minus(log_total, chained), u, model.working)};
  }
  Enclosures results;
  for (const Enclosure& exponent : exponents) {
    Enclosure share = isinf(exponent.high) ? exponent : exponent + -log_total;
    // A term is a part of its own sum.
    share.high = min(share.high, live * rescale + 2 * v + in_log + model.library());
    if (composite == Composite::softmax) share = *image(Primitive::exp, share, share);
    results.push_back(after_error(share, 6 * u, model.working));
  }
  return results;
}

}  // namespace

Admissible product_of_row(const Admissibles& row, const ErrorModel& model) {
  const Precision& precision = model.accumulating;
  Admissible result = Admissible::of(1);
  BigFloat roundings = 0;
  BigFloat odd_part = 1;
  // Of the products of any subset of the factors.
  BigFloat greatest = 1;
  BigFloat least = 1;
  for (const Admissible& each : row) {
    const Enclosure factor = admitted(each, model);
    result = {result.exact * each.exact,
              result.values * factor,
              {},
              result.is_stated && each.is_stated && factor.is_finite()};
    if (factor.is_zero() || !factor.is_finite()) continue;
    roundings += quantum(factor) == factor.size() ? 0 : 1;
    odd_part *= factor.size() / quantum(factor);
    greatest *= max(factor.size(), BigFloat(1));
    least *= min(image(Primitive::abs, factor, factor)->low, BigFloat(1));
  }
  if (row.size() < 2) return result;
  const BigFloat error = odd_part * precision.unit <= 1 ? BigFloat(0) : gamma(roundings, precision);
  // Where some subset may leave the normal numbers, this reference is silent.
  result.is_stated = result.is_stated && greatest * (1 + error) <= precision.largest &&
                     least * (1 - error) >= 2 * precision.floor;
  result.values = times_one_plus_or_minus(result.values, error);
  return result;
}

std::vector<Enclosure> bound_of(Composite composite, const Admissibles& row,
                                const ErrorModel& model) {
  const bool is_statistic = composite == Composite::mean || composite == Composite::variance;
  Enclosures values;
  for (Admissible x : row) {
    // log2(e) may be folded into a score's terms, which takes two roundings and their exactness.
    if (!is_statistic && x.pending) {
      x.pending->terms.push_back({});
      int most = 0;
      for (const Summand& term : x.pending->terms) most = std::max(most, term.roundings);
      x.pending->terms.back().roundings = most + 2;
    }
    values.push_back(admitted(x, model));
  }
  const auto count = std::ranges::count_if(values, &Enclosure::is_finite);
  if (count == 0 || (is_statistic && count < std::ssize(values)) ||
      std::ranges::any_of(values, [](const Enclosure& x) { return x.nan || x.high == HUGE_VAL; }))
    return {};
  if (!is_statistic) return softmax_bound(composite, values, model);
  return {composite == Composite::mean ? mean_bound(values, model) : variance_bound(values, model)};
}

}  // namespace assay::oracle::reference
