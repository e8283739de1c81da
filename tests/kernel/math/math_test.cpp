// Our vector functions and narrow conversions, on bit patterns from the whole of each type.
#include "support/random.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

/// Checks every element against the oracle, and returns the share of the bound that was used.
double bound_used(const std::string& expression, const Tensor& x, const std::string& target) {
  const std::string text =
      fmt::format("input x: {}[{}]\ny = {}\noutput y", name_of(x.type), x.count(), expression);
  Job job(parse(text), {.target = target, .cases = 1}, {{0, x}});
  job.check();
  EXPECT_TRUE(passes(job.record)) << text;
  return job.record.steps[0].bound_used.value_or(HUGE_VAL);
}

/// Half from all bit patterns, and half from where the functions bend.
Tensor patterns(Type type, int64_t count) {
  Random random(1);
  Values bends = {0,      -0.0L,  1,       -1,      HUGE_VALL, -HUGE_VALL, NAN,
                  88.72L, 88.73L, -103.9L, 709.78L, 709.79L,   -745.1L};
  while (std::ssize(bends) < count)
    bends.push_back(std::ldexp(random.unit() * 2 - 1, static_cast<int>(random.below(12)) - 2));
  Tensor x = tensor_of(type, {count}, bends);
  for (int64_t i = count / 2; i < count; ++i) x.set_bits(i, random.bits());
  return x;
}

class Math : public testing::TestWithParam<std::string> {};

TEST_P(Math, FunctionsStayWithinFourUlp) {
  for (const Type type : {Type::f32, Type::f64}) {
    const Tensor x = patterns(type, is_full_run() ? 1 << 23 : 1 << 16);
    for (const std::string function : {"exp", "log", "log1p", "tanh", "erf", "sqrt"}) {
      EXPECT_LT(bound_used(function + "(x)", x, GetParam()), 0.5)
          << function << ' ' << name_of(type);
    }
  }
}

TEST_P(Math, NarrowFloatsConvertExactly) {
  for (const Type type : {Type::f16, Type::bf16, Type::f8e4m3, Type::f8e5m2}) {
    const Tensor all = allocate(type, {1 << 8 * byte_size(type)});
    for (int64_t bits = 0; bits < all.count(); ++bits)
      all.set_bits(bits, static_cast<uint64_t>(bits));
    EXPECT_EQ(bound_used("cast(x, to=f32)", all, GetParam()), 0);

    // Every tie between neighbours, and the f32 on each side of it.
    const Values values = values_of(all);
    Values near_ties;
    for (size_t i = 0; i + 1 < values.size(); ++i) {
      const auto tie = static_cast<float>((values[i] + values[i + 1]) / 2);
      near_ties.insert(near_ties.end(),
                       {std::nextafter(tie, -HUGE_VALF), tie, std::nextafter(tie, HUGE_VALF)});
    }
    const std::string narrowing = fmt::format("cast(x, to={})", name_of(type));
    EXPECT_EQ(
        bound_used(narrowing, tensor_of(Type::f32, {std::ssize(near_ties)}, near_ties), GetParam()),
        0);
    for (const Type from : {Type::f32, Type::f64, Type::i64, Type::u32})
      EXPECT_EQ(bound_used(narrowing, patterns(from, 1 << 14), GetParam()), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(On, Math, testing::ValuesIn(runnable_targets()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace assay::test
