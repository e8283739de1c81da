#include "oracle/reference/bounds/arithmetic.h"

#include <algorithm>
#include <span>

namespace assay::oracle::reference {
namespace {

/// Up to so many neighbouring + and - count as one sum.
constexpr int most_neighbours = 64;

bool is_in_format(const Enclosure& a, const Precision& precision) {
  const BigFloat least_spacing =
      ldexp(BigFloat(1), precision.format.min_exponent - precision.format.precision + 1);
  return a.is_point() && a.size() <= precision.largest && quantum(a) >= least_spacing &&
         a.size() * precision.unit < quantum(a);
}

PendingSum as_sum(const Enclosure& term) {
  if (term.is_zero()) return {};
  return {{{term.size(), quantum(term), term.high > 0, term.low < 0}}, 1};
}

/// What the contract's formulas take from a sum.
struct SumTotals {
  const Precision& precision;
  BigFloat mass;
  BigFloat quantum = HUGE_VAL;
  int roundings = 0;
  bool positive = false;
  bool negative = false;

  SumTotals(const PendingSum& pending, const ErrorModel& model)
      : precision(pending.is_reduction ? model.sums_of(pending.adder) : model.working) {
    for (const Summand& term : pending.terms) {
      mass += term.size;
      quantum = min(quantum, term.quantum);
      roundings = std::max(roundings, term.roundings);
      positive = positive || term.positive;
      negative = negative || term.negative;
    }
  }
};

/// Overflow: infinity, wherever some partial result may exceed the type; NaN, where both signs may.
Admissible with_overflow(Admissible a, const ErrorModel& model) {
  const SumTotals totals(*a.pending, model);
  const BigFloat& n = a.pending->count;
  const BigFloat peak = totals.mass * (1 + gamma(2 * n + totals.roundings, totals.precision));
  if (peak <= totals.precision.largest || !a.values.has_numbers()) return a;
  if (a.values.low < a.values.high || !a.values.holds_infinity()) {
    if (totals.positive) a.values.high = HUGE_VAL;
    if (totals.negative) a.values.low = -HUGE_VAL;
    // A compensated sum that overflows is NaN.
    a.values.nan = a.values.nan || (model.is_for_a_user() && a.pending->is_reduction);
  }
  a.values.nan = a.values.nan || (totals.positive && totals.negative && n >= 2);
  return a;
}

Admissible settled(const Admissible& a, const ErrorModel& model) {
  return {a.exact, admitted(a, model), {}, a.is_stated};
}

Admissible negated(Admissible a) {
  a.exact = -a.exact;
  a.values = -a.values;
  if (a.pending) {
    for (Summand& term : a.pending->terms) std::swap(term.positive, term.negative);
  }
  return a;
}

/// A reciprocal for a division: two roundings. Under `approx`, the first is of 2 ulp.
Admissible quotient(const Admissible& a, const Admissible& b, const ErrorModel& model) {
  const Enclosure divisor = admitted(b, model);
  if (divisor.is_zero())
    return {a.exact / b.exact, admitted(a, model) / divisor, {}, a.is_stated && b.is_stated};
  const Enclosure inverse = Enclosure::of(1) / divisor;
  Admissible result =
      product(a,
              {inverse,
               model.approximates() ? after_error(inverse, 4 * model.working.unit, model.working)
                                    : after_rounding(inverse, model.working),
               {},
               b.is_stated},
              model);
  result.exact = a.exact / b.exact;
  return result;
}

/// `approx`: the GPU's intrinsics for logarithms, waves and powers, beyond a relative error.
std::optional<Enclosure> with_fast_math(Primitive primitive, const Enclosure& a, const Enclosure& b,
                                        const Enclosure& result, const ErrorModel& model) {
  const BigFloat of_a_wave = pow(BigFloat(2), -21.19) + a.size() * 0x1p-22;
  const BigFloat of_log2 = 0x1p-22;
  if (primitive == Primitive::log) return plus_or_minus(result, log_error(model));
  if (primitive == Primitive::log2) return plus_or_minus(result, of_log2);
  if (primitive == Primitive::sin || primitive == Primitive::cos)
    return plus_or_minus(result, of_a_wave);
  if (primitive == Primitive::tan) {
    const Enclosure cosine = plus_or_minus(*image(Primitive::cos, a, a), of_a_wave);
    if (cosine.holds(0)) return std::nullopt;
    return hull(result, after_error(plus_or_minus(*image(Primitive::sin, a, a), of_a_wave) / cosine,
                                    model.library(), model.working));
  }
  if (primitive != Primitive::pow || a.low <= 0 || !a.is_finite() || !b.is_finite()) return result;
  const BigFloat exponent =
      b.size() * (of_log2 + model.library() * image(Primitive::log2, a, a)->size());
  return after_error(result, expm1(min(exponent, BigFloat(0.5))), model.working);
}

/// Library functions: 4 ulp, and under `approx` what the GPU's intrinsics have.
std::optional<Enclosure> after_function(Primitive primitive, const Enclosure& a, const Enclosure& b,
                                        const Enclosure& result, const ErrorModel& model) {
  // Beyond this an exponential has underflowed or overflowed in f32.
  const BigFloat reach = min(a.size(), BigFloat(200));
  const BigFloat relative = primitive == Primitive::exp ? exp_error(reach, model)
                            : primitive == Primitive::tanh && model.approximates()
                                ? BigFloat(0x1p-11)
                                : BigFloat(model.library());
  const Enclosure rounded = after_error(result, relative, model.working);
  return model.approximates() ? with_fast_math(primitive, a, b, rounded, model) : rounded;
}

}  // namespace

BigFloat gamma(const BigFloat& roundings, const Precision& precision) {
  // An upper bound on (1 + u)^n - 1, and within a share n u of it.
  const BigFloat first_order = roundings * precision.unit;
  return first_order <= 1 ? first_order * (1 + first_order) : exp(first_order);
}

Enclosure after_error(const Enclosure& a, const BigFloat& relative, const Precision& precision) {
  if (!a.has_numbers() || a.is_zero()) return a;
  const Enclosure rounded = times_one_plus_or_minus(a, relative);
  // Underflow: it may lose up to the least normal number, but keeps its sign.
  const bool is_small =
      image(Primitive::abs, rounded, rounded)->low * precision.unit < precision.floor;
  Enclosure result = plus_or_minus(rounded, is_small ? precision.floor : 0);
  if (rounded.low >= 0) result.low = max(result.low, BigFloat(0));
  if (rounded.high <= 0) result.high = min(result.high, BigFloat(0));
  if (result.high > precision.largest) result.high = HUGE_VAL;
  if (result.low < -precision.largest) result.low = -HUGE_VAL;
  return result;
}

Enclosure after_rounding(const Enclosure& a, const Precision& precision) {
  return is_in_format(a, precision) && a.size() >= precision.floor
             ? a
             : after_error(a, precision.unit, precision);
}

Enclosure admitted(const Admissible& a, const ErrorModel& model) {
  if (!a.pending || !a.values.has_numbers()) return a.values;
  const PendingSum& pending = *a.pending;
  const SumTotals totals(pending, model);
  const Precision& precision = totals.precision;
  // Zero tolerance: every partial sum is representable, in any order.
  if (totals.mass * precision.unit <= totals.quantum && totals.quantum >= precision.floor)
    return a.values;
  // A sum in any order: γ(n - 2) of the terms' magnitudes, and u of the result.
  const BigFloat& n = pending.count;
  const BigFloat additions = pending.adder != Adder::ordinary ? 2 * n : max(n - 2, BigFloat(0));
  const BigFloat in_a_row = min(additions, precision.longest_chain + additions * precision.unit);
  BigFloat error = gamma(in_a_row + totals.roundings, precision) * totals.mass + pending.underflow;
  if (n >= 2) error += precision.unit * (a.values.size() + error);
  // Each addition may underflow, and an atomic one flushes even a lone term.
  if (n >= 2 || pending.is_reduction) error += max(n, BigFloat(1)) * precision.floor;
  Enclosure result = plus_or_minus(a.values, error);
  if (!totals.negative) result.low = max(result.low, BigFloat(0));
  if (!totals.positive) result.high = min(result.high, BigFloat(0));
  return result;
}

Admissible sum(const Admissible& a, const Admissible& b, bool in_reduction,
               const ErrorModel& model) {
  PendingSum both{.is_reduction = in_reduction};
  bool fits_accumulator = true;
  for (const Admissible* part : {&a, &b}) {
    const PendingSum own = part->pending.value_or(as_sum(part->values));
    both.terms.insert(both.terms.end(), own.terms.begin(), own.terms.end());
    both.count += own.count;
    both.underflow += own.underflow;
    both.is_reduction = both.is_reduction || own.is_reduction;
    both.adder = std::max(both.adder, own.adder);
    fits_accumulator =
        fits_accumulator &&
        (part->pending ? own.is_reduction : is_in_format(part->values, model.accumulating));
  }
  // `narrow_accumulate`: the terms are rounded to the accumulator's type.
  if (both.is_reduction && model.accumulating.unit > model.working.unit && !fits_accumulator) {
    for (Summand& term : both.terms) term.roundings = std::max(term.roundings, 1);
  }
  return with_overflow({a.exact + b.exact, a.values + b.values, both, a.is_stated && b.is_stated},
                       model);
}

Admissible product(const Admissible& a, const Admissible& b, const ErrorModel& model) {
  // A scale may be folded into a reduction's terms, or regrouped with another product's factors.
  const auto rank = [](const Admissible& x) {
    return !x.pending ? 0 : x.pending->is_reduction ? 2 : x.pending->count <= 1 ? 1 : 0;
  };
  if (rank(b) > rank(a)) return product(b, a, model);
  const Enclosure scale = admitted(b, model);
  const Admissible scaled = rank(a) > 0 && !scale.holds_infinity() ? a : settled(a, model);
  Admissible result{a.exact * b.exact, scaled.values * scale, {}, a.is_stated && b.is_stated};
  PendingSum pending = scaled.pending.value_or(as_sum(scaled.values));
  if (scale.is_zero() || pending.count == 0) return result;
  for (Summand& term : pending.terms) {
    // u for each factor that is no power of two.
    term = {term.size * scale.size(), term.quantum * quantum(scale),
            (term.positive && scale.high > 0) || (term.negative && scale.low < 0),
            (term.negative && scale.high > 0) || (term.positive && scale.low < 0),
            term.roundings + (quantum(scale) == scale.size() ? 0 : 1)};
  }
  pending.underflow = pending.underflow * scale.size() + pending.count * model.working.floor;
  result.pending = pending;
  return with_overflow(result, model);
}

Admissible apply(Primitive primitive, const Admissible& a, const Admissible& b,
                 const ErrorModel& model) {
  if (primitive == Primitive::add || primitive == Primitive::sub) {
    const Admissible total = sum(a, primitive == Primitive::add ? b : negated(b), false, model);
    return !total.pending->is_reduction && total.pending->count > most_neighbours
               ? settled(total, model)
               : total;
  }
  if (primitive == Primitive::mul) return product(a, b, model);
  if (primitive == Primitive::div) return quotient(a, b, model);
  if (primitive == Primitive::neg) return negated(a);
  if (primitive == Primitive::square) {
    const Admissible size = apply(Primitive::abs, a, a, model);
    return product(size, size, model);
  }
  const Enclosure argument = admitted(a, model);
  const std::optional<Enclosure> exact = image(primitive, a.exact, b.exact);
  std::optional<Enclosure> values = image(primitive, argument, admitted(b, model));
  const bool is_beyond_mpfr = (primitive == Primitive::exp || primitive == Primitive::exp2) &&
                              exact && a.exact.is_finite() && !exact->is_finite();
  if (!exact || !values || is_beyond_mpfr) return {.is_stated = false};
  if (primitive == Primitive::promote) values = after_rounding(*values, model.working);
  if (primitive == Primitive::sqrt || primitive == Primitive::remainder ||
      is_transcendental(primitive))
    values = after_function(primitive, argument, admitted(b, model), *values, model);
  if (!values) return {.is_stated = false};
  return {*exact, *values, {}, a.is_stated && b.is_stated};
}

Admissible perturbed(Primitive primitive, const Admissible& operand, const Admissible& other,
                     const NodeFreedom& freedom, const ErrorModel& model) {
  const Enclosure& x = operand.values;
  const bool scales_a_sum =
      primitive == Primitive::mul && other.pending && other.pending->is_reduction;
  if (operand.pending || !x.is_point() || !x.is_finite() || x.is_zero() || scales_a_sum ||
      (freedom.spares_short_operands && x.size() < ldexp(quantum(x), short_operand_bits)))
    return operand;
  Admissible moved = operand;
  moved.values = times_one_plus_or_minus(x, model.perturbation());
  if (primitive == Primitive::add || primitive == Primitive::sub) moved.pending = as_sum(x);
  return moved;
}

BigFloat exp_error(const BigFloat& argument, const ErrorModel& model) {
  const BigFloat ulp = 2 * model.working.unit;
  return model.library() + (model.approximates() ? 1.173 * argument * ulp : BigFloat(0));
}

BigFloat log_error(const ErrorModel& model) {
  return model.approximates() ? pow(BigFloat(2), -21.41) : BigFloat(0);
}

Admissible dot_product(const OperandLine& row, const OperandLine& column, Adder adder,
                       const ErrorModel& model) {
  const size_t depth = row.elements.size();
  const auto is_finite = [](const Admissible& x) {
    return x.exact.is_finite() && x.values.is_finite();
  };
  // What the contract takes of one operand's line: its count, its quantum and its signs.
  std::array<PendingSum, 2> lines;
  std::array<Admissibles, 2> operands = {row.elements, column.elements};
  std::array<bool, 2> finite{};
  for (const size_t side : {0, 1}) {
    finite[side] = std::ranges::all_of(operands[side], is_finite);
    for (Admissible& x : finite[side] ? std::span(operands[side]) : std::span<Admissible>()) {
      // An element that has all but underflowed is charged its size, and is not counted.
      const bool negligible = !x.values.is_point() && x.values.size() < 8 * model.working.floor;
      if (!x.values.is_zero()) lines[side].terms.push_back(as_sum(x.values).terms[0]);
      lines[side].count += negligible || x.values.is_zero() ? 0 : 1;
      // An operand's error counts on both sides of its true value.
      x.values = plus_or_minus(
          x.exact, (x.values + -x.exact).size() + (negligible ? 2 * x.values.size() : BigFloat(0)));
    }
  }
  Admissible total = Admissible::of(0);
  if (!finite[0] || !finite[1]) {
    for (size_t k = 0; k < depth; ++k)
      total = sum(total, product(operands[0][k], operands[1][k], model), true, model);
    total.pending->adder = adder;
    return total;
  }
  const SumTotals left(lines[0], model);
  const SumTotals right(lines[1], model);
  PendingSum pending{{},
                     max(min(lines[0].count, lines[1].count), BigFloat(1)),
                     depth * BigFloat(model.accumulating.floor),
                     true,
                     adder};
  BigFloat reach = 0;
  for (size_t k = 0; k < depth; ++k) {
    const Admissible& a = operands[0][k];
    const Admissible& b = operands[1][k];
    const auto weight = [](const Admissible& x, const OperandLine& line) {
      return x.exact.is_zero() ? BigFloat(0) : max(x.exact.size(), line.least_normal);
    };
    const BigFloat moved = a.values.size() * b.values.size() - a.exact.size() * b.exact.size();
    const BigFloat size = weight(a, row) * weight(b, column) + moved;
    total.exact = total.exact + a.exact * b.exact;
    total.is_stated = total.is_stated && a.is_stated && b.is_stated;
    reach += moved;
    if (size == 0) continue;
    pending.terms.push_back({size, left.quantum * right.quantum,
                             (left.positive && right.positive) || (left.negative && right.negative),
                             (left.positive && right.negative) || (left.negative && right.positive),
                             1});
  }
  total.values = plus_or_minus(total.exact, reach);
  if (pending.terms.empty()) return total;
  total.pending = pending;
  return with_overflow(total, model);
}

}  // namespace assay::oracle::reference
