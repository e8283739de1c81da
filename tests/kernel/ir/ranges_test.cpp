// A range holds every value of its index, and a GPU's index is printed wide unless it fits.
#include "kernel/ir/ranges.h"

#include "kernel/ir/index_codegen.h"
#include "support/random.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

using kernel::Index;

Index random_index(Random& random, int depth) {
  if (depth == 0)
    return random.below(3) == 0 ? Index(random.below(19) - 9)
                                : Index::symbol(static_cast<int>(random.below(2)));
  const Index a = random_index(random, depth - 1);
  const Index b = random_index(random, static_cast<int>(random.below(depth)));
  const int64_t divisor = 1 + random.below(8);
  return random.pick(std::vector<Index>{a + b, a - b, a * (random.below(9) - 4), min(a, b),
                                        max(a, b), floor_div(a, divisor),
                                        kernel::remainder(a, divisor)});
}

TEST(Ranges, HoldEveryValue) {
  kernel::Ranges ranges;
  ranges.declare(0, 7);
  ranges.declare(1, 12);
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    const Index index = random_index(random, 4);
    const kernel::Range range = ranges.of(index);
    for (int64_t point = 0; point < 7 * 12; ++point) {
      const int64_t value = index.evaluate(Extents{point % 7, point / 7});
      ASSERT_TRUE(range.low <= value && value <= range.high) << round;
    }
  }
}

TEST(Ranges, SeeARemainder) {
  kernel::Ranges ranges;
  ranges.declare_extent(0);
  const kernel::Range range = ranges.of(kernel::remainder(Index::symbol(0), 8) * 4 + 1);
  EXPECT_EQ(range.low, 1);
  EXPECT_EQ(range.high, 29);
}

TEST(IndexCodegen, Uses32BitsOnlyWhereTheySuffice) {
  const kernel::Kernel holder{.grid = {{0, 256}, {1, 2'097'153}, {2, int64_t{1} << 32}},
                              .narrow_indices = true};
  const kernel::IndexCodegen codegen(holder);
  EXPECT_EQ(codegen.declaration(0), "int n0");
  EXPECT_EQ(codegen.declaration(1), "int n1");
  EXPECT_EQ(codegen.declaration(2), "i64 n2");
  EXPECT_EQ(codegen.of(Index::symbol(0) * 1024).text(), "1024 * n0");
  EXPECT_EQ(codegen.of(Index::symbol(1) * 1024).text(), "1024LL * n1");
}

}  // namespace
}  // namespace assay::test
