#include "emulator/instructions/arithmetic/approximate.h"

#include <cmath>
#include <numbers>

#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/lanewise.h"

namespace assay::emulator {
namespace {

/// The hardware interpolates in tables, and often misses the nearest f32. So a quarter of the
/// normal results, chosen by a hash that spares powers of two, are the neighbour on the value's
/// other side.
float faithful(double value) {
  const auto nearest = static_cast<float>(value);
  const uint32_t bits = to_bits(nearest);
  const bool is_normal = (bits >> 23 & 0xff) - 1 < 0xfe;
  const bool misses = (bits & 0x7fffff) * 0x9e3779b1U >> 30 == 3;
  const uint32_t neighbour = std::abs(value) > std::abs(nearest) ? bits + 1 : bits - 1;
  return canonical(from_bits<float>(is_normal && misses ? neighbour : bits));
}

/// Softmax spends its time here, so this is a polynomial that vectorises, not a call of libm.
float power_of_two(float exponent) {
  const double x = exponent > 200 ? 200 : exponent > -200 ? exponent : -200;
  constexpr double rounder = 0x1.8p52;
  const double shifted = x + rounder;
  const double y = (x - (shifted - rounder)) * std::numbers::ln2;
  const double high =
      1.0 / 120 + y * (1.0 / 720 + y * (1.0 / 5040 + y * (1.0 / 40320 + y / 362880)));
  const double series = 1 + y * (1 + y * (1.0 / 2 + y * (1.0 / 6 + y * (1.0 / 24 + y * high))));
  const auto scale = from_bits<double>((to_bits(shifted) + 1023) << 52);
  return faithful(exponent == exponent ? series * scale : exponent);
}

float reciprocal(float value) { return faithful(1 / double{value}); }
float approximate_root(float value) { return faithful(std::sqrt(double{value})); }
float reciprocal_root(float value) { return faithful(1 / std::sqrt(double{value})); }

/// A product with a reciprocal, so 55 / 55 is less than 1. Both operands are scaled first if the
/// divisor is subnormal, or with `full_range` if its reciprocal would be, which else counts as
/// zero.
template <bool full_range>
float approximate_quotient(float a, float b) {
  const bool huge = std::abs(b) > 0x1p126F;
  const float scale = huge && full_range ? 0.25F : std::abs(b) < 0x1p-126F ? 0x1p24F : 1;
  return canonical(a * scale * (huge && !full_range ? std::copysign(0.0F, b) : 1 / (b * scale)));
}

/// These functions have an absolute error, which swamps a result near zero.
uint64_t in_fixed_point(double value) {
  return to_bits(canonical(static_cast<float>(std::nearbyint(value * 0x1p23) * 0x1p-23)));
}

uint64_t logarithm(const Detail& /*detail*/, Inputs in) {
  return in_fixed_point(std::log2(static_cast<double>(from_bits<float>(in.a))));
}

/// The angle becomes an f32 number of turns first, so the error grows with it.
double reduced_angle(uint64_t bits) {
  constexpr double turn = 2 * std::numbers::pi;
  const auto turns = static_cast<float>(from_bits<float>(bits) / turn);
  return std::remainder(turns, 1.0) * turn;
}

uint64_t sine(const Detail& /*detail*/, Inputs in) {
  return in_fixed_point(std::sin(reduced_angle(in.a)));
}

uint64_t cosine(const Detail& /*detail*/, Inputs in) {
  return in_fixed_point(std::cos(reduced_angle(in.a)));
}

/// The ISA promises a relative error of 2^-11, so twelve bits are kept.
float tangent(float value) {
  const float nearest = canonical(static_cast<float>(std::tanh(double{value})));
  return std::isnormal(nearest) ? from_bits<float>((to_bits(nearest) + 0x800) & ~0xfffU) : nearest;
}

/// The 16-bit forms may be off by a whole last place, so their results are truncated.
template <float (*function)(float), int fraction_bits>
float truncated_to_half(float value) {
  return from_bits<float>(to_bits(function(value)) & ~low_bits(23 - fraction_bits));
}

template <float (*function)(float)>
LaneOperation in_precision(PtxType type) {
  if (!type.is_half()) return lanewise<function>();
  return type.kind == Kind::f16 ? lanewise<truncated_to_half<function, 10>>()
                                : lanewise<truncated_to_half<function, 7>>();
}

template <bool of_root>
double inverse(double value) {
  return 1 / (of_root ? std::sqrt(value) : value);
}

template <bool of_root>
uint64_t upper_inverse(const Detail& /*detail*/, Inputs in) {
  const auto without_subnormal = [](double value) {
    return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0, value) : value;
  };
  constexpr uint64_t upper = ~low_bits(32);
  const double result =
      without_subnormal(inverse<of_root>(without_subnormal(from_bits<double>(in.a & upper))));
  return std::isnan(result) ? uint64_t{canonical_nan} << 32 : (to_bits(result) + bit(31)) & upper;
}

LaneOperation nearly(const LaneOperation& primitive, Meaning::Operation operation,
                     Kind kind = Kind::f32) {
  return primitive.that_means({operation, kind, kind, true});
}

}  // namespace

LaneOperation approximation(std::string_view opcode, PtxType type) {
  using Operation = Meaning::Operation;
  if (opcode == "ex2") return nearly(in_precision<power_of_two>(type), Operation::exp2);
  if (opcode == "tanh") return nearly(in_precision<tangent>(type), Operation::tanh);
  if (opcode == "rcp") return nearly(lanewise<reciprocal>(), Operation::reciprocal);
  if (opcode == "sqrt") return nearly(lanewise<approximate_root>(), Operation::root);
  if (opcode == "rsqrt") return nearly(lanewise<reciprocal_root>(), Operation::reciprocal_root);
  if (opcode == "div") return nearly(lanewise<approximate_quotient<false>>(), Operation::divide);
  if (opcode == "lg2") return nearly(rare(logarithm), Operation::log2);
  return opcode == "sin" ? nearly(rare(sine), Operation::sine)
                         : nearly(rare(cosine), Operation::cosine);
}

LaneOperation full_range_quotient() {
  return nearly(lanewise<approximate_quotient<true>>(), Meaning::Operation::divide);
}

LaneOperation double_approximation(std::string_view opcode, bool upper_only) {
  if (opcode == "rcp")
    return nearly(rare(upper_inverse<false>), Meaning::Operation::reciprocal, Kind::f64);
  return nearly(upper_only ? rare(upper_inverse<true>) : lanewise<inverse<true>>(),
                Meaning::Operation::reciprocal_root, Kind::f64);
}

}  // namespace assay::emulator
