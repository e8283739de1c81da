#include "domains/algebra/domain.h"

#include <charconv>
#include <cmath>

#include "domains/algebra/number_theory.h"
#include "support/error.h"
#include "support/text.h"

namespace assay {
namespace {

using Kind = Domain::Kind;

constexpr uint64_t word_limit = uint64_t{1} << 63;
constexpr uint64_t greatest_degree = 256;
constexpr int most_field_bits = 1024;
constexpr int most_padic_bits = 65536;

constexpr std::array<std::string_view, 7> words = {"", "int", "rational", "mod", "gf", "zp", "qp"};
constexpr std::array forms = {
    "", "int", "rational", "mod<n>", "gf<p,k> or gf<p,k,[c0, ..., ck]>", "zp<p,N>", "qp<p,N>"};

/// What follows a domain's word.
class Parameters {
 public:
  Parameters(std::string_view rest, Kind kind) : rest_(rest), kind_(kind) {}

  bool accept(char symbol) {
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(bool holds) const {
    if (!holds) fail("write it as {}, with whole numbers", forms[static_cast<size_t>(kind_)]);
  }

  uint64_t number_after(char symbol) {
    expect(accept(symbol));
    uint64_t value = 0;
    const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    expect(problem != std::errc::invalid_argument);
    if (problem != std::errc() || value >= word_limit) fail("its numbers must be below 2^63");
    rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
    return value;
  }

  [[nodiscard]] bool at(char symbol) const { return rest_.starts_with(symbol); }
  [[nodiscard]] bool ended() const { return rest_.empty(); }

 private:
  std::string_view rest_;
  Kind kind_;
};

Polynomial field_polynomial(const Domain& field, Parameters& parameters) {
  if (!parameters.accept(',')) return least_irreducible(field.base, field.exponent);
  Polynomial given = {parameters.number_after('[')};
  while (parameters.at(',')) given.push_back(parameters.number_after(','));
  parameters.expect(parameters.accept(']'));
  if (std::ssize(given) != field.exponent + 1 || given.back() != 1) {
    fail("the modulus must be monic: {} coefficients, lowest degree first, that end in 1",
         field.exponent + 1);
  }
  if (std::ranges::max(given) >= field.base)
    fail("the modulus's coefficients must be below {}", field.base);
  if (!is_irreducible(given, field.base))
    fail("the modulus is reducible modulo {}, so this is no field", field.base);
  return given;
}

Domain parsed(Kind kind, Parameters parameters) {
  Domain domain{kind};
  if (!domain.is_ordered()) domain.base = parameters.number_after('<');
  if (kind == Kind::mod && domain.base < 2) fail("the modulus must be at least 2");
  if (kind >= Kind::gf) {
    const uint64_t p = domain.base;
    const uint64_t exponent = parameters.number_after(',');
    if (p < 2) fail("{} is not prime", p);
    if (!is_prime(p)) fail("{} is not prime: {} divides it", p, prime_factors(p).front());
    if (exponent < 1) fail("{} must be at least 1", kind == Kind::gf ? 'k' : 'N');
    const int most_bits = kind == Kind::gf ? most_field_bits : most_padic_bits;
    if (static_cast<double>(exponent) * std::log2(static_cast<double>(p)) > most_bits)
      fail("{}^{} is beyond the limit of 2^{}", p, exponent, most_bits);
    if (kind == Kind::gf && exponent > greatest_degree)
      fail("the degree is beyond the limit of {}", greatest_degree);
    domain.exponent = static_cast<int>(exponent);
  }
  if (kind == Kind::gf) domain.polynomial = field_polynomial(domain, parameters);
  parameters.expect((domain.is_ordered() || parameters.accept('>')) && parameters.ended());
  return domain;
}

}  // namespace

bool Domain::is_field() const {
  if (kind == Kind::mod || kind == Kind::zp) return exponent == 1 && is_prime(base);
  return kind == Kind::rational || kind == Kind::gf || kind == Kind::qp;
}

std::optional<uint64_t> Domain::word_modulus() const {
  if (kind != Kind::mod && kind != Kind::zp) return std::nullopt;
  __uint128_t modulus = 1;
  for (int left = exponent; left > 0 && modulus < word_limit; --left) modulus *= base;
  return modulus < word_limit ? std::optional(static_cast<uint64_t>(modulus)) : std::nullopt;
}

Type Domain::storage() const {
  return word_modulus().value_or(word_limit) <= uint64_t{1} << 32 ? Type::u32 : Type::u64;
}

std::string Domain::name() const {
  const std::string_view word = words[static_cast<size_t>(kind)];
  if (kind == Kind::mod) return fmt::format("mod<{}>", base);
  if (is_padic()) return fmt::format("{}<{},{}>", word, base, exponent);
  if (kind != Kind::gf) return std::string(word);
  return fmt::format("gf<{},{},[{}]>", base, exponent,
                     join(polynomial, ",", [](uint64_t each) { return std::to_string(each); }));
}

std::vector<std::string> domain_words() { return {words.begin() + 1, words.end()}; }

std::optional<Domain> domain_named(std::string_view spelling) {
  const std::string_view word = spelling.substr(0, spelling.find('<'));
  const auto* found = std::find(words.begin() + 1, words.end(), word);
  if (found == words.end()) return std::nullopt;
  const auto kind = static_cast<Kind>(found - words.begin());
  try {
    return parsed(kind, {spelling.substr(word.size()), kind});
  } catch (const Error& error) {
    fail("{}: {}", printable(spelling), error.what());
  }
}

std::string name_of(Type type, const Domain& domain) {
  return domain.is_exact() ? domain.name() : std::string(name_of(type));
}

}  // namespace assay
