// Exact bounds and signs of polynomials, from the declared ranges of the inputs.
#include <cmath>

#include "prover/normal_form/algebra.h"
#include "support/error.h"

namespace assay::prover {
namespace {

constexpr size_t bounding_work = 24;
constexpr int most_bounded_halves = 8;
constexpr int most_decimal_exponent = 5000;

template <class Rule>
Signs over_all_pairs(Signs a, Signs b, const Rule& rule) {
  Signs all = 0;
  for (const Signs left : {negative_sign, zero_sign, positive_sign}) {
    for (const Signs right : {negative_sign, zero_sign, positive_sign}) {
      if ((a & left) != 0 && (b & right) != 0) all |= rule(left, right);
    }
  }
  return all;
}

/// The ends and the signs each narrow the other.
RationalBounds tightened(RationalBounds bounds) {
  if (bounds.low) bounds.signs &= signs_of_maximum(sign_of(*bounds.low), any_sign);
  if (bounds.high && *bounds.high <= 0) bounds.signs &= negative_sign | sign_of(*bounds.high);
  if ((bounds.signs & negative_sign) == 0 && (!bounds.low || *bounds.low < 0)) bounds.low = 0;
  if ((bounds.signs & positive_sign) == 0 && (!bounds.high || *bounds.high > 0)) bounds.high = 0;
  return bounds;
}

RationalBounds between(const Rational& low, const Rational& high) { return tightened({low, high}); }

RationalBounds product_bounds(const RationalBounds& a, const RationalBounds& b) {
  RationalBounds made{.signs = signs_of_product(a.signs, b.signs)};
  if (a.low && a.high && b.low && b.high) {
    const auto ends = {*a.low * *b.low, *a.low * *b.high, *a.high * *b.low, *a.high * *b.high};
    made.low = std::min(ends);
    made.high = std::max(ends);
  }
  return tightened(made);
}

RationalBounds bounds_of_range(const symbolic::WholeRange& range) {
  RationalBounds made;
  if (range.least > -symbolic::WholeRange::unbounded) made.low = rational_of(range.least);
  if (range.greatest < symbolic::WholeRange::unbounded) made.high = rational_of(range.greatest);
  return tightened(made);
}

}  // namespace

Signs sign_of(const Rational& value) {
  return value < 0 ? negative_sign : value == 0 ? zero_sign : positive_sign;
}

Signs signs_of_product(Signs a, Signs b) {
  return over_all_pairs(a, b, [](Signs left, Signs right) {
    if (left == zero_sign || right == zero_sign) return zero_sign;
    return left == right ? positive_sign : negative_sign;
  });
}

Signs signs_of_sum(Signs a, Signs b) {
  return over_all_pairs(a, b, [](Signs left, Signs right) {
    return left == zero_sign ? right : right == zero_sign || left == right ? left : any_sign;
  });
}

Signs signs_of_maximum(Signs a, Signs b) {
  return over_all_pairs(a, b, [](Signs left, Signs right) { return std::max(left, right); });
}

Rational rational_of(symbolic::Whole value) {
  return Rational(BigInteger(static_cast<int64_t>(value >> 64)) * (BigInteger(1) << 64) +
                  static_cast<uint64_t>(value));
}

Rational rational_of(long double value) {
  int exponent = 0;
  const auto digits = static_cast<symbolic::Whole>(std::ldexp(std::frexp(value, &exponent), 64));
  const Rational scale(BigInteger(1) << std::abs(exponent - 64));
  return exponent < 64 ? rational_of(digits) / scale : rational_of(digits) * scale;
}

Rational rational_of(const std::string& decimal) {
  const size_t mark = std::min(decimal.find_first_of("eE"), decimal.size());
  int64_t exponent = mark < decimal.size() ? std::strtoll(&decimal[mark + 1], nullptr, 10) : 0;
  if (exponent < -most_decimal_exponent || exponent > most_decimal_exponent) throw TooMuchWork{};
  BigInteger digits = 0;
  for (size_t at = decimal.find_first_not_of("+-"); at < mark; ++at) {
    if (decimal[at] == '.') {
      exponent -= static_cast<int64_t>(mark - at - 1);
      continue;
    }
    ensure(std::isdigit(decimal[at]) != 0, "a constant is a decimal");
    digits = 10 * digits + (decimal[at] - '0');
  }
  const Rational scale(pow(BigInteger(10), std::abs(exponent)));
  const Rational whole(decimal[0] == '-' ? -digits : digits);
  return exponent < 0 ? whole / scale : whole * scale;
}

Rational floor_of(const Rational& value) {
  BigInteger whole;
  mpz_fdiv_q(whole.backend().data(), mpq_numref(value.backend().data()),
             mpq_denref(value.backend().data()));
  return Rational(whole);
}

RationalBounds RealAlgebra::find_bounds(Atom atom) {
  const std::span<const uint32_t> own = words(atom);
  switch (kind(atom)) {
    case AtomKind::variable: {
      const symbolic::TermNode& node = terms[own[0]];
      if (node.op != symbolic::Operator::input || node.is_integer)
        return bounds_of_range(terms.range(own[0]));
      const symbolic::InputValues& values = terms.values_of(own[0]);
      return between(rational_of(values.least), rational_of(values.greatest));
    }
    case AtomKind::pi: return between(3, 4);
    case AtomKind::base: {
      RationalBounds made = bounds(own[0]);
      made.signs = signs(own[0]);
      return tightened(made);
    }
    case AtomKind::log: {
      const std::optional<Rational>& low = bounds(own[0]).low;
      return tightened({.signs = low && *low > 1 ? positive_sign : any_sign});
    }
    case AtomKind::floor: {
      RationalBounds made = bounds(own[0]);
      if (made.low) made.low = floor_of(*made.low);
      if (made.high) made.high = floor_of(*made.high);
      return tightened({made.low, made.high});
    }
    case AtomKind::maximum: {
      RationalBounds made = bounds(own[0]);
      for (const Polynomial member : own.subspan(1)) {
        const RationalBounds& other = bounds(member);
        made = {std::max(made.low, other.low),
                made.high && other.high ? std::max(made.high, other.high) : std::nullopt,
                signs_of_maximum(made.signs, other.signs)};
      }
      return made;
    }
    case AtomKind::choice: {
      const RationalBounds& a = bounds(own[1]);
      const RationalBounds& b = bounds(own[2]);
      return {std::min(a.low, b.low), a.high && b.high ? std::max(a.high, b.high) : std::nullopt,
              static_cast<Signs>(a.signs | b.signs)};
    }
    case AtomKind::function: return {};
    default: return between(0, 1);
  }
}

const RationalBounds& RealAlgebra::bounds_of_atom(Atom atom) {
  if (!atom_bounds_.contains(atom)) atom_bounds_.emplace(atom, find_bounds(atom));
  return atom_bounds_.at(atom);
}

RationalBounds RealAlgebra::bounds_of_monomial(Monomial m) {
  RationalBounds made =
      exponents(m) == Exponents{} ? between(1, 1) : tightened({.signs = positive_sign});
  for (const auto [atom, halves] : powers(m)) {
    spend(bounding_work);
    const RationalBounds& own = bounds_of_atom(atom);
    RationalBounds power{.signs = own.signs};
    if (halves > 0 && halves % 2 == 0 && halves <= most_bounded_halves) {
      power = own;
      for (int done = 2; done < halves; done += 2) power = product_bounds(power, own);
    }
    if (halves % 2 != 0 || halves % 4 == 0) power.signs = positive_sign | (own.signs & zero_sign);
    if (halves < 0)
      power.signs = (power.signs & ~zero_sign) != 0 ? power.signs & ~zero_sign : any_sign;
    made = product_bounds(made, tightened(power));
  }
  return made;
}

const RationalBounds& RealAlgebra::bounds(Polynomial p) {
  if (const auto found = bounds_.find(p); found != bounds_.end()) return found->second;
  RationalBounds total = between(0, 0);
  for (const auto [m, c] : addends(p)) {
    if (!total.low && !total.high && total.signs == any_sign) break;
    const RationalBounds own =
        product_bounds(bounds_of_monomial(m), between(rational(c), rational(c)));
    const auto sum = [](const std::optional<Rational>& a, const std::optional<Rational>& b) {
      return a && b ? std::optional(*a + *b) : std::nullopt;
    };
    total = {sum(total.low, own.low), sum(total.high, own.high),
             signs_of_sum(total.signs, own.signs)};
  }
  return bounds_.emplace(p, tightened(total)).first->second;
}

Signs RealAlgebra::signs(Polynomial p) {
  const auto found = p == zero ? learned_.end() : learned_.find(content_of(p).rest);
  const Signs known = found == learned_.end() ? any_sign : found->second;
  return std::has_single_bit(known) ? known : known & bounds(p).signs;
}

void RealAlgebra::learn_signs(Polynomial p, Signs known) {
  if (p != zero && known != any_sign)
    learned_.try_emplace(content_of(p).rest, any_sign).first->second &= known;
}

bool RealAlgebra::is_whole(Atom atom) {
  const std::span<const uint32_t> own = words(atom);
  const auto are_whole = [&](std::span<const Polynomial> all) {
    return std::ranges::all_of(all, [&](Polynomial p) {
      return std::ranges::all_of(addends(p), [&](const Addend& each) { return is_whole(each); });
    });
  };
  spend(1);
  switch (kind(atom)) {
    case AtomKind::variable: return terms[own[0]].is_integer;
    case AtomKind::maximum: return are_whole(own);
    case AtomKind::choice: return are_whole(own.subspan(1));
    case AtomKind::function: return own[4] != 0;
    default: return kind(atom) == AtomKind::floor || is_truth_value(atom);
  }
}

bool RealAlgebra::is_whole(const Addend& addend) {
  return denominator(rational(addend.coefficient)) == 1 &&
         exponents(addend.monomial) == Exponents{} &&
         std::ranges::all_of(powers(addend.monomial), [&](const Power& power) {
           return power.halves > 0 && is_whole(power.atom);
         });
}

}  // namespace assay::prover
