#include "oracle/algebra/ring.h"

#include <bit>

#include "support/error.h"
#include "support/text.h"

namespace assay::oracle {
namespace {

using Kind = Domain::Kind;

size_t bits_of(const mpz_class& number) { return mpz_sizeinbase(number.get_mpz_t(), 2); }

[[noreturn]] void fail_on_size() {
  fail("the result has more than the limit of 2^{} bits", std::countr_zero(Ring::most_bits));
}

mpz_class limited(mpz_class number) {
  if (bits_of(number) > Ring::most_bits) fail_on_size();
  return number;
}

mpq_class limited(mpq_class number) {
  if (std::max(bits_of(number.get_num()), bits_of(number.get_den())) > Ring::most_bits)
    fail_on_size();
  return number;
}

int64_t limited(int64_t valuation) {
  if (std::abs(valuation) > Ring::greatest_valuation)
    fail("a valuation is beyond the limit of 2^40");
  return valuation;
}

mpz_class floored_remainder(const mpz_class& number, const mpz_class& modulus) {
  mpz_class rest;
  mpz_mod(rest.get_mpz_t(), number.get_mpz_t(), modulus.get_mpz_t());
  return rest;
}

std::optional<mpz_class> inverse_modulo(const mpz_class& number, const mpz_class& modulus) {
  mpz_class inverse;
  if (mpz_invert(inverse.get_mpz_t(), number.get_mpz_t(), modulus.get_mpz_t()) == 0)
    return std::nullopt;
  return inverse;
}

/// Divides a number that is not zero by the greatest power of the prime, and returns its exponent.
int64_t remove_factors(mpz_class& number, const mpz_class& prime) {
  return static_cast<int64_t>(
      mpz_remove(number.get_mpz_t(), number.get_mpz_t(), prime.get_mpz_t()));
}

/// Its length and sign in groups of seven bits, and then its magnitude.
void append(std::string& bytes, const mpz_class& number) {
  const size_t length = number == 0 ? 0 : (bits_of(number) + 7) / 8;
  size_t head = 2 * length + (number < 0 ? 1 : 0);
  for (; head >= 128; head /= 128) bytes += static_cast<char>(head % 128 + 128);
  bytes += static_cast<char>(head);
  bytes.resize(bytes.size() + length);
  mpz_export(bytes.data() + bytes.size() - length, nullptr, -1, 1, 0, 0, number.get_mpz_t());
}

mpz_class take(std::string_view& bytes) {
  size_t head = 0;
  for (size_t shift = 0, byte = 128; byte >= 128; shift += 7, bytes.remove_prefix(1)) {
    byte = static_cast<uint8_t>(bytes.at(0));
    head |= byte % 128 << shift;
  }
  ensure(head / 2 <= bytes.size(), "a stored value is whole");
  mpz_class number;
  mpz_import(number.get_mpz_t(), head / 2, -1, 1, 0, 0, bytes.data());
  bytes.remove_prefix(head / 2);
  if (head % 2 == 1) number = -number;
  return number;
}

}  // namespace

Ring::Ring(Domain domain, ValueTable* table)
    : domain_(std::move(domain)),
      table_(table),
      prime_(domain_.base),
      has_handles_(domain_.has_handles()) {
  ensure(domain_.is_exact() && (table != nullptr || !has_handles_), "a ring has its table");
  if (domain_.kind == Kind::mod || domain_.is_padic())
    mpz_pow_ui(modulus_.get_mpz_t(), prime_.get_mpz_t(), static_cast<uint64_t>(domain_.exponent));
}

mpz_class Ring::prime_power(int64_t exponent) const {
  if (exponent == domain_.exponent) return modulus_;
  if (exponent > static_cast<int64_t>(most_bits / bits_of(prime_))) fail_on_size();
  mpz_class power;
  mpz_pow_ui(power.get_mpz_t(), prime_.get_mpz_t(), static_cast<uint64_t>(exponent));
  return power;
}

mpz_class Ring::reduced(const mpz_class& number) const {
  return domain_.kind == Kind::integer ? limited(number) : floored_remainder(number, modulus_);
}

// Zero is no bytes at all in every domain, so that the word 0 stands for it.
RingElement Ring::load(uint64_t word) const {
  if (!has_handles_ || word == 0) return whole(word);
  const std::string held = table_->bytes_of(word);
  std::string_view bytes = held;
  if (domain_.kind == Kind::gf) {
    Polynomial coefficients;
    while (!bytes.empty()) coefficients.push_back(take(bytes).get_ui());
    return coefficients;
  }
  mpz_class first = take(bytes);
  if (domain_.kind == Kind::rational) return mpq_class(first, take(bytes));
  if (domain_.kind == Kind::qp) return Padic{first, take(bytes).get_si(), take(bytes).get_si()};
  return first;
}

uint64_t Ring::store(const RingElement& value) const {
  if (!has_handles_) return std::get<mpz_class>(value).get_ui();
  if (domain_.kind == Kind::qp ? valuation(value) == Padic::infinite : is_zero(value)) return 0;
  std::string bytes;
  std::visit(Match{[&](const mpz_class& number) { append(bytes, number); },
                   [&](const mpq_class& number) {
                     append(bytes, number.get_num());
                     append(bytes, number.get_den());
                   },
                   [&](const Polynomial& coefficients) {
                     for (const uint64_t each : coefficients) append(bytes, each);
                   },
                   [&](const Padic& number) {
                     append(bytes, number.unit);
                     append(bytes, number.valuation);
                     append(bytes, number.digits);
                   }},
             value);
  return table_->handle_of(bytes);
}

Padic Ring::padic(mpz_class number, int64_t valuation, int64_t digits) const {
  number = floored_remainder(number, prime_power(digits));
  const int64_t zeros = number == 0 ? digits : remove_factors(number, prime_);
  return {number, limited(valuation + zeros), digits - zeros};
}

RingElement Ring::whole(const mpz_class& number) const {
  if (domain_.kind == Kind::rational) return limited(mpq_class(number));
  if (domain_.kind == Kind::qp) {
    if (number == 0) return Padic{};
    mpz_class unit = number;
    const int64_t zeros = remove_factors(unit, prime_);
    return padic(unit, zeros, domain_.exponent);
  }
  if (domain_.kind != Kind::gf) return reduced(number);
  Polynomial coefficients(static_cast<size_t>(domain_.exponent));
  coefficients[0] = floored_remainder(number, prime_).get_ui();
  return coefficients;
}

RingElement Ring::fraction(const mpq_class& number) const {
  if (number.get_den() == 1) return whole(number.get_num());
  return divide(whole(number.get_num()), whole(number.get_den()));
}

mpq_class Ring::lifted(const RingElement& value) const {
  if (const auto* number = std::get_if<mpz_class>(&value)) return *number;
  if (const auto* number = std::get_if<mpq_class>(&value)) return *number;
  const auto& number = std::get<Padic>(value);
  if (number.digits == 0) return 0;
  const mpz_class scale = prime_power(std::abs(number.valuation));
  return number.valuation < 0 ? mpq_class(number.unit, scale) : mpq_class(number.unit * scale);
}

RingElement Ring::converted(const Ring& from, const RingElement& value) const {
  const auto* number = std::get_if<Padic>(&value);
  if (domain_.kind == Kind::qp && from.domain_.is_padic()) {
    Padic known =
        number != nullptr ? *number : padic(std::get<mpz_class>(value), 0, from.domain_.exponent);
    if (known.digits <= domain_.exponent) return known;
    return padic(known.unit, known.valuation, domain_.exponent);
  }
  if (number != nullptr && domain_.kind == Kind::zp) {
    if (number->digits > 0 && number->valuation < 0)
      fail("{} is no {}-adic integer", printable(from.text(value)), domain_.base);
    if (number->precision() < domain_.exponent)
      fail("{} has too few digits for {}", printable(from.text(value)), domain_.name());
    if (number->valuation >= domain_.exponent) return whole(0);
  }
  return fraction(from.lifted(value));
}

Padic Ring::padic_sum(const Padic& a, const Padic& b) const {
  if (a.valuation > b.valuation) return padic_sum(b, a);
  const int64_t digits = std::min(a.precision(), b.precision()) - a.valuation;
  if (b.valuation >= a.precision()) return a;
  return padic(a.unit + b.unit * prime_power(b.valuation - a.valuation), a.valuation, digits);
}

RingElement Ring::add(const RingElement& a, const RingElement& b) const {
  switch (domain_.kind) {
    case Kind::rational: return limited(mpq_class(std::get<mpq_class>(a) + std::get<mpq_class>(b)));
    case Kind::qp: return padic_sum(std::get<Padic>(a), std::get<Padic>(b));
    case Kind::gf: {
      auto sum = std::get<Polynomial>(a);
      for (size_t i = 0; i < sum.size(); ++i)
        sum[i] = add_mod(sum[i], std::get<Polynomial>(b)[i], domain_.base);
      return sum;
    }
    default: return reduced(std::get<mpz_class>(a) + std::get<mpz_class>(b));
  }
}

RingElement Ring::negate(const RingElement& a) const {
  switch (domain_.kind) {
    case Kind::rational: return mpq_class(-std::get<mpq_class>(a));
    case Kind::qp: {
      const auto& x = std::get<Padic>(a);
      return x.digits == 0 ? x : padic(-x.unit, x.valuation, x.digits);
    }
    case Kind::gf: {
      auto negated = std::get<Polynomial>(a);
      for (uint64_t& each : negated) each = subtract_mod(0, each, domain_.base);
      return negated;
    }
    default: return reduced(-std::get<mpz_class>(a));
  }
}

RingElement Ring::multiply(const RingElement& a, const RingElement& b) const {
  switch (domain_.kind) {
    case Kind::rational: return limited(mpq_class(std::get<mpq_class>(a) * std::get<mpq_class>(b)));
    case Kind::qp: {
      const auto& x = std::get<Padic>(a);
      const auto& y = std::get<Padic>(b);
      if (x.valuation == Padic::infinite || y.valuation == Padic::infinite) return Padic{};
      return padic(x.unit * y.unit, x.valuation + y.valuation, std::min(x.digits, y.digits));
    }
    case Kind::gf:
      return multiply_mod(std::get<Polynomial>(a), std::get<Polynomial>(b), domain_.polynomial,
                          domain_.base);
    default: return reduced(std::get<mpz_class>(a) * std::get<mpz_class>(b));
  }
}

void Ring::add_product(RingElement& sum, const RingElement& a, const RingElement& b) const {
  auto* number = std::get_if<mpz_class>(&sum);
  if (number == nullptr) {
    sum = add(sum, multiply(a, b));
    return;
  }
  mpz_ptr total = number->get_mpz_t();
  mpz_addmul(total, std::get<mpz_class>(a).get_mpz_t(), std::get<mpz_class>(b).get_mpz_t());
  if (domain_.kind != Kind::integer) mpz_mod(total, total, modulus_.get_mpz_t());
  if (mpz_size(total) > most_bits / GMP_NUMB_BITS) fail_on_size();
}

RingElement Ring::inverse(const RingElement& a) const {
  if (const auto* x = std::get_if<Padic>(&a); x != nullptr && x->valuation != Padic::infinite) {
    if (x->digits == 0) fail("the divisor {} cannot be told from zero", text(a));
    return Padic{*inverse_modulo(x->unit, prime_power(x->digits)), -x->valuation, x->digits};
  }
  if (is_zero(a)) fail("the divisor is zero, which has no inverse");
  if (const auto* x = std::get_if<mpq_class>(&a)) return mpq_class(1 / *x);
  if (const auto* x = std::get_if<Polynomial>(&a))
    return *inverse_mod(*x, domain_.polynomial, domain_.base);
  const auto& x = std::get<mpz_class>(a);
  if (domain_.kind == Kind::integer && ::abs(x) == 1) return x;
  const auto found = domain_.kind == Kind::integer ? std::nullopt : inverse_modulo(x, modulus_);
  if (!found)
    fail("{} is not a unit of {}, so it has no inverse", printable(text(a)), domain_.name());
  return *found;
}

RingElement Ring::divide(const RingElement& a, const RingElement& b) const {
  if (domain_.kind != Kind::integer || is_zero(b)) return multiply(a, inverse(b));
  return mpz_class(std::get<mpz_class>(a) / std::get<mpz_class>(b));
}

RingElement Ring::power(const RingElement& a, const mpz_class& exponent) const {
  if (exponent < 0) return power(inverse(a), -exponent);
  RingElement result = whole(1);
  if (auto* residue = std::get_if<mpz_class>(&result); residue && domain_.kind != Kind::integer) {
    mpz_powm(residue->get_mpz_t(), std::get<mpz_class>(a).get_mpz_t(), exponent.get_mpz_t(),
             modulus_.get_mpz_t());
    return result;
  }
  for (size_t bit = bits_of(exponent); bit-- > 0;) {
    result = multiply(result, result);
    if (mpz_tstbit(exponent.get_mpz_t(), bit) != 0) result = multiply(result, a);
  }
  return result;
}

bool Ring::is_zero(const RingElement& a) const {
  switch (domain_.kind) {
    case Kind::rational: return std::get<mpq_class>(a) == 0;
    case Kind::qp: return std::get<Padic>(a).digits == 0;
    case Kind::gf: return std::ranges::max(std::get<Polynomial>(a)) == 0;
    default: return std::get<mpz_class>(a) == 0;
  }
}

int Ring::compare(const RingElement& a, const RingElement& b) {
  if (const auto* x = std::get_if<mpq_class>(&a)) return cmp(*x, std::get<mpq_class>(b));
  return cmp(std::get<mpz_class>(a), std::get<mpz_class>(b));
}

int64_t Ring::valuation(const RingElement& a) const {
  if (const auto* x = std::get_if<Padic>(&a)) return x->valuation;
  auto unit = std::get<mpz_class>(a);
  return unit == 0 ? domain_.exponent : remove_factors(unit, prime_);
}

RingElement Ring::padic_quotient(const RingElement& a, const RingElement& b) const {
  if (is_zero(b)) fail("the divisor cannot be told from zero");
  const int64_t zeros = valuation(b);
  if (valuation(a) < zeros) {
    fail("the quotient is no {}-adic integer: the valuations are {} and {}", domain_.base,
         valuation(a), zeros);
  }
  const mpz_class scale = prime_power(zeros);
  const mpz_class rest = prime_power(domain_.exponent - zeros);
  return floored_remainder(
      std::get<mpz_class>(a) / scale * *inverse_modulo(std::get<mpz_class>(b) / scale, rest), rest);
}

std::string Ring::text(const RingElement& a) const {
  return std::visit(
      Match{[](const auto& number) { return number.get_str(); },
            [](const Polynomial& all) {
              return '[' + join(all, ", ", [](uint64_t each) { return std::to_string(each); }) +
                     ']';
            },
            [&](const Padic& x) -> std::string {
              if (x.valuation == Padic::infinite) return "0";
              std::string unknown = fmt::format("O({}^{})", domain_.base, x.precision());
              if (x.digits == 0) return unknown;
              const std::string scale =
                  x.valuation == 0 ? "" : fmt::format("*{}^{}", domain_.base, x.valuation);
              return x.unit.get_str() + scale + '+' + unknown;
            }},
      a);
}

RingElement Ring::parse(std::string_view text) const {
  if (domain_.kind == Kind::qp) return parse_padic(text);
  const mpq_class number = rational_in(text);
  if (domain_.kind == Kind::rational) return limited(number);
  if (number.get_den() != 1) fail("{} is not a whole number", printable(text));
  if (domain_.kind != Kind::integer && (number < 0 || number >= modulus_)) {
    fail("{} is no residue of {}, which has 0 to {}", printable(text), domain_.name(),
         printable(mpz_class(modulus_ - 1).get_str()));
  }
  return whole(number.get_num());
}

RingElement Ring::parse_padic(std::string_view text) const {
  const std::string prime = prime_.get_str();
  const auto exponent_in = [&](std::string_view power) -> int64_t {
    if (power == "1") return 0;
    if (power == prime) return 1;
    if (!power.starts_with(prime + '^')) fail("'{}' is not a power of {}", printable(power), prime);
    const mpq_class exponent = rational_in(power.substr(prime.size() + 1));
    if (exponent.get_den() != 1 || ::abs(exponent) > greatest_valuation)
      fail("the exponent of {} must be a whole number up to 2^40", printable(power));
    return exponent.get_num().get_si();
  };
  // The terms are added exactly, so that the digits are counted from the sum's own valuation.
  std::vector<std::pair<mpq_class, int64_t>> terms;
  Padic unknown;
  for (bool last = false; !last;) {
    size_t end = text.find('+', 1);
    while (end != std::string_view::npos && (text[end - 1] == 'e' || text[end - 1] == 'E'))
      end = text.find('+', end + 1);
    last = end == std::string_view::npos;
    std::string_view term = text.substr(0, end);
    text.remove_prefix(last ? text.size() : end + 1);
    term.remove_prefix(std::min(term.find_first_not_of(' '), term.size()));
    term = term.substr(0, term.find_last_not_of(' ') + 1);
    const size_t times = term.find('*');
    if (term.starts_with("O(") && term.ends_with(')')) {
      unknown.valuation = std::min(unknown.valuation, exponent_in(term.substr(2, term.size() - 3)));
    } else if (times != std::string_view::npos) {
      terms.emplace_back(rational_in(term.substr(0, times)), exponent_in(term.substr(times + 1)));
    } else {
      const bool is_power = contains(term, '^');
      terms.emplace_back(is_power ? 1 : rational_in(term), is_power ? exponent_in(term) : 0);
    }
  }
  if (terms.empty()) return unknown;
  const int64_t least = std::ranges::min(terms, {}, &decltype(terms)::value_type::second).second;
  mpq_class sum;
  for (const auto& [factor, exponent] : terms) sum += factor * prime_power(exponent - least);
  return add(multiply(fraction(sum), Padic{1, least, domain_.exponent}), unknown);
}

mpq_class rational_in(std::string_view text) {
  constexpr int greatest_exponent = 4000;
  std::string_view rest = text;
  const auto accept = [&](std::string_view letters) {
    const bool found = !rest.empty() && contains(letters, rest[0]);
    rest.remove_prefix(found ? 1 : 0);
    return found;
  };
  const auto digits = [&] {
    const std::string_view run = rest.substr(0, rest.find_first_not_of("0123456789"));
    rest.remove_prefix(run.size());
    return std::string(run);
  };
  const auto number = [&](const std::string& run) {
    if (run.empty()) fail("'{}' is not a plain number", printable(text));
    if (run.size() > Ring::most_bits / 3) fail_on_size();
    return mpz_class(run, 10);
  };
  const auto sign = [&] { return !accept("+") && accept("-") ? -1 : 1; };
  const int own_sign = sign();
  const std::string before = digits();
  const std::string after = accept(".") ? digits() : "";
  mpq_class value(own_sign * number(before + after));
  mpz_class exponent = -std::ssize(after);
  if (accept("eE")) {
    const int direction = sign();
    const mpz_class size = number(digits());
    if (size > greatest_exponent) fail("the exponent is beyond the limit of {}", greatest_exponent);
    exponent += direction * size;
  } else if (accept("/")) {
    const mpz_class denominator = number(digits());
    if (denominator == 0) fail("{} divides by zero", printable(text));
    value /= denominator;
  }
  if (!rest.empty()) fail("'{}' is not a plain number", printable(text));
  mpz_class scale;
  mpz_ui_pow_ui(scale.get_mpz_t(), 10, mpz_class(::abs(exponent)).get_ui());
  return exponent < 0 ? mpq_class(value / scale) : mpq_class(value * scale);
}

}  // namespace assay::oracle
