#include "domains/algebra/number_theory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

namespace assay {
namespace {

/// As Miller-Rabin witnesses, these leave no composite below 2^64 undetected.
constexpr std::array<uint64_t, 12> small_primes = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37};

/// A proper divisor of a composite, by Pollard's rho.
uint64_t divisor_of(uint64_t n) {
  for (uint64_t small = 2; small < 1000; ++small) {
    if (n % small == 0) return small;
  }
  for (uint64_t shift = 1;; ++shift) {
    const auto next = [&](uint64_t x) { return add_mod(multiply_mod(x, x, n), shift, n); };
    uint64_t found = 1;
    for (uint64_t slow = 2, fast = 2; found == 1;) {
      slow = next(slow);
      fast = next(next(fast));
      found = std::gcd(subtract_mod(slow, fast, n), n);
    }
    if (found != n) return found;
  }
}

void trim(Polynomial& a) {
  while (!a.empty() && a.back() == 0) a.pop_back();
}

/// a -= factor * x^shift * b.
void subtract_multiple(Polynomial& a, const Polynomial& b, uint64_t factor, size_t shift,
                       uint64_t p) {
  if (factor == 0) return;
  a.resize(std::max(a.size(), b.size() + shift));
  for (size_t i = 0; i < b.size(); ++i) {
    if (b[i] != 0) a[i + shift] = subtract_mod(a[i + shift], multiply_mod(factor, b[i], p), p);
  }
}

}  // namespace

uint64_t power_mod(uint64_t base, uint64_t exponent, uint64_t n) {
  uint64_t result = 1 % n;
  for (; exponent != 0; exponent /= 2, base = multiply_mod(base, base, n)) {
    if (exponent % 2 == 1) result = multiply_mod(result, base, n);
  }
  return result;
}

std::optional<uint64_t> inverse_mod(uint64_t a, uint64_t n) {
  // Each remainder is its factor times a.
  uint64_t factor = 1 % n;
  uint64_t earlier_factor = 0;
  uint64_t earlier = n;
  while (a != 0) {
    const uint64_t taken = multiply_mod(earlier / a, factor, n);
    earlier_factor = std::exchange(factor, subtract_mod(earlier_factor, taken, n));
    earlier = std::exchange(a, earlier % a);
  }
  return earlier == 1 ? std::optional(earlier_factor) : std::nullopt;
}

bool is_prime(uint64_t n) {
  if (n < 2) return false;
  for (const uint64_t small : small_primes) {
    if (n % small == 0) return n == small;
  }
  const int twos = std::countr_zero(n - 1);
  return std::ranges::all_of(small_primes, [&](uint64_t witness) {
    uint64_t power = power_mod(witness, (n - 1) >> twos, n);
    if (power == 1) return true;
    for (int left = twos; left > 1 && power != n - 1; --left) power = multiply_mod(power, power, n);
    return power == n - 1;
  });
}

std::vector<uint64_t> prime_factors(uint64_t n) {
  std::vector<uint64_t> primes;
  while (n > 1) {
    uint64_t factor = n;
    while (!is_prime(factor)) factor = divisor_of(factor);
    primes.push_back(factor);
    while (n % factor == 0) n /= factor;
  }
  std::ranges::sort(primes);
  return primes;
}

uint64_t primitive_root(uint64_t p) {
  const std::vector<uint64_t> primes = prime_factors(p - 1);
  for (uint64_t root = 1;; ++root) {
    if (std::ranges::none_of(
            primes, [&](uint64_t prime) { return power_mod(root, (p - 1) / prime, p) == 1; }))
      return root;
  }
}

Polynomial multiply_mod(const Polynomial& a, const Polynomial& b, const Polynomial& modulus,
                        uint64_t p) {
  const size_t degree = modulus.size() - 1;
  Polynomial product(2 * degree);
  for (size_t i = 0; i < degree; ++i) subtract_multiple(product, b, subtract_mod(0, a[i], p), i, p);
  for (size_t top = 2 * degree - 1; top >= degree; --top)
    subtract_multiple(product, modulus, product[top], top - degree, p);
  product.resize(degree);
  return product;
}

std::optional<Polynomial> inverse_mod(const Polynomial& a, const Polynomial& modulus, uint64_t p) {
  // Euclid's algorithm, in which each remainder is its factor times a.
  Polynomial earlier = modulus;
  Polynomial earlier_factor;
  Polynomial later = a;
  Polynomial factor = {1};
  for (trim(later); later.size() > 1; earlier.swap(later), earlier_factor.swap(factor)) {
    const uint64_t scale = *inverse_mod(later.back(), p);
    while (earlier.size() >= later.size()) {
      const uint64_t digit = multiply_mod(earlier.back(), scale, p);
      const size_t shift = earlier.size() - later.size();
      subtract_multiple(earlier, later, digit, shift, p);
      subtract_multiple(earlier_factor, factor, digit, shift, p);
      trim(earlier);
    }
  }
  if (later.empty()) return std::nullopt;
  const uint64_t scale = *inverse_mod(later[0], p);
  factor.resize(modulus.size() - 1);
  for (uint64_t& coefficient : factor) coefficient = multiply_mod(coefficient, scale, p);
  return factor;
}

// Ben-Or's test: x^(p^d) - x is the product of the irreducible polynomials whose degrees divide d.
bool is_irreducible(const Polynomial& monic, uint64_t p) {
  const size_t degree = monic.size() - 1;
  if (degree == 1) return true;
  Polynomial power(degree);
  power[1] = 1;
  for (size_t tried = 1; 2 * tried <= degree; ++tried) {
    const Polynomial base = power;
    for (uint64_t bit = std::bit_floor(p) / 2; bit != 0; bit /= 2) {
      power = multiply_mod(power, power, monic, p);
      if ((p & bit) != 0) power = multiply_mod(power, base, monic, p);
    }
    Polynomial difference = power;
    difference[1] = subtract_mod(difference[1], 1, p);
    if (!inverse_mod(difference, monic, p)) return false;
  }
  return true;
}

Polynomial least_irreducible(uint64_t p, int degree) {
  const auto k = static_cast<uint64_t>(degree);
  Polynomial candidate(k + 1);
  candidate[k] = 1;
  // Unless these hold, no x^k + c is irreducible, and trying all p of them might never end.
  const bool has_binomials =
      (k % 4 != 0 || p % 4 == 1) &&
      std::ranges::all_of(prime_factors(k), [&](uint64_t prime) { return p % prime == 1; });
  if (!has_binomials) candidate[1] = 1;
  while (!is_irreducible(candidate, p)) {
    for (size_t digit = 0; ++candidate[digit] == p; ++digit) candidate[digit] = 0;
  }
  return candidate;
}

}  // namespace assay
