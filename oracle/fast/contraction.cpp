#include "oracle/fast/contraction.h"

#include <cstring>

#include "oracle/fast/rows.h"

namespace assay::oracle {
namespace {

template <class Real>
Interval<Real> as_multiplied(Interval<Real> admitted, const OperandRounding& rounding) {
  if (rounding.narrowed) admitted = maybe_rounded(admitted, *rounding.narrowed);
  if (rounding.scaling > 0) admitted = stretched<Real>(admitted, rounding.scaling);
  // TF32 may truncate, so it loses up to a whole unit in the eleventh bit.
  const bool fits = admitted.magnitude() < quantum_of(admitted) * 0x1p11;
  return rounding.tf32 && !fits ? stretched<Real>(admitted, 0x1p-10) : admitted;
}

/// No further term can narrow this.
template <class Real>
bool is_final(const Interval<Real>& sum) {
  return !sum.has_numbers() || sum == Interval<Real>::anything();
}

template <class Real>
[[gnu::noinline]] Estimate<Real> term_by_term(const FactorLines<Real>& left, int64_t row,
                                              const FactorLines<Real>& right, int64_t column,
                                              const ProductKind& kind,
                                              const ErrorModel& error_model) {
  Estimate<Real> sum = Estimate<Real>::of(0);
  for (int64_t k = 0; k < left.middle.depth(); ++k) {
    const Estimate<Real> b = right.at(column, k);
    if (kind.causal_row && k > *kind.causal_row + row) {
      // A kernel may skip a masked term, or multiply it by zero.
      sum.admitted.nan = sum.admitted.nan || !b.admitted.is_finite();
      continue;
    }
    const Estimate<Real> a = left.at(row, k);
    Estimate<Real> term{};
    apply<Real>(Primitive::mul, kind.type, {&a, &b}, error_model, term);
    sum = accumulated(sum, term, kind.type, error_model);
    if (is_final(sum.exact) && is_final(sum.admitted)) break;
  }
  sum.deferred.adder = kind.adder;
  return sum;
}

template <class Real>
Estimate<Real> wrapping_sum(const FactorLines<Real>& left, int64_t row,
                            const FactorLines<Real>& right, int64_t column, Type type) {
  const auto bits = [](Real value) {
    return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                     : static_cast<uint64_t>(value);
  };
  uint64_t sum = 0;
  for (int64_t k = 0; k < left.middle.depth(); ++k) {
    sum += bits(left.middle.at(row, k)) * bits(right.middle.at(column, k));
  }
  return Estimate<Real>::of(checked_integer(static_cast<Real>(wrapped(sum, type))));
}

template <class Real, class Function>
Panels<Real> mapped(const Panels<Real>& panels, Function function) {
  Panels<Real> result(panels.padded_lines(), panels.depth());
  for (int64_t i = 0; i < panels.padded_lines() * panels.depth(); ++i)
    result.data()[i] = function(panels.data()[i], i);
  return result;
}

template <class Real>
Panels<Magnitude<Real>> magnitudes(const Panels<Real>& middle) {
  constexpr int64_t width = Panels<Real>::width;
  Panels<Magnitude<Real>> sizes(middle.padded_lines(), middle.depth());
  for (int64_t first = 0; first < middle.padded_lines(); first += width) {
    for (int64_t k = 0; k < middle.depth(); ++k) {
      const Real* values = &middle.at(first, k);
      std::transform(values, values + width, &sizes.at(first, k),
                     [](Real value) { return static_cast<Magnitude<Real>>(std::abs(value)); });
    }
  }
  return sizes;
}

/// How far radii r and s can move each sum of products of a and b: the sum of r(|b| + s) + |a|s.
/// Empty if there are no radii.
template <class Real>
Products<Real> reach_of(const FactorLines<Real>& left, const FactorLines<Real>& right,
                        Panels<Real> FactorLines<Real>::*radius) {
  const Panels<Real>& r = left.*radius;
  const Panels<Real>& s = right.*radius;
  Products<Real> reach;
  if (!r.empty()) {
    reach = multiply(r, mapped(right.middle, [&](Real b, int64_t i) {
                       return std::abs(b) + (s.empty() ? 0 : s.data()[i]);
                     }));
  }
  if (s.empty()) return reach;
  Products<Real> more =
      multiply(mapped(left.middle, [](Real a, int64_t) { return std::abs(a); }), s);
  for (size_t i = 0; i < reach.size(); ++i) more[i] += reach[i];
  return more;
}

/// Of each line in one group of a panel.
template <class Real>
struct Tally {
  std::array<Real, Panels<Real>::width> quantum, terms, least, greatest, zero_if_finite;
};

template <class Real>
Tally<Real> tally_lines(const Real* values, int64_t depth) {
  Tally<Real> tally{};
  tally.quantum.fill(infinity<Real>);
  for (; depth > 0; --depth, values += Panels<Real>::width) {
    for (size_t i = 0; i < Panels<Real>::width; ++i) {
      const Real value = values[i];
      tally.quantum[i] = std::min(tally.quantum[i], quantum_of(value));
      tally.terms[i] += value != 0 ? 1 : 0;
      tally.least[i] = std::min(tally.least[i], value);
      tally.greatest[i] = std::max(tally.greatest[i], value);
      tally.zero_if_finite[i] += value * 0;
    }
  }
  return tally;
}

#if defined(__x86_64__)
/// The same, four lines at a time.
[[gnu::target("avx2")]] Tally<double> tally_with_avx2(const double* values, int64_t depth) {
  using Doubles = double __attribute__((vector_size(32)));
  using Bits = uint64_t __attribute__((vector_size(32)));
  constexpr int64_t width = Panels<double>::width;
  const Doubles zero{};
  Tally<double> tally{};
  for (size_t i = 0; i < width; i += 4) {
    Doubles quantum = zero + infinity<double>;
    Doubles terms{};
    Doubles least{};
    Doubles greatest{};
    Doubles zero_if_finite{};
    for (int64_t k = 0; k < depth; ++k) {
      Doubles value;
      std::memcpy(&value, values + k * width + i, sizeof value);
      const Bits bits = reinterpret_cast<Bits>(value) << 1 >> 1;
      const auto size = reinterpret_cast<Doubles>(bits);
      const Doubles lowest =
          bits << 12 == 0 ? size : size - reinterpret_cast<Doubles>(bits & (bits - 1));
      quantum = ((value != 0) & (lowest < quantum)) ? lowest : quantum;
      terms += value != 0 ? zero + 1 : zero;
      least = value < least ? value : least;
      greatest = value > greatest ? value : greatest;
      zero_if_finite += value * 0;
    }
    std::memcpy(&tally.quantum[i], &quantum, sizeof quantum);
    std::memcpy(&tally.terms[i], &terms, sizeof terms);
    std::memcpy(&tally.least[i], &least, sizeof least);
    std::memcpy(&tally.greatest[i], &greatest, sizeof greatest);
    std::memcpy(&tally.zero_if_finite[i], &zero_if_finite, sizeof zero_if_finite);
  }
  return tally;
}
#endif

template <class Real>
Tally<Real> tally_of(const Real* values, int64_t depth) {
#if defined(__x86_64__)
  if constexpr (std::is_same_v<Real, double>) {
    if (__builtin_cpu_supports("avx2")) return tally_with_avx2(values, depth);
  }
#endif
  return tally_lines(values, depth);
}

}  // namespace

template <class Real>
FactorLines<Real>::FactorLines(const Source& source, const OperandRounding& rounding,
                               const ErrorModel& error_model)
    : facts(static_cast<size_t>(source.lines)), middle(source.lines, source.depth) {
  if (!is_given_exactly(source, rounding) || !read_in_place(source)) {
    exact_radius = Panels<Real>(source.lines, source.depth);
    admitted_radius = Panels<Real>(source.lines, source.depth);
    for (int64_t line = 0; line < source.lines; ++line)
      read_line(source, line, rounding, error_model);
  }
  size = magnitudes(middle);
  for (int64_t line = 0; line < source.lines && rounding.least_normal > 0; ++line) {
    for (int64_t k = 0; k < source.depth; ++k) {
      Magnitude<Real>& each = size.at(line, k);
      if (each > 0) each = std::max(each, static_cast<Magnitude<Real>>(rounding.least_normal));
    }
  }
}

template <class Real>
bool FactorLines<Real>::is_given_exactly(const Source& source, const OperandRounding& rounding) {
  return source.block.leaf != nullptr && !source.block.flushes && !rounding.tf32 &&
         !rounding.narrowed && rounding.scaling == 0;
}

/// The quick way for a given tensor. Returns false if it is not finite throughout.
template <class Real>
bool FactorLines<Real>::read_in_place(const Source& source) {
  constexpr int64_t width = Panels<Real>::width;
  const auto copy = [&](auto read) {
    // Short runs along the other axis keep both the reads and the writes within the cache.
    const bool along_depth = std::abs(source.depth_stride) < std::abs(source.line_stride);
    const int64_t run = along_depth ? 256 : 1;
    for (int64_t first = 0; first < source.depth; first += run) {
      const int64_t last = std::min(first + run, source.depth);
      for (int64_t line = 0; !along_depth && first + 8 < source.depth && line < source.lines;
           line += 16) {
        __builtin_prefetch(source.block.leaf->data + (source.start + line * source.line_stride +
                                                      (first + 8) * source.depth_stride) *
                                                         byte_size(source.block.leaf->type));
      }
      for (int64_t line = 0; line < source.lines; ++line) {
        const int64_t start = source.start + line * source.line_stride;
        for (int64_t k = first; k < last; ++k)
          middle.at(line, k) = read(start + k * source.depth_stride);
      }
    }
  };
  const Tensor& leaf = *source.block.leaf;
  if (leaf.type == Type::f32) {
    copy([&](int64_t offset) { return leaf.read<float>(offset); });
  } else {
    copy([&](int64_t offset) { return source.block.leaf_value(offset); });
  }

  for (int64_t first = 0; first < source.lines; first += width) {
    const Tally<Real> tally = tally_of(&middle.at(first, 0), source.depth);
    for (size_t i = 0; i < static_cast<size_t>(std::min(width, source.lines - first)); ++i) {
      if (tally.zero_if_finite[i] != 0) return false;
      facts[static_cast<size_t>(first) + i] = {tally.quantum[i], tally.terms[i], true,
                                               tally.greatest[i] > 0, tally.least[i] < 0};
    }
  }
  return true;
}

template <class Real>
void FactorLines<Real>::read_line(const Source& source, int64_t line,
                                  const OperandRounding& rounding, const ErrorModel& error_model) {
  std::vector<Estimate<Real>> elements;
  elements.reserve(static_cast<size_t>(source.depth));
  bool finite = true;
  for (int64_t k = 0; k < source.depth; ++k) {
    const int64_t offset = source.start + line * source.line_stride + k * source.depth_stride;
    Estimate<Real>& element = elements.emplace_back(settled(source.block[offset], error_model));
    element.admitted = as_multiplied(element.admitted, rounding);
    finite = finite && element.admitted.is_finite() && element.exact.is_finite();
  }
  Facts& line_facts = facts[static_cast<size_t>(line)] = {};
  for (int64_t k = 0; k < source.depth; ++k) {
    const Estimate<Real> x = finite ? elements[static_cast<size_t>(k)] : Estimate<Real>::of(0);
    const Real centre = middle.at(line, k) = x.exact.middle();
    // Adding a term cannot err by more than the term, so one that has all but underflowed (a
    // softmax's far tail) is charged its size rather than a rounding of the whole sum.
    const bool negligible =
        !x.admitted.is_point() && x.admitted.magnitude() < 8 * error_model.working.floor;
    exact_radius.at(line, k) = x.exact.reach_from(centre);
    admitted_radius.at(line, k) =
        x.admitted.reach_from(centre) + (negligible ? 2 * x.admitted.magnitude() : 0);
    line_facts.quantum = std::min(line_facts.quantum, quantum_of(centre));
    line_facts.terms += negligible || x.admitted.is_zero() ? 0 : 1;
    line_facts.certain = line_facts.certain && x.admitted.is_point();
    line_facts.positive = line_facts.positive || x.admitted.high > 0;
    line_facts.negative = line_facts.negative || x.admitted.low < 0;
  }
  if (finite) return;
  if (!is_given_exactly(source, rounding)) {
    special[line] = std::move(elements);
    return;
  }
  std::vector<Real> values;
  values.reserve(elements.size());
  for (int64_t k = 0; k < source.depth; ++k)
    values.push_back(source.block.leaf_value(source.start + line * source.line_stride +
                                             k * source.depth_stride));
  special[line] = std::move(values);
}

template <class Real>
Estimate<Real> FactorLines<Real>::at(int64_t line, int64_t k) const {
  if (const auto found = special.find(line); found != special.end()) {
    const auto* values = std::get_if<std::vector<Real>>(&found->second);
    return values != nullptr ? Estimate<Real>::of((*values)[static_cast<size_t>(k)])
                             : std::get<0>(found->second)[static_cast<size_t>(k)];
  }
  Estimate<Real> centre = Estimate<Real>::of(middle.at(line, k));
  if (exact_radius.empty()) return centre;
  return Estimate<Real>::of(widened(centre.exact, exact_radius.at(line, k)),
                            widened(centre.exact, admitted_radius.at(line, k)));
}

template <class Real>
[[gnu::flatten]] void contract(const FactorLines<Real>& left, const FactorLines<Real>& right,
                               const ProductKind& kind, const ErrorModel& error_model,
                               Estimate<Real>* result) {
  using Limits = std::numeric_limits<Real>;
  const Products<Real> centres = multiply(left.middle, right.middle);
  const Products<Magnitude<Real>> masses = multiply(left.size, right.size);
  const Products<Real> exact_reach = reach_of(left, right, &FactorLines<Real>::exact_radius);
  const Products<Real> admitted_reach = reach_of(left, right, &FactorLines<Real>::admitted_radius);

  // Each of our own `depth` steps is rounded upward, which errs by at most epsilon.
  const auto depth = static_cast<Real>(left.middle.depth());
  const Real own_growth = (depth + 1) * Limits::epsilon() * (1 + (depth + 1) * Limits::epsilon());
  const bool any_special = !left.special.empty() || !right.special.empty();
  const auto rows = static_cast<int64_t>(left.facts.size());
  const auto columns = static_cast<int64_t>(right.facts.size());
  for (int64_t row = 0; row < rows; ++row) {
    const auto& a = left.facts[static_cast<size_t>(row)];
    for (int64_t column = 0; column < columns; ++column) {
      const auto& b = right.facts[static_cast<size_t>(column)];
      const auto at = static_cast<size_t>(row * right.middle.padded_lines() + column);
      Estimate<Real>& element = *result++;
      const Real own_mass = masses[static_cast<size_t>(row * right.size.padded_lines() + column)];
      const Real mass = own_mass + (admitted_reach.empty() ? 0 : admitted_reach[at]);
      if (!(mass < Limits::max()) ||
          (any_special && (left.special.contains(row) || right.special.contains(column)))) {
        element = term_by_term(left, row, right, column, kind, error_model);
        continue;
      }
      const Real quantum = a.quantum == 0 || b.quantum == 0 ? 0 : mul_down(a.quantum, b.quantum);
      const bool own_sum_exact = own_mass == 0 || own_mass * Limits::epsilon() < quantum;
      const Real own_error = own_sum_exact ? 0 : own_growth * own_mass + depth * Limits::min();
      const bool certain = a.certain && b.certain;
      const auto centre = Interval<Real>{centres[at], centres[at], false};
      element.exact = widened(centre, own_error + (exact_reach.empty() ? 0 : exact_reach[at]));
      element.admitted =
          widened(centre, own_error + (admitted_reach.empty() ? 0 : admitted_reach[at]));
      element.fringe = infinity<Real>;
      if (!is_float(kind.type)) {
        element = certain && own_sum_exact
                      ? cast(Estimate<Real>::of(centres[at]), Type::i64, kind.type, error_model)
                  : certain ? wrapping_sum(left, row, right, column, kind.type)
                            : term_by_term(left, row, right, column, kind, error_model);
        continue;
      }
      element.deferred = {.mass = mass,
                          .quantum = certain ? quantum : 0,
                          .underflow = depth * error_model.accumulating.floor,
                          .terms = std::max(std::min(a.terms, b.terms), Real{1}),
                          .scalings = 1,
                          .open = mass != 0,
                          .reduction = true,
                          .adder = kind.adder,
                          .positive = (a.positive && b.positive) || (a.negative && b.negative),
                          .negative = (a.positive && b.negative) || (a.negative && b.positive)};
      admit_overflow(element, error_model);
    }
  }
  for (int64_t column = 0; column < columns && kind.normalises_last; ++column) {
    Real total = 0;
    for (int64_t k = 0; k < right.size.depth(); ++k) total += right.size.at(column, k);
    for (int64_t row = 0; row < rows && 2 * total > error_model.working.largest; ++row)
      (result - rows * columns)[row * columns + column].admitted = Interval<Real>::anything();
  }
}

std::optional<std::vector<AdmittedRow>> admit_quickly(const FactorLines<double>& left,
                                                      const FactorLines<double>& right,
                                                      const float* got, int64_t row_stride,
                                                      const ErrorModel& error_model) {
  const double unit = error_model.accumulating.unit;
  // Only then is the margin less than the mass, so that a sum of one sign keeps it.
  const bool is_short = static_cast<double>(left.middle.depth()) * unit < 0.5;
  if (!is_short || !left.exact_radius.empty() || !right.exact_radius.empty()) return std::nullopt;
  // Terms that are all multiples of a large power of two have no tolerance, and would waste this.
  const auto is_coarse = [&](const auto& line) { return line.quantum >= 1; };
  if (std::ranges::any_of(left.facts, is_coarse) && std::ranges::any_of(right.facts, is_coarse))
    return std::nullopt;
  const Products<double> centres = multiply(left.middle, right.middle);
  const Products<float> masses = multiply(left.size, right.size);
  std::vector<AdmittedRow> rows;
  for (const auto& a : left.facts) {
    const auto row = std::ssize(rows);
    const double* centre = &centres[static_cast<size_t>(row * right.middle.padded_lines())];
    const float* mass = &masses[static_cast<size_t>(row * right.size.padded_lines())];
    const float* value = got + row * row_stride;
    AdmittedRow found;
    for (const auto& b : right.facts) {
      const double rounding = *mass++ * unit;
      // One of the roundings that `charged` counts is left out, which makes up for our own.
      const double margin = (std::min(a.terms, b.terms) - 2) * rounding;
      const double error = std::max(*value - *centre, *centre - *value);
      if (!(error < margin && rounding > std::max(a.quantum * b.quantum, 0x1p-100) &&
            rounding < 0x1p100))
        return std::nullopt;
      if (error > found.share * margin) {
        found.share = error / margin;
        found.bound = margin;
      }
      found.greatest_error = std::max(found.greatest_error, error);
      found.greatest_value = std::max<double>(found.greatest_value, std::abs(*value++));
      ++centre;
    }
    rows.push_back(found);
  }
  return rows;
}

template struct FactorLines<double>;
template struct FactorLines<long double>;
template void contract(const FactorLines<double>&, const FactorLines<double>&, const ProductKind&,
                       const ErrorModel&, Estimate<double>*);
template void contract(const FactorLines<long double>&, const FactorLines<long double>&,
                       const ProductKind&, const ErrorModel&, Estimate<long double>*);

}  // namespace assay::oracle
