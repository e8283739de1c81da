// Where a term has a value. The normal form of x / x is 1, so a proof must also show that the
// kernel divides by nothing that may be zero, unless the graph does.
#include "prover/normal_form/normaliser.h"

namespace assay::prover {
namespace {

auto what_it_requires(const Proviso& proviso) { return std::pair(proviso.kind, proviso.subject); }

}  // namespace

uint32_t Normaliser::joined(uint32_t a, uint32_t b) {
  if (a == 0 || b == 0 || a == b) return std::max(a, b);
  const uint64_t key = uint64_t{std::min(a, b)} << 32 | std::max(a, b);
  if (const auto found = unions_.find(key); found != unions_.end()) return found->second;
  algebra_.spend(provisos_[a].size() + provisos_[b].size());
  std::vector<Proviso> all(provisos_[a].begin(), provisos_[a].end());
  for (const Proviso& each : provisos_[b]) {
    const auto place = std::ranges::lower_bound(all, what_it_requires(each), {}, what_it_requires);
    if (place == all.end() || what_it_requires(*place) != what_it_requires(each)) {
      all.insert(place, each);
    } else if (place->guard != each.guard) {
      const Polynomial both = algebra_.multiply(place->guard, each.guard);
      place->guard = algebra_.subtract(algebra_.add(place->guard, each.guard), both);
    }
  }
  return unions_[key] = provisos_.intern(all);
}

uint32_t Normaliser::guarded(uint32_t set, Polynomial guard) {
  std::vector<Proviso> all;
  for (Proviso each : provisos_[set]) {
    each.guard = algebra_.multiply(each.guard, guard);
    if (each.guard != RealAlgebra::zero) all.push_back(each);
  }
  return provisos_.intern(all);
}

bool Normaliser::require(NormalForm& form, const NormalForm& operand, Signs allowed) {
  if (operand.value == RealAlgebra::zero) return (allowed & zero_sign) != 0;
  // A term's signs hold only where it has a value.
  if (operand.provisos == 0) algebra_.learn_signs(operand.value, operand.signs);
  if ((operand.signs & ~allowed) == 0) return true;
  const Signs signs = operand.signs & algebra_.signs(operand.value);
  if ((signs & allowed) == 0) return false;
  const auto add = [&](Proviso::Kind kind, Polynomial subject) {
    form.provisos = joined(form.provisos, provisos_.intern(std::array{Proviso{kind, subject}}));
  };
  const Polynomial rest = algebra_.content_of(operand.value).rest;
  if ((signs & ~allowed & negative_sign) != 0) add(Proviso::Kind::not_negative, rest);
  if ((signs & ~allowed & zero_sign) == 0) return true;
  // It is zero only where one of the factors that its reciprocal divides by is.
  const Polynomial inverse = algebra_.reciprocal(rest);
  std::vector<Power> factors;
  for (const Power& power : algebra_.is_a_unit(rest)
                                ? algebra_.powers(algebra_.addends(rest)[0].monomial)
                                : algebra_.powers(algebra_.addends(inverse)[0].monomial)) {
    if (power.halves > 0 || !algebra_.is_a_unit(rest)) factors.push_back(power);
  }
  for (const Power& factor : factors) {
    const Polynomial subject = algebra_.power_of(factor.atom);
    if ((algebra_.signs(subject) & zero_sign) != 0) add(Proviso::Kind::nonzero, subject);
  }
  return true;
}

std::vector<Proviso> Normaliser::further_provisos(const NormalForm& form, const NormalForm& given) {
  const auto unless = [&](Polynomial guard, Polynomial excuse) {
    return algebra_.multiply(guard, algebra_.subtract(RealAlgebra::one, excuse));
  };
  const std::span<const Proviso> assumed = provisos(given);
  std::vector<Proviso> further;
  for (Proviso each : form.provisos == given.provisos ? provisos_[0] : provisos(form)) {
    const auto same = std::ranges::find(assumed, what_it_requires(each), what_it_requires);
    if (same != assumed.end()) each.guard = unless(each.guard, same->guard);
    if (each.guard != RealAlgebra::zero && each.kind != Proviso::Kind::finite) {
      const Polynomial below = algebra_.is_positive(algebra_.scale(each.subject, -1));
      const Polynomial fails =
          each.kind == Proviso::Kind::nonzero ? algebra_.is_zero(each.subject) : below;
      if (algebra_.multiply(each.guard, fails) == RealAlgebra::zero ||
          unless(each.guard, algebra_.is_positive(each.subject)) == RealAlgebra::zero)
        continue;
    }
    if (each.guard != RealAlgebra::zero) further.push_back(each);
  }
  return further;
}

Polynomial Normaliser::difference(const NormalForm& form, const NormalForm& given) {
  if (form.value == given.value) return RealAlgebra::zero;
  return algebra_.numerator(algebra_.subtract(form.value, given.value), [&](Polynomial divisor) {
    return (algebra_.signs(divisor) & zero_sign) == 0 ||
           std::ranges::count(provisos(given), Proviso{Proviso::Kind::nonzero, divisor}) > 0;
  });
}

}  // namespace assay::prover
