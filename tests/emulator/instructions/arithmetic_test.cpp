// Where a GPU's arithmetic is not the obvious one: approximations, the carry flag and fp8 sums.
#include <cmath>
#include <map>

#include "emulator/instructions/matrix/tensor_core.h"
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

uint64_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
float float_of(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

float result_of(const std::string& instruction, float a, float b = 0) {
  return float_of(evaluate(instruction, "%r0", {{bits_of(a), bits_of(b)}}).at(0));
}

TEST(Approximations, ADivisionIsAProductWithAReciprocal) {
  for (const std::string form : {"full", "full.ftz", "approx", "approx.ftz"}) {
    const std::string division = "div." + form + ".f32 %r0, %r1, %r2";
    EXPECT_EQ(result_of(division, 55, 55), 1 - 0x1p-24F) << form;
    EXPECT_EQ(result_of(division, 55, 8), 6.875F) << form;
    EXPECT_EQ(result_of(division, 1, -0.0F), -INFINITY) << form;
    EXPECT_EQ(result_of(division, 0x3p126F, 0x1p127F), form.starts_with("full") ? 1.5F : 0) << form;
    EXPECT_EQ(result_of(division, 0x1p-120F, 0x1p-140F),
              form.ends_with("ftz") ? INFINITY : 0x1p20F);
  }
  EXPECT_EQ(result_of("div.rn.f32 %r0, %r1, %r2", 55, 55), 1);
}

TEST(Approximations, AreWithinOnePlaceButOftenNotTheNearest) {
  const std::map<std::string, double (*)(double)> functions = {
      {"rcp", [](double x) { return 1 / x; }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"ex2", [](double x) { return std::exp2(x); }}};
  Random random(3);
  std::vector<Operands> cases(2000);
  for (Operands& operands : cases)
    operands[0] = bits_of(static_cast<float>(0.1 + 90 * random.unit()));
  for (const auto& [name, exact] : functions) {
    const std::string instruction = name + ".approx.f32 %r0, %r1";
    const std::vector<uint64_t> found = evaluate(instruction, "%r0", cases);
    int misses = 0;
    for (size_t at = 0; at < cases.size(); ++at) {
      const double value = exact(float_of(cases[at][0]));
      ASSERT_LE(std::abs(float_of(found[at]) - value), std::ldexp(1.001, std::ilogb(value) - 23));
      misses += float_of(found[at]) != static_cast<float>(value) ? 1 : 0;
    }
    EXPECT_NEAR(misses, 500, 100) << name;
    EXPECT_EQ(result_of(instruction, 16), exact(16)) << name;
    EXPECT_EQ(result_of(instruction, INFINITY), exact(INFINITY)) << name;
  }
}

TEST(Approximations, SixteenBitResultsAreTruncated) {
  // 2^0.25 is 1217.75 / 1024, and tanh(1) is 194.97 / 256.
  EXPECT_THAT(evaluate("ex2.approx.f16 %h0, %h1", "%h0", {{0x3400}}), ElementsAre(0x3cc1));
  EXPECT_THAT(evaluate("tanh.approx.bf16 %h0, %h1", "%h0", {{0x3f80}}), ElementsAre(0x3f42));
}

TEST(Carries, TheFlagIsClearAfterABorrow) {
  const std::vector<Operands> cases = {{1, 2}, {2, 2}, {UINT32_MAX, 2}};
  const auto flags = [&](const std::string& setting, const std::string& reading) {
    return evaluate(setting + ".cc.u32 %r7, %r1, %r2;" + reading + ".u32 %r0, 5, 0", "%r0", cases);
  };
  EXPECT_THAT(flags("sub", "subc"), ElementsAre(4, 5, 5));
  EXPECT_THAT(flags("sub", "addc"), ElementsAre(5, 6, 6));
  EXPECT_THAT(flags("add", "addc"), ElementsAre(5, 5, 6));
  EXPECT_THAT(flags("add", "subc"), ElementsAre(4, 4, 5));
}

/// `c` plus the terms, each times 1, as an fp8 mma adds them.
float sum_of(int capability, const std::map<int, float>& terms, float c, Kind output = Kind::f32) {
  std::array<float, 32> a{};
  std::array<float, 32> ones{};
  ones.fill(1);
  for (const auto& [place, term] : terms) a.at(place) = term;
  return accumulate(adder_of(capability, Kind::e5m2), a.data(), ones.data(), 1, 32, c, Kind::e5m2,
                    output);
}

TEST(Fp8Sums, AdaKeepsThirteenFractionBits) {
  EXPECT_EQ(sum_of(89, {{0, 1}, {1, 0x1p-13F}}, 0), 1 + 0x1p-13F);
  EXPECT_EQ(sum_of(89, {{0, 1}, {1, 0x1p-14F}, {2, 0x1p-14F}}, 0), 1);
  EXPECT_EQ(sum_of(89, {{0, 1}, {1, 1}, {2, 0x1p-13F}}, 0), 2);
}

TEST(Fp8Sums, HopperAndBlackwellGoThroughF16) {
  for (const int capability : {90, 100}) {
    // The accumulator comes in last, and that sum is rounded, not truncated.
    EXPECT_EQ(sum_of(capability, {{0, 3}}, 0x1p25F), 0x1p25F + 4);
    // Terms 0, 1 and 4 are in the first product, and term 2 is in the second.
    EXPECT_EQ(sum_of(capability, {{0, 2048}, {1, 1}, {4, 1}}, 0, Kind::f16), 2050);
    EXPECT_EQ(sum_of(capability, {{0, 2048}, {1, 1}, {2, 1}}, 0, Kind::f16), 2048);
  }
  EXPECT_EQ(sum_of(120, {{0, 3}}, 0x1p25F), 0x1p25F);
}

TEST(Fp8Sums, TheVectorisedModelIsThePlainOne) {
  Random random(9);
  const auto draw = [&](size_t count, int bits) {
    std::vector<float> values(count);
    for (float& value : values) {
      value = std::ldexp(static_cast<float>(random.below(2 << bits) - (1 << bits)),
                         static_cast<int>(random.below(16)) - 8 - bits);
    }
    return values;
  };
  for (int round = 0; round < 20; ++round) {
    const Adder adder = adder_of(round % 2 == 0 ? 89 : 100, Kind::e5m2);
    const std::vector<float> a = draw(512, 3);
    const std::vector<float> b = draw(256, 3);
    const std::vector<float> c = draw(128, 24);
    std::vector<float> quick = c;
    ASSERT_TRUE(accumulate_tile(adder, a.data(), b.data(), 16, 32, quick.data(), Kind::e5m2));
    for (int at = 0; at < 128; ++at) {
      ASSERT_EQ(quick[at], accumulate(adder, &a[at / 8 * 32], &b[at % 8], 8, 32, c[at], Kind::e5m2,
                                      Kind::f32));
    }
  }
}

}  // namespace
}  // namespace assay::emulator
