#include "prover/normal_form/algebra.h"

#include <set>

namespace assay::prover {
namespace {

constexpr int greatest_tried_prime = 1000;
constexpr int most_extracted_halves = 512;
/// Past so many addends, a selection between values that hold comparisons stays one atom.
constexpr size_t largest_expanded_selection = 64;

/// A positive rational as powers of primes, and of what is left after the small ones.
std::vector<std::pair<Rational, int>> factors_of(const Rational& value) {
  std::vector<std::pair<Rational, int>> factors;
  for (auto [rest, sign] : {std::pair(BigInteger(numerator(value)), 1), {denominator(value), -1}}) {
    for (int prime = 2; prime <= greatest_tried_prime && rest > 1; ++prime) {
      int count = 0;
      for (; rest % prime == 0; rest /= prime) ++count;
      if (count > 0) factors.emplace_back(prime, sign * count);
    }
    const BigInteger half = sqrt(rest);
    if (rest > 1)
      factors.emplace_back(half * half == rest ? half : rest,
                           half * half == rest ? 2 * sign : sign);
  }
  return factors;
}

}  // namespace

RealAlgebra::Content RealAlgebra::content_of(Polynomial p) {
  if (const auto found = contents_.find(p); found != contents_.end()) return found->second;
  const Polynomial shift = exponents(addends(p)[0].monomial)[1];
  const bool is_shared = std::ranges::all_of(
      addends(p), [&](const Addend& each) { return exponents(each.monomial)[1] == shift; });
  Content made{1, is_shared ? shift : zero};
  const Polynomial unshifted = multiply(p, of(monomial({zero, scale(made.shift, -1)}, {})));
  made.factor = abs(rational(addends(unshifted)[0].coefficient));
  made.rest = scale(unshifted, 1 / made.factor);
  return contents_[p] = made;
}

Polynomial RealAlgebra::oriented(Polynomial p) {
  const bool is_rising = rational(addends(p)[0].coefficient) > 0;
  return is_rising || (signs(p) & negative_sign) == 0 ? p : scale(p, -1);
}

Polynomial RealAlgebra::reciprocal(Polynomial p) {
  if (is_a_unit(p)) return raise(p, -1);
  const auto [factor, shift, rest] = content_of(p);
  const Polynomial base = oriented(rest);
  const Polynomial outside = scale(exp(scale(shift, -1)), (base == rest ? 1 : -1) / factor);
  return multiply(outside, power_of(atom(AtomKind::base, {base}), -2));
}

Polynomial RealAlgebra::root(Polynomial p) {
  if (p == zero) return zero;
  const auto [factor, shift, rest] = content_of(p);
  Polynomial made = exp(scale(shift, Rational(1, 2)));
  for (const auto& [prime, count] : factors_of(factor))
    made = multiply(made, power_of(atom(AtomKind::base, {constant(prime)}), count));
  return rest == one ? made : multiply(made, power_of(atom(AtomKind::base, {rest}), 1));
}

Polynomial RealAlgebra::exp(Polynomial p) {
  const auto only_shifts = [&](const Power& power) {
    return kind(power.atom) == AtomKind::maximum ||
           (kind(power.atom) == AtomKind::variable &&
            terms[words(power.atom)[0]].op == symbolic::Operator::arbitrary);
  };
  // Another addend may cancel a logarithm just where it has no value, as 1 - c does where c is 1.
  const auto has_a_value = [&](Atom logarithm) {
    const auto holds_it = [&](const Addend& each) {
      return std::ranges::count(powers(each.monomial), logarithm, &Power::atom) > 0;
    };
    spend(addends(p).size());
    return std::ranges::count_if(addends(p), holds_it) == 1 ||
           signs(words(logarithm)[0]) == positive_sign;
  };
  Polynomial outside = one;
  std::array<std::vector<Addend>, 2> parts;
  for (const Addend& each : addends(p)) {
    const std::optional<Atom> alone = only_atom(each.monomial);
    if (alone && kind(*alone) == AtomKind::log && has_a_value(*alone)) {
      const Rational halves = 2 * rational(each.coefficient);
      if (denominator(halves) == 1 && abs(halves) <= most_extracted_halves) {
        const Atom base = atom(AtomKind::base, {words(*alone)[0]});
        outside = multiply(outside, power_of(base, halves.convert_to<int>()));
        continue;
      }
    }
    parts[std::ranges::any_of(powers(each.monomial), only_shifts) ? 1 : 0].push_back(each);
  }
  const Polynomial first = sum_of(std::move(parts[0]));
  return multiply(outside, of(monomial({first, sum_of(std::move(parts[1]))}, {})));
}

Polynomial RealAlgebra::log(Polynomial p) {
  auto [factor, made, rest] = content_of(p);
  const auto add_log = [&, &total = made](Polynomial argument, const Rational& times) {
    total = add(total, scale(power_of(atom(AtomKind::log, {argument})), times));
  };
  for (const auto& [prime, count] : factors_of(factor)) add_log(constant(prime), count);
  const auto [first, sign] = addends(rest)[0];
  const auto is_positive_base = [&](const Power& power) {
    return kind(power.atom) == AtomKind::base &&
           (power.halves % 2 != 0 || signs(words(power.atom)[0]) == positive_sign);
  };
  if (addends(rest).size() > 1 || sign != 1) {
    add_log(rest, 1);
    return made;
  }
  // One addend is positive only if the product of its other factors is.
  std::vector<Power> others;
  for (const Power& power : powers(first)) {
    if (is_positive_base(power)) {
      made = add(made, scale(log(words(power.atom)[0]), Rational(power.halves, 2)));
    } else {
      others.push_back(power);
    }
  }
  if (!others.empty()) add_log(of(monomial({}, others)), 1);
  return add(made, exponents(first)[0]);
}

std::vector<Polynomial> RealAlgebra::members_of_maximum(Polynomial p) {
  const auto alone = addends(p).size() == 1 ? only_atom(addends(p)[0].monomial) : std::nullopt;
  if (!alone || kind(*alone) != AtomKind::maximum || rational(addends(p)[0].coefficient) < 0)
    return {p};
  const Polynomial factor = constant(rational(addends(p)[0].coefficient));
  std::vector<Polynomial> members;
  for (const Polynomial member : words(*alone)) members.push_back(multiply(member, factor));
  return members;
}

Polynomial RealAlgebra::maximum(Polynomial a, Polynomial b) {
  std::vector<Polynomial> members = members_of_maximum(a);
  for (const Polynomial member : members_of_maximum(b)) members.push_back(member);
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  std::optional<Rational> least;
  std::erase_if(members, [&](Polynomial member) {
    const std::optional<Rational> value = constant_in(member);
    least = std::max(least, value);
    return value.has_value();
  });
  if (least) {
    std::erase_if(members, [&](Polynomial member) {
      return bounds(member).high && *bounds(member).high <= *least;
    });
    if (std::ranges::none_of(members, [&](Polynomial each) { return bounds(each).low >= least; })) {
      const Polynomial own = constant(*least);
      members.insert(std::ranges::lower_bound(members, own), own);
    }
  }
  return members.size() == 1 ? members[0] : power_of(atom(AtomKind::maximum, std::move(members)));
}

Polynomial RealAlgebra::floor(Polynomial p) {
  std::vector<Addend> whole;
  Polynomial rest = p;
  // What is whole comes out. Then so does the whole part of a whole monomial's coefficient.
  for (const bool splits : {false, true}) {
    std::vector<Addend> left;
    for (const auto [m, c] : addends(rest)) {
      const Rational part = is_whole(Addend{m, splits ? 1 : c}) ? floor_of(rational(c)) : 0;
      whole.push_back({m, coefficient(part)});
      left.push_back({m, coefficient(rational(c) - part)});
    }
    rest = sum_of(std::move(left));
    const RationalBounds& ends = bounds(rest);
    if (ends.low && ends.high && floor_of(*ends.low) == floor_of(*ends.high))
      return add(sum_of(std::move(whole)), constant(floor_of(*ends.low)));
  }
  return add(sum_of(std::move(whole)), power_of(atom(AtomKind::floor, {rest})));
}

Polynomial RealAlgebra::is_positive(Polynomial p) {
  if (signs(p) == positive_sign) return one;
  if ((signs(p) & positive_sign) == 0) return zero;
  return power_of(atom(AtomKind::is_positive, {content_of(p).rest}));
}

Polynomial RealAlgebra::is_zero(Polynomial p) {
  if (signs(p) == zero_sign) return one;
  if ((signs(p) & zero_sign) == 0) return zero;
  return power_of(atom(AtomKind::is_zero, {oriented(content_of(p).rest)}));
}

bool RealAlgebra::has_comparisons(Polynomial p) const {
  return std::ranges::any_of(addends(p), [&](const Addend& each) {
    return std::ranges::any_of(powers(each.monomial), [&](const Power& power) {
      return kind(power.atom) == AtomKind::is_positive || kind(power.atom) == AtomKind::is_zero;
    });
  });
}

Polynomial RealAlgebra::select(Polynomial condition, Polynomial a, Polynomial b) {
  if (condition == one || a == b) return a;
  if (condition == zero) return b;
  const Polynomial gap = subtract(a, b);
  // A choice by the sign of the difference is a maximum or a minimum.
  for (const bool is_negated : {false, true}) {
    const Polynomial test = is_negated ? subtract(one, condition) : condition;
    const auto alone = addends(test).size() == 1 && addends(test)[0].coefficient == 1
                           ? only_atom(addends(test)[0].monomial)
                           : std::nullopt;
    if (!alone || kind(*alone) != AtomKind::is_positive) continue;
    const Polynomial gain = content_of(scale(gap, is_negated ? -1 : 1)).rest;
    if (gain == words(*alone)[0]) return maximum(a, b);
    if (scale(gain, -1) == words(*alone)[0]) return scale(maximum(scale(a, -1), scale(b, -1)), -1);
  }
  if (has_comparisons(condition) && has_comparisons(gap) &&
      addends(condition).size() * addends(gap).size() > largest_expanded_selection)
    return power_of(atom(AtomKind::choice, {condition, a, b}));
  return add(b, multiply(condition, gap));
}

std::optional<Polynomial> RealAlgebra::shifted_by_maximum(Polynomial p, Polynomial q, Polynomial a,
                                                          Polynomial b) {
  const auto is_exponential = [&](const Addend& each) {
    return exponents(each.monomial) != Exponents{};
  };
  if (addends(a).size() != addends(b).size() || std::ranges::none_of(addends(a), is_exponential))
    return std::nullopt;
  for (const Polynomial rate : {one, log(constant(2))}) {
    const Polynomial unshifted = multiply(a, exp(multiply(rate, p)));
    if (unshifted == multiply(b, exp(multiply(rate, q))))
      return multiply(unshifted, exp(scale(multiply(rate, maximum(p, q)), -1)));
  }
  return std::nullopt;
}

Polynomial RealAlgebra::numerator(Polynomial p, const std::function<bool(Polynomial)>& is_nonzero) {
  for (;;) {
    // The latest, since an atom holds only earlier ones.
    std::optional<Atom> divisor;
    for (const Addend& each : addends(p)) {
      for (const auto [own, halves] : powers(each.monomial)) {
        if (halves < 0 && kind(own) == AtomKind::base && own > divisor && is_nonzero(words(own)[0]))
          divisor = own;
      }
    }
    if (!divisor) return p;
    // It must meet the reciprocals as an atom, before it is multiplied out.
    std::vector<Addend> parts;
    for (const auto [m, c] : addends(p)) {
      std::vector<Power> raised(powers(m).begin(), powers(m).end());
      auto place = std::ranges::lower_bound(raised, *divisor, {}, &Power::atom);
      if (place == raised.end() || place->atom != *divisor)
        place = raised.insert(place, {*divisor, 0});
      place->halves += 2;
      if (place->halves == 0) raised.erase(place);
      parts.push_back({monomial(exponents(m), raised), c});
    }
    p = sum_of(std::move(parts));
  }
}

}  // namespace assay::prover
