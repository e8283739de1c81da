// Floating-point instructions and conversions, against MPFR.
#include <mpfr.h>

#include <cmath>

#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

struct Layout {
  const char* name;
  char letter;
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] int bits() const { return 1 + exponent_bits + fraction_bits; }
  [[nodiscard]] std::string result() const { return fmt::format("%{}0", letter); }

  [[nodiscard]] double value(uint64_t raw) const {
    const int top = (1 << exponent_bits) - 1;
    const int exponent = static_cast<int>(raw >> fraction_bits) & top;
    const double fraction = std::ldexp(raw % (uint64_t{1} << fraction_bits), -fraction_bits);
    double size = exponent == 0 ? std::ldexp(fraction, 1 - bias())
                                : std::ldexp(1 + fraction, exponent - bias());
    // e4m3 spends its top exponent on numbers, but for one NaN.
    if (exponent == top && exponent_bits != 4) size = fraction == 0 ? INFINITY : NAN;
    if (exponent_bits == 4 && size == 480) size = NAN;
    return (raw >> (bits() - 1) & 1) != 0 ? -size : size;
  }
};

constexpr Layout half{"f16", 'h', 5, 10};
constexpr Layout brain{"bf16", 'h', 8, 7};
constexpr Layout single{"f32", 'r', 8, 23};
constexpr Layout twice{"f64", 'd', 11, 52};
constexpr Layout e4m3{"e4m3", 'h', 4, 3};
constexpr Layout e5m2{"e5m2", 'h', 5, 2};

constexpr std::array<std::pair<const char*, mpfr_rnd_t>, 4> modes = {
    {{"rn", MPFR_RNDN}, {"rz", MPFR_RNDZ}, {"rm", MPFR_RNDD}, {"rp", MPFR_RNDU}}};

using Operation = std::function<int(mpfr_ptr out, mpfr_ptr a, mpfr_ptr b, mpfr_ptr c, mpfr_rnd_t)>;

int unchanged(mpfr_ptr out, mpfr_ptr a, mpfr_ptr, mpfr_ptr, mpfr_rnd_t mode) {
  return mpfr_set(out, a, mode);
}

/// The correctly rounded result, with the format's subnormals and overflow.
double rounded(const Operation& operation, const std::array<long double, 3>& in, const Layout& to,
               mpfr_rnd_t mode) {
  MPFR_DECL_INIT(a, 64);
  MPFR_DECL_INIT(b, 64);
  MPFR_DECL_INIT(c, 64);
  MPFR_DECL_INIT(out, 64);
  mpfr_custom_init_set(out, MPFR_NAN_KIND, 0, to.fraction_bits + 1,
                       mpfr_custom_get_significand(out));
  mpfr_set_ld(a, in[0], MPFR_RNDN);
  mpfr_set_ld(b, in[1], MPFR_RNDN);
  mpfr_set_ld(c, in[2], MPFR_RNDN);
  const int direction = operation(out, a, b, c, mode);
  mpfr_set_emin(2 - to.bias() - to.fraction_bits);
  mpfr_set_emax(to.bias() + (to.exponent_bits == 4 ? 2 : 1));
  mpfr_subnormalize(out, mpfr_check_range(out, direction, mode), mode);
  mpfr_set_emin(-100000);
  mpfr_set_emax(100000);
  return mpfr_get_d(out, MPFR_RNDN);
}

bool identical(double left, double right) {
  return std::isnan(left) ? std::isnan(right)
                          : std::bit_cast<uint64_t>(left) == std::bit_cast<uint64_t>(right);
}

/// Extreme exponents, and fractions with long runs, which make ties and cancellations.
uint64_t awkward(const Layout& layout, Random& random) {
  const int top = (1 << layout.exponent_bits) - 1;
  const uint64_t exponent =
      random.pick<int64_t>({random.below(2), top - random.below(2), random.below(top),
                            layout.bias() + random.below(27) - 13, layout.bias() - random.below(27),
                            layout.bias()}) &
      top;
  const uint64_t run = ~uint64_t{0} << random.below(layout.fraction_bits + 1);
  const uint64_t fraction =
      random.pick<uint64_t>({random.bits(), random.bits() & run, random.bits() | ~run, run, ~run});
  return (static_cast<uint64_t>(random.below(2)) << layout.exponent_bits | exponent)
             << layout.fraction_bits |
         fraction % (uint64_t{1} << layout.fraction_bits);
}

std::vector<Operands> awkward_cases(const Layout& layout) {
  Random random(7);
  std::vector<Operands> cases(full_run() ? 300000 : 3000);
  for (Operands& operands : cases) {
    for (uint64_t& operand : operands) operand = awkward(layout, random);
  }
  return cases;
}

std::vector<Operands> every_pattern(int bits) {
  std::vector<Operands> cases;
  for (uint64_t raw = 0; raw >> bits == 0; ++raw) cases.push_back({raw});
  return cases;
}

using Expected = std::function<double(const std::array<long double, 3>& in)>;

void expect_values(const std::string& form, const Layout& from, const Layout& to,
                   const std::vector<Operands>& cases, const Expected& expected) {
  const auto found = evaluate(form, to.result(), cases);
  for (size_t at = 0; at < cases.size(); ++at) {
    const auto [a, b, c] = cases[at];
    const double wanted = expected({from.value(a), from.value(b), from.value(c)});
    if (!identical(to.value(found[at]), wanted)) {
      FAIL() << fmt::format("{} of {:#x}, {:#x}, {:#x} gives {:a}, not {:a}", form, a, b, c,
                            to.value(found[at]), wanted);
    }
  }
}

TEST(Floats, ArithmeticIsCorrectlyRoundedInEveryMode) {
  const std::vector<std::tuple<std::string, int, Operation>> operations = {
      {"add", 2,
       [](auto out, auto a, auto b, auto, auto mode) { return mpfr_add(out, a, b, mode); }},
      {"sub", 2,
       [](auto out, auto a, auto b, auto, auto mode) { return mpfr_sub(out, a, b, mode); }},
      {"mul", 2,
       [](auto out, auto a, auto b, auto, auto mode) { return mpfr_mul(out, a, b, mode); }},
      {"fma", 3, mpfr_fma},
      {"div", 2,
       [](auto out, auto a, auto b, auto, auto mode) { return mpfr_div(out, a, b, mode); }},
      {"rcp", 1,
       [](auto out, auto a, auto, auto, auto mode) { return mpfr_ui_div(out, 1, a, mode); }},
      {"sqrt", 1, [](auto out, auto a, auto, auto, auto mode) { return mpfr_sqrt(out, a, mode); }}};
  for (const Layout& layout : {half, brain, single, twice}) {
    const auto cases = awkward_cases(layout);
    const bool narrow = layout.bits() == 16;
    for (const auto& entry : std::span(operations).first(narrow ? 4 : operations.size())) {
      for (const auto& mode : std::span(modes).first(narrow ? 1 : modes.size())) {
        std::string form = fmt::format("{}.{}.{} {}", std::get<0>(entry), mode.first, layout.name,
                                       layout.result());
        for (int index = 1; index <= std::get<1>(entry); ++index)
          form += fmt::format(", %{}{}", layout.letter, index);
        expect_values(form, layout, layout, cases, [&](const auto& in) {
          return rounded(std::get<2>(entry), in, layout, mode.second);
        });
      }
    }
  }
}

TEST(Floats, ConversionsAreCorrectlyRoundedInEveryMode) {
  for (const auto& pair :
       {std::pair(single, half), std::pair(single, brain), std::pair(twice, half),
        std::pair(twice, brain), std::pair(twice, single), std::pair(half, brain)}) {
    const auto cases = awkward_cases(pair.first);
    for (const auto& mode : modes) {
      expect_values(fmt::format("cvt.{}.{}.{} {}, %{}1", mode.first, pair.second.name,
                                pair.first.name, pair.second.result(), pair.first.letter),
                    pair.first, pair.second, cases, [&](const auto& in) {
                      return rounded(unchanged, in, pair.second, mode.second);
                    });
    }
  }
}

TEST(Floats, EveryNarrowValueWidensExactlyAndEveryTieRoundsToEven) {
  for (const Layout& layout : {half, brain}) {
    expect_values(fmt::format("cvt.f32.{} %r0, %h1", layout.name), layout, single,
                  every_pattern(16), [](const auto& in) { return in[0]; });
    std::vector<Operands> near_ties;
    for (uint64_t raw = 0; std::isfinite(layout.value(raw + 1)); ++raw) {
      const auto tie = static_cast<float>((layout.value(raw) + layout.value(raw + 1)) / 2);
      for (const int step : {-1, 0, 1}) near_ties.push_back({std::bit_cast<uint32_t>(tie) + step});
    }
    expect_values(fmt::format("cvt.rn.{}.f32 %h0, %r1", layout.name), single, layout, near_ties,
                  [&](const auto& in) { return rounded(unchanged, in, layout, MPFR_RNDN); });
  }
}

TEST(Floats, EveryEightBitConversion) {
  for (const Layout& layout : {e4m3, e5m2}) {
    const double largest = layout.exponent_bits == 4 ? 448 : 57344;
    const auto saturated = [&](const auto& in) {
      return std::clamp(rounded(unchanged, in, layout, MPFR_RNDN), -largest, largest);
    };
    expect_values(fmt::format("cvt.rn.f16x2.{}x2 %r4, %h1; mov.b32 {{%h0, _}}, %r4", layout.name),
                  layout, half, every_pattern(8), [](const auto& in) { return in[0]; });
    expect_values(fmt::format("cvt.rn.satfinite.{}x2.f16x2 %h0, %r1", layout.name), half, layout,
                  every_pattern(16), saturated);
    expect_values(fmt::format("cvt.rn.satfinite.{}x2.f32 %h0, %r2, %r1", layout.name), single,
                  layout, awkward_cases(single), saturated);
  }
}

TEST(Floats, ConversionsToAndFromIntegers) {
  const auto floats = awkward_cases(single);
  const auto patterns = awkward_cases(twice);
  for (const auto& [name, mode] : modes) {
    const auto words = evaluate(fmt::format("cvt.{}i.s32.f32 %r0, %r1", name), "%r0", floats);
    const auto longs = evaluate(fmt::format("cvt.{}i.u64.f32 %d0, %r1", name), "%d0", floats);
    const auto from_word = evaluate(fmt::format("cvt.{}.f32.s32 %r0, %r1", name), "%r0", patterns);
    const auto from_long = evaluate(fmt::format("cvt.{}.f64.u64 %d0, %d1", name), "%d0", patterns);
    MPFR_DECL_INIT(value, 64);
    for (size_t at = 0; at < floats.size(); ++at) {
      mpfr_set_d(value, single.value(floats[at][0]), MPFR_RNDN);
      ASSERT_EQ(static_cast<int32_t>(words[at]),
                std::clamp<long>(mpfr_get_si(value, mode), INT32_MIN, INT32_MAX));
      ASSERT_EQ(longs[at], mpfr_nan_p(value) ? uint64_t{1} << 63 : mpfr_get_ui(value, mode));
      const uint64_t raw = patterns[at][0];
      ASSERT_EQ(
          single.value(from_word[at]),
          rounded(unchanged, {static_cast<long double>(static_cast<int32_t>(raw))}, single, mode));
      ASSERT_EQ(twice.value(from_long[at]),
                rounded(unchanged, {static_cast<long double>(raw)}, twice, mode));
    }
  }
}

TEST(Floats, ModifiersAndSpecialValues) {
  constexpr uint64_t one = 0x3f800000;
  constexpr uint64_t nan = 0x7fffffff;
  constexpr uint64_t minus_zero = 0x80000000;
  const std::vector<std::tuple<const char*, Operands, uint64_t>> cases = {
      {"add.f32 %r0, %r1, %r2", {0xffc00001, one}, nan},
      {"add.ftz.f32 %r0, %r1, %r2", {0x80000001, 0x80400000}, minus_zero},
      {"mul.ftz.f32 %r0, %r1, 0.5", {0x00800000}, 0},
      {"add.sat.f32 %r0, %r1, %r1", {one}, one},
      {"add.sat.f32 %r0, %r1, %r1", {nan}, 0},
      {"min.f32 %r0, %r1, %r2", {0, minus_zero}, minus_zero},
      {"max.f32 %r0, %r1, %r2", {minus_zero, 0}, 0},
      {"max.f32 %r0, %r1, %r2", {nan, one}, one},
      {"min.f32 %r0, %r1, %r2", {one, nan}, one},
      {"max.NaN.f32 %r0, %r1, %r2", {one, 0x7fc00000}, nan},
      {"max.xorsign.abs.f32 %r0, %r1, %r2", {one, 0xc0000000}, 0xc0000000},
      {"min.f32 %r0, %r1, %r2, %r3", {one, 0x40000000, 5}, 5},
      {"copysign.f32 %r0, %r1, %r2", {minus_zero, one}, 0xbf800000},
      {"abs.ftz.f32 %r0, %r1", {0x80000001}, 0},
      {"neg.f16x2 %r0, %r1", {0x3c00bc00}, 0xbc003c00},
      {"fma.rn.relu.f16x2 %r0, %r1, %r2, %r3", {0x4000c000, 0x40004000, 0x3c003c00}, 0x45000000},
      {"add.ftz.f16x2 %r0, %r1, %r2", {0x00013c00, 0x00013c00}, 0x4000},
      {"set.gtu.bf16x2.bf16x2 %r0, %r1, %r2", {0x7fff3f80, 0x3f804000}, 0x3f800000},
      {"set.lt.u32.f16x2 %r0, %r1, %r2", {0x40003c00, 0x3c004000}, 0xffff},
      {"setp.ne.f32 %p0, %r1, %r2; selp.u32 %r0, 1, 0, %p0", {nan, one}, 0},
      {"setp.neu.f32 %p0, %r1, %r2; selp.u32 %r0, 1, 0, %p0", {nan, one}, 1},
      {"testp.subnormal.f32 %p0, %r1; selp.u32 %r0, 1, 0, %p0", {5}, 1},
      {"cvt.rn.f16x2.f32 %r0, %r1, %r2", {one, 0x40000000}, 0x3c004000},
      {"cvt.rn.satfinite.bf16x2.f32 %r0, %r1, %r2", {0x7f800000, nan}, 0x7f7f7fff},
      {"cvt.rna.tf32.f32 %r0, %r1", {0x3f801000}, 0x3f802000},
      {"cvt.rn.tf32.f32 %r0, %r1", {0x3f801000}, one},
      {"cvt.rmi.f32.f32 %r0, %r1", {0xbe800000}, 0xbf800000},
      {"cvt.rzi.s8.f32 %r0, %r1", {0xc4000000}, 0xffffff80},
      {"cvt.rzi.s32.f64 %r0, %d1", {0x7ff8000000000000}, 0x80000000},
      {"cvt.rpi.ftz.s32.f32 %r0, %r1", {1}, 0},
      {"div.approx.f32 %r0, %r1, %r1", {0x7f000000}, 0},
      {"div.full.f32 %r0, %r1, %r1", {0x7f000000}, one},
      {"ex2.approx.f32 %r0, %r1", {0xff800000}, 0},
      {"ex2.approx.f32 %r0, %r1", {0x43000000}, 0x7f800000},
      {"lg2.approx.f32 %r0, %r1", {0}, 0xff800000},
      {"rsqrt.approx.f32 %r0, %r1", {minus_zero}, 0xff800000}};
  for (const auto& [form, operands, expected] : cases) {
    EXPECT_THAT(evaluate(form, "%r0", {operands}), ElementsAre(expected)) << form;
  }
}

TEST(Floats, ApproximationsStayWithinTheirBounds) {
  struct Bound {
    const char* name;
    double (*exact)(double);
    double low, high, relative, absolute;
  };
  for (const Bound& bound : std::vector<Bound>{
           {"ex2", std::exp2, -120, 120, 0x1p-23, 0},
           {"lg2", std::log2, 0.01, 100, 0x1p-23, 0x1p-23},
           {"sin", std::sin, -6.28, 6.28, 0, std::exp2(-20.5)},
           {"cos", std::cos, -314, 314, 0, std::exp2(-14.7)},
           {"tanh", std::tanh, -9, 9, 0x1p-11, 0},
           {"rsqrt", [](double x) { return 1 / std::sqrt(x); }, 0.01, 100, 0x1p-23, 0}}) {
    Random random(1);
    std::vector<Operands> cases(2000);
    for (Operands& operands : cases) {
      operands[0] = std::bit_cast<uint32_t>(
          static_cast<float>(bound.low + (bound.high - bound.low) * random.unit()));
    }
    const auto found = evaluate(fmt::format("{}.approx.f32 %r0, %r1", bound.name), "%r0", cases);
    double worst = 0;
    for (size_t at = 0; at < cases.size(); ++at) {
      const double exact = bound.exact(single.value(cases[at][0]));
      worst = std::max(worst, std::abs(single.value(found[at]) - exact) /
                                  (bound.absolute + bound.relative * std::abs(exact)));
    }
    EXPECT_LE(worst, 1) << bound.name;
    // A model far better than the bound would let a kernel pass that a GPU fails.
    EXPECT_GE(worst, 0.25) << bound.name;
  }
}

}  // namespace
}  // namespace assay::emulator
