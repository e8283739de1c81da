// The interval evaluator's intervals hold the true value, which also tests its trust in the C
// library, and in the compiler's respect for the rounding mode.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "oracle/fast/primitives.h"
#include "oracle/reference/number.h"
#include "support/random.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

template <class Real>
oracle::Interval<Real> filtered(Primitive primitive, Real x, Real y) {
  static const oracle::ErrorModel error_model(Graph{}, Contract{});
  const auto a = oracle::Estimate<Real>::of(x);
  const auto b = oracle::Estimate<Real>::of(y);
  oracle::Estimate<Real> result{};
  const oracle::Rounding upward(FE_UPWARD);
  oracle::apply<Real>(primitive, Type::f64, {&a, &b}, error_model, result);
  return result.exact;
}

template <class Real>
void check_enclosures(uint64_t seed) {
  using enum Primitive;
  Random random(seed);
  oracle::BigArithmetic exact(oracle::BigArithmetic::last_precision / 16);
  for (const Primitive primitive : {add, sub, mul, div, square, sqrt, exp, log, log1p, tanh, erf}) {
    for (int round = 0; round < 20; ++round) {
      const auto draw = [&] {
        return std::ldexp(static_cast<Real>(random.unit()) * 2 / 3 - Real{0.2},
                          static_cast<int>(random.below(30)) - 20);
      };
      const Real x = draw();
      const Real y = draw();
      const oracle::Number value = primitive <= div
                                       ? exact.combine(primitive, exact.from(x), exact.from(y))
                                       : exact.apply(primitive, exact.from(x));
      const oracle::Interval<Real> interval = filtered(primitive, x, y);
      RC_ASSERT(is_nan(value) == !interval.has_numbers());
      if (is_nan(value)) continue;
      RC_ASSERT(mpfr_cmp_ld(value.low, interval.low) >= 0 &&
                mpfr_cmp_ld(value.high, interval.high) <= 0);
      RC_ASSERT(interval.high - interval.low <=
                64 * std::numeric_limits<Real>::epsilon() * interval.magnitude());
    }
  }
}

RC_GTEST_PROP(Interval, HoldsTheTrueValueTightly, (uint64_t seed)) {
  check_enclosures<double>(seed);
  check_enclosures<long double>(seed);
}

TEST(Interval, IsAPointOnlyWhereTheResultIsExact) {
  EXPECT_TRUE(filtered(Primitive::div, 6.0, 3.0).is_point());
  EXPECT_TRUE(filtered(Primitive::sqrt, 6.25, 0.0).is_point());
  EXPECT_FALSE(filtered(Primitive::add, 1.0, 0x1p-80).is_point());
  EXPECT_FALSE(filtered(Primitive::mul, 0x1p-700, 0x1p-700).is_point());
}

}  // namespace
}  // namespace assay::test
