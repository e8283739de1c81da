#include "prover/normal_form/ring.h"

namespace assay::prover {
namespace {

/// What arithmetic on rationals costs, beside one addend's.
constexpr size_t rational_work = 16;
constexpr int most_halves = 1 << 20;

uint64_t unordered_pair(uint32_t a, uint32_t b) {
  return uint64_t{std::min(a, b)} << 32 | std::max(a, b);
}

}  // namespace

PolynomialRing::PolynomialRing(int64_t most_work) : most_work_(most_work) {
  coefficient(0);
  coefficient(1);
  monomial({zero, zero}, {});
  polynomials_.intern({});
  of(unit);
}

void PolynomialRing::spend(size_t work) {
  work_ += static_cast<int64_t>(work);
  if (work_ > most_work_) throw TooMuchWork{};
}

Exponents PolynomialRing::exponents(Monomial m) const {
  return std::bit_cast<Exponents>(monomials_[m][0]);
}

std::optional<Rational> PolynomialRing::constant_in(Polynomial p) const {
  if (p == zero) return 0;
  if (addends(p).size() > 1 || addends(p)[0].monomial != unit) return std::nullopt;
  return rational(addends(p)[0].coefficient);
}

std::optional<Atom> PolynomialRing::only_atom(Monomial m) const {
  if (powers(m).size() != 1 || powers(m)[0].halves != 2 || exponents(m) != Exponents{})
    return std::nullopt;
  return powers(m)[0].atom;
}

Coefficient PolynomialRing::coefficient(const Rational& value) {
  const size_t limbs =
      mpz_size(mpq_numref(value.backend().data())) + mpz_size(mpq_denref(value.backend().data()));
  spend(rational_work * std::max<size_t>(limbs, 2) - rational_work);
  const auto [entry, is_new] = coefficients_.try_emplace(value, rationals_.size());
  if (is_new) rationals_.push_back(value);
  return entry->second;
}

Atom PolynomialRing::atom(AtomKind kind, std::vector<uint32_t> words) {
  spend(words.size());
  words.insert(words.begin(), static_cast<uint32_t>(kind));
  return atoms_.intern(words);
}

Monomial PolynomialRing::monomial(Exponents exponents, std::span<const Power> powers) {
  std::vector<Power> words = {std::bit_cast<Power>(exponents)};
  words.insert(words.end(), powers.begin(), powers.end());
  return monomials_.intern(words);
}

Polynomial PolynomialRing::constant(const Rational& value) {
  return sum_of({{unit, coefficient(value)}});
}

Polynomial PolynomialRing::power_of(Atom atom, int halves) {
  return of(monomial({}, std::array{Power{atom, halves}}));
}

Coefficient PolynomialRing::combined(Coefficient a, Coefficient b, bool multiplies) {
  const Coefficient neutral = multiplies ? 1 : 0;
  if (a == neutral || b == neutral) return a == neutral ? b : a;
  Memo& memo = multiplies ? coefficient_products_ : coefficient_sums_;
  if (const auto found = memo.find(unordered_pair(a, b)); found != memo.end()) return found->second;
  return memo[unordered_pair(a, b)] =
             coefficient(multiplies ? rational(a) * rational(b) : rational(a) + rational(b));
}

/// Nothing if it is zero, since a variable would have two values.
std::optional<Monomial> PolynomialRing::product_of(Monomial a, Monomial b) {
  if (a == unit || b == unit) return a == unit ? b : a;
  Exponents total = exponents(a);
  for (size_t part = 0; part < total.size(); ++part) {
    const Polynomial other = exponents(b)[part];
    if (total[part] == zero || other == zero) {
      total[part] = std::max(total[part], other);
      continue;
    }
    const uint64_t key = unordered_pair(total[part], other);
    if (!exponent_sums_.contains(key)) exponent_sums_.emplace(key, add(total[part], other));
    total[part] = exponent_sums_.at(key);
  }
  spend(powers(a).size() + powers(b).size());
  scratch_.assign(1, std::bit_cast<Power>(total));
  scratch_.insert(scratch_.end(), powers(a).begin(), powers(a).end());
  for (const Power& power : powers(b)) {
    for (size_t at = 1; at < scratch_.size() && kind(power.atom) == AtomKind::has_value; ++at) {
      const Atom other = scratch_[at].atom;
      if (other != power.atom && kind(other) == AtomKind::has_value &&
          words(other)[0] == words(power.atom)[0])
        return std::nullopt;
    }
    const auto place = std::ranges::lower_bound(scratch_.begin() + 1, scratch_.end(), power.atom,
                                                {}, &Power::atom);
    if (place == scratch_.end() || place->atom != power.atom) {
      scratch_.insert(place, power);
    } else if (!is_truth_value(power.atom)) {
      place->halves += power.halves;
      if (std::abs(place->halves) > most_halves) throw TooMuchWork{};
      if (place->halves == 0) scratch_.erase(place);
    }
  }
  return monomials_.intern(scratch_);
}

void PolynomialRing::combine(std::vector<Addend>& parts) {
  spend(parts.size());
  std::ranges::sort(parts, {}, &Addend::monomial);
  size_t kept = 0;
  for (const Addend& part : parts) {
    if (kept > 0 && parts[kept - 1].monomial == part.monomial) {
      parts[kept - 1].coefficient = combined(parts[kept - 1].coefficient, part.coefficient, false);
    } else {
      parts[kept++] = part;
    }
  }
  parts.resize(kept);
  std::erase_if(parts, [](const Addend& part) { return part.coefficient == 0; });
}

bool PolynomialRing::is_a_unit(Polynomial p) const {
  return addends(p).size() == 1 &&
         std::ranges::none_of(powers(addends(p)[0].monomial),
                              [&](const Power& power) { return is_truth_value(power.atom); });
}

int PolynomialRing::spare_power(const Power& power) const {
  if (kind(power.atom) != AtomKind::base || (power.halves < 0 && !is_a_unit(words(power.atom)[0])))
    return 0;
  return power.halves >> 1;
}

Polynomial PolynomialRing::sum_of(std::vector<Addend> parts) {
  combine(parts);
  std::vector<Addend> expanded;
  const size_t unsettled = std::erase_if(parts, [&](const Addend& part) {
    const std::span<const Power> all = powers(part.monomial);
    const auto found =
        std::ranges::find_if(all, [&](const Power& power) { return spare_power(power) != 0; });
    if (found == all.end()) return false;
    std::vector<Power> rest(all.begin(), all.end());
    const auto place = rest.begin() + (found - all.begin());
    place->halves &= 1;
    if (place->halves == 0) rest.erase(place);
    append_product(expanded, sum_of({{monomial(exponents(part.monomial), rest), part.coefficient}}),
                   raise(words(found->atom)[0], spare_power(*found)));
    return true;
  });
  if (unsettled == 0) return polynomials_.intern(parts);
  parts.insert(parts.end(), expanded.begin(), expanded.end());
  return sum_of(std::move(parts));
}

void PolynomialRing::append_product(std::vector<Addend>& parts, Polynomial a, Polynomial b) {
  spend(addends(a).size() * addends(b).size());
  for (const Addend& left : addends(a)) {
    for (const Addend& right : addends(b)) {
      if (parts.size() == parts.capacity() && parts.size() >= 1 << 12) {
        combine(parts);
        parts.reserve(2 * parts.size());
      }
      if (const std::optional<Monomial> product = product_of(left.monomial, right.monomial))
        parts.push_back({*product, combined(left.coefficient, right.coefficient, true)});
    }
  }
}

Polynomial PolynomialRing::add(Polynomial a, Polynomial b) {
  if (a == zero || b == zero) return std::max(a, b);
  std::vector<Addend> parts(addends(a).begin(), addends(a).end());
  parts.insert(parts.end(), addends(b).begin(), addends(b).end());
  return sum_of(std::move(parts));
}

Polynomial PolynomialRing::multiply(Polynomial a, Polynomial b) {
  if (a == one || b == one) return a == one ? b : a;
  std::vector<Addend> parts;
  append_product(parts, a, b);
  return sum_of(std::move(parts));
}

Polynomial PolynomialRing::raise(Polynomial a, int count) {
  if (count < 0) {
    const auto [own, factor] = addends(a)[0];
    std::vector<Power> inverse(powers(own).begin(), powers(own).end());
    for (Power& power : inverse) power.halves = -power.halves;
    const Exponents negated = {scale(exponents(own)[0], -1), scale(exponents(own)[1], -1)};
    return raise(sum_of({{monomial(negated, inverse), coefficient(1 / rational(factor))}}), -count);
  }
  if (count < 2) return count == 0 ? one : a;
  const Polynomial half = raise(a, count / 2);
  return multiply(multiply(half, half), count % 2 == 0 ? one : a);
}

}  // namespace assay::prover
