#include "oracle/algebra/ring.h"

#include <rapidcheck.h>

#include "tests/common/helpers.h"

namespace assay::oracle {
namespace {

using Kind = Domain::Kind;

/// Near 0, or of several words.
mpz_class any_integer() {
  mpz_class number = *rc::gen::inRange(-3, 4);
  for (int left = *rc::gen::inRange(0, 4); left > 0; --left)
    number = (number << 64) + *rc::gen::arbitrary<uint64_t>();
  return number;
}

RingElement any_value(const Ring& ring) {
  const Domain& domain = ring.domain();
  if (domain.kind == Kind::rational)
    return ring.fraction(mpq_class(any_integer()) / (abs(any_integer()) + 1));
  if (domain.kind == Kind::qp)
    return ring.padic(any_integer(), *rc::gen::inRange(-4, 5),
                      *rc::gen::inRange(0, domain.exponent + 1));
  if (domain.kind != Kind::gf) return ring.whole(any_integer());
  Polynomial coefficients;
  while (std::ssize(coefficients) < domain.exponent)
    coefficients.push_back(mpz_fdiv_ui(any_integer().get_mpz_t(), domain.base));
  return coefficients;
}

class Laws : public testing::TestWithParam<const char*> {
 protected:
  /// In qp the two sides of a law may be known to different precisions.
  [[nodiscard]] bool same(const RingElement& a, const RingElement& b) const {
    return ring.domain().kind == Kind::qp ? ring.is_zero(ring.subtract(a, b)) : a == b;
  }

  ValueTable table;
  Ring ring{*domain_named(GetParam()), &table};
};

TEST_P(Laws, OfARingHold) {
  EXPECT_TRUE(rc::check([&] {
    const RingElement a = any_value(ring);
    const RingElement b = any_value(ring);
    const RingElement c = any_value(ring);
    RC_ASSERT((ring.add(a, b) == ring.add(b, a)));
    RC_ASSERT((ring.multiply(a, b) == ring.multiply(b, a)));
    RC_ASSERT((ring.add(ring.add(a, b), c) == ring.add(a, ring.add(b, c))));
    RC_ASSERT((ring.multiply(ring.multiply(a, b), c) == ring.multiply(a, ring.multiply(b, c))));
    RC_ASSERT((ring.add(a, ring.whole(0)) == a && ring.multiply(a, ring.whole(1)) == a));
    RC_ASSERT(ring.is_zero(ring.add(a, ring.negate(a))));
    RingElement distributed = ring.multiply(a, b);
    ring.add_product(distributed, a, c);
    RC_ASSERT(same(ring.multiply(a, ring.add(b, c)), distributed));
    RC_ASSERT(same(ring.power(a, 3), ring.multiply(a, ring.multiply(a, a))));
  }));
}

TEST_P(Laws, JustTheUnitsHaveInverses) {
  EXPECT_TRUE(rc::check([&] {
    const RingElement a = any_value(ring);
    // The modulus of int is 0.
    const bool is_unit = ring.domain().is_field()
                             ? !ring.is_zero(a)
                             : gcd(std::get<mpz_class>(a), ring.modulus()) == 1;
    if (is_unit) {
      RC_ASSERT(same(ring.multiply(a, ring.inverse(a)), ring.whole(1)));
    } else {
      RC_ASSERT(!test::error_of([&] { std::ignore = ring.inverse(a); }).empty());
    }
  }));
}

TEST_P(Laws, WordsAndTextsKeepValues) {
  EXPECT_TRUE(rc::check([&] {
    const RingElement a = any_value(ring);
    RC_ASSERT((ring.load(ring.store(a)) == a));
    RC_ASSERT(ring.store(ring.negate(ring.negate(a))) == ring.store(a));
    RC_ASSERT((ring.domain().kind == Kind::gf || ring.parse(ring.text(a)) == a));
  }));
}

INSTANTIATE_TEST_SUITE_P(Domains, Laws,
                         testing::Values("int", "rational", "mod<12>", "mod<9223372036854775783>",
                                         "gf<2,8>", "gf<2305843009213693951,4>", "zp<3,39>",
                                         "zp<2,64>", "qp<2,5>", "qp<7,30>"));

TEST(Valuations, AddInProductsAndNeverFallInSums) {
  ValueTable table;
  const Ring ring(*domain_named("zp<2,6>"), &table);
  EXPECT_TRUE(rc::check([&] {
    const RingElement a = any_value(ring);
    const RingElement b = any_value(ring);
    const int64_t sum = ring.valuation(a) + ring.valuation(b);
    RC_ASSERT(ring.valuation(ring.multiply(a, b)) == std::min<int64_t>(sum, 6));
    RC_ASSERT(ring.valuation(ring.add(a, b)) >= std::min(ring.valuation(a), ring.valuation(b)));
  }));
}

TEST(NumberTheory, PrimesAreThoseOfGmp) {
  EXPECT_TRUE(rc::check([](uint64_t bits) {
    const uint64_t n = bits >> *rc::gen::inRange(1, 60) | 1;
    RC_ASSERT(is_prime(n) == (mpz_probab_prime_p(mpz_class(n).get_mpz_t(), 30) != 0));
    uint64_t rest = n;
    for (const uint64_t prime : prime_factors(n)) {
      RC_ASSERT(is_prime(prime) && rest % prime == 0);
      while (rest % prime == 0) rest /= prime;
    }
    RC_ASSERT(rest == 1U);
  }));
  // It passes the test for every base up to 31.
  EXPECT_FALSE(is_prime(3825123056546413051));
}

TEST(NumberTheory, IrreduciblePolynomialsAreAsManyAsGaussCounted) {
  const auto count = [](uint64_t p, size_t degree) {
    int found = 0;
    for (Polynomial digits(degree + 1); digits.back() == 0;) {
      Polynomial monic = digits;
      monic.back() = 1;
      found += is_irreducible(monic, p) ? 1 : 0;
      for (size_t at = 0; ++digits[at] == p; ++at) digits[at] = 0;
    }
    return found;
  };
  EXPECT_EQ(count(2, 8), (256 - 16) / 8);
  EXPECT_EQ(count(3, 6), (729 - 27 - 9 + 3) / 6);
  EXPECT_EQ(count(5, 3), (125 - 5) / 3);
}

}  // namespace
}  // namespace assay::oracle
