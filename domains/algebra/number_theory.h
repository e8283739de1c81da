// Arithmetic modulo a word below 2^63, and on polynomials modulo such a prime.
// It decides what a domain's name may say, and gives the graph its constants.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace assay {

constexpr uint64_t add_mod(uint64_t a, uint64_t b, uint64_t n) {
  return a + b >= n ? a + b - n : a + b;
}
constexpr uint64_t subtract_mod(uint64_t a, uint64_t b, uint64_t n) {
  return a >= b ? a - b : a + (n - b);
}
constexpr uint64_t multiply_mod(uint64_t a, uint64_t b, uint64_t n) {
  return (a | b) >> 32 == 0 ? a * b % n : static_cast<uint64_t>(__uint128_t{a} * b % n);
}
uint64_t power_mod(uint64_t base, uint64_t exponent, uint64_t n);
std::optional<uint64_t> inverse_mod(uint64_t a, uint64_t n);

bool is_prime(uint64_t n);
/// Each once, the least first.
std::vector<uint64_t> prime_factors(uint64_t n);
/// The least generator of the units modulo a prime.
uint64_t primitive_root(uint64_t p);

/// Coefficients modulo a prime, lowest degree first.
using Polynomial = std::vector<uint64_t>;

/// `modulus` is monic, of degree k. The operands and the results have k coefficients.
Polynomial multiply_mod(const Polynomial& a, const Polynomial& b, const Polynomial& modulus,
                        uint64_t p);
std::optional<Polynomial> inverse_mod(const Polynomial& a, const Polynomial& modulus, uint64_t p);

bool is_irreducible(const Polynomial& monic, uint64_t p);
/// The monic irreducible polynomial whose coefficients are the digits of the least number in base
/// p.
Polynomial least_irreducible(uint64_t p, int degree);

}  // namespace assay
