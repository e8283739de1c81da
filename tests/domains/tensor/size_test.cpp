#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/common/helpers.h"

namespace assay::test {
namespace {

/// An expression, and its value at `symbols` by ordinary arithmetic.
std::pair<Size, int64_t> any_expression(const Extents& symbols, int depth) {
  const int choice = *rc::gen::inRange(0, depth == 0 ? 2 : 8);
  const int64_t number = *rc::gen::resize(100, rc::gen::inRange<int64_t>(-6, 7));
  if (choice == 0) return {number, number};
  if (choice == 1) return {Size::symbol(number > 0 ? 1 : 0), symbols[number > 0 ? 1 : 0]};
  const auto [a, x] = any_expression(symbols, depth - 1);
  const auto [b, y] = any_expression(symbols, depth - 1);
  if (choice == 2) return {a - b, x - y};
  if (choice == 3) return {a * b, x * y};
  if (choice == 4) return {min(a, b), std::min(x, y)};
  if (choice == 5) return {max(a, b), std::max(x, y)};
  if (choice == 6 || y == 0) return {a + b, x + y};
  return {floor_div(a, b),
          static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)))};
}

RC_GTEST_PROP(Size, KeepsItsValueWhenSimplified, ()) {
  const Extents symbols = {*rc::gen::inRange<int64_t>(0, 20), *rc::gen::inRange<int64_t>(0, 20)};
  const auto [size, value] = any_expression(symbols, 3);
  RC_ASSERT(size.evaluate(symbols) == value);
  RC_ASSERT(size.substitute([&](int symbol) { return symbols[symbol]; }).constant() == value);
}

TEST(Size, EqualPolynomialsAreEqual) {
  const Size m = Size::symbol(0);
  const Size n = Size::symbol(1);
  EXPECT_EQ((m + n) * (m - n), m * m - n * n);
  EXPECT_EQ(floor_div(m * n * 6, n * 2), m * 3);
  EXPECT_NE(floor_div(m, 2) * 2, m);
}

TEST(Size, OverflowIsAnError) {
  EXPECT_THAT(
      error_of([] { (void)(Size::symbol(0) * Size::symbol(0)).evaluate({int64_t{1} << 40}); }),
      HasSubstr("64 bits"));
}

TEST(Layout, FootprintAndOverlap) {
  EXPECT_EQ(footprint({3, 4}, {-10, 2}).first, -20);
  EXPECT_EQ(footprint({3, 4}, {-10, 2}).last, 7);
  EXPECT_FALSE(may_overlap({3, 4}, {-4, 1}));
  EXPECT_TRUE(may_overlap({3, 4}, {3, 1}));
  EXPECT_TRUE(may_overlap({3, 4}, {0, 1}));
}

}  // namespace
}  // namespace assay::test
