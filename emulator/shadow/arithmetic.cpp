#include "emulator/shadow/arithmetic.h"

#include <cmath>

#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

using Way = PrecisionLoss::Way;
using Operation = Meaning::Operation;
using ShadowedOperands = std::array<Shadowed, 3>;

/// An error that is this much less than another is not worth naming beside it.
constexpr double negligible_share = 1.0 / 8;
/// A value that is as close as this to its shadow has lost nothing to speak of.
constexpr double ordinary_error = 0x1p-22;
/// A step cancels if it makes a relative error so many times as large.
constexpr double cancelling_growth = 32;

double error_of(const Shadowed& number) {
  if (number.real == number.value) return 0;
  return std::isfinite(number.real) ? std::abs(number.real - number.value) : HUGE_VAL;
}

double relative_error(const Shadowed& number) {
  return number.real == number.value ? 0 : error_of(number) / std::abs(number.value);
}

/// Keeps the losses behind the greatest errors.
void weigh(uint64_t& losses, double& greatest, uint64_t own, double error) {
  if (error * negligible_share > greatest) losses = 0;
  if (error > 0 && error >= greatest * negligible_share) losses |= own;
  greatest = std::max(greatest, error);
}

double over_the_reals(const Meaning& meaning, double a, double b, double c) {
  switch (meaning.operation) {
    case Operation::add: return a + b;
    case Operation::subtract: return a - b;
    case Operation::multiply: return a * b;
    case Operation::divide: return a / b;
    case Operation::fused: return a * b + c;
    case Operation::root: return std::sqrt(a);
    case Operation::reciprocal: return 1 / a;
    case Operation::reciprocal_root: return 1 / std::sqrt(a);
    case Operation::minimum: return std::fmin(a, b);
    case Operation::maximum: return std::fmax(a, b);
    case Operation::saturate: return a > 0 ? std::min(a, 1.0) : 0;
    case Operation::rectify: return a <= 0 ? 0 : a;
    case Operation::copy_sign: return std::copysign(b, a);
    case Operation::exp2: return std::exp2(a);
    case Operation::log2: return std::log2(a);
    case Operation::sine: return std::sin(a);
    case Operation::cosine: return std::cos(a);
    case Operation::tanh: return std::tanh(a);
    case Operation::library: return meaning.function(a, b);
    default: return a;
  }
}

bool is_a_sum(Operation operation) {
  return operation == Operation::add || operation == Operation::subtract ||
         operation == Operation::fused;
}

/// Adding a constant so large that the sum has no fraction is a way to round to a whole number.
bool rounds_on_purpose(const Meaning& meaning, const ShadowedOperands& in, double real) {
  const double whole = meaning.to == Kind::f64 ? 0x1p52 : 0x1p23;
  const auto is_whole = [&](double value) {
    return std::abs(value) >= whole && std::abs(value) < 2 * whole;
  };
  const auto is_magic = [&](const Shadowed& term) { return term.is_bare && is_whole(term.real); };
  if (!is_a_sum(meaning.operation) || !is_whole(real)) return false;
  return meaning.operation == Operation::fused ? is_magic(in[2])
                                               : is_magic(in[0]) || is_magic(in[1]);
}

/// At a few arguments, `hexp` and its like move a rounded result to its neighbour by adding a flag
/// times a constant. That is no part of the function. The exact value is then near a tie, so the
/// step is about twice the rounding error, or more where the approximation before it is coarse.
bool corrects_a_rounding(const Meaning& meaning, const ShadowedOperands& in) {
  const auto& [flag, correction, rounded] = in;
  return meaning.operation == Operation::fused && flag.real == 1 && correction.real != 0 &&
         std::isfinite(rounded.real) && std::abs(correction.real) <= 8 * error_of(rounded);
}

double integral_in(RoundingMode rounding, double value) {
  return rounding == RoundingMode::inward ? std::trunc(value)
         : rounding == RoundingMode::down ? std::floor(value)
         : rounding == RoundingMode::up   ? std::ceil(value)
                                          : std::nearbyint(value);
}

/// Blames the step for what `made.real` lacks of `exact`, its result on the real operands.
void blame_step(const Warp& warp, const DecodedInstruction& step, double exact, Kind kind,
                double inherited, Shadowed& made) {
  const double own = error_of({made.real, exact});
  if (!std::isfinite(exact) || own <= ordinary_error * std::abs(exact)) return;
  const Meaning& meaning = step.detail->meaning;
  const bool is_a_flush = meaning.operation == Operation::convert && meaning.from == meaning.to;
  const Way way = !std::isfinite(made.real) ? Way::overflows
                  : is_a_flush              ? Way::flushes
                  : meaning.approximates    ? Way::approximates
                  : kind == Kind::f32       ? Way::underflows
                                            : Way::rounds;
  weigh(made.losses, inherited, warp.run->shadows->loss(warp, step, way, kind), own);
}

Shadowed computed(const Warp& warp, const DecodedInstruction& step, const ShadowedOperands& in,
                  size_t count, Shadowed made) {
  const Meaning& meaning = step.detail->meaning;
  double greatest = 0;
  double greatest_relative = ordinary_error / 4;
  for (size_t at = 0; at < count; ++at) {
    const bool is_a_factor = meaning.operation == Operation::fused && at < 2;
    weigh(made.losses, greatest, in[at].losses,
          !is_a_sum(meaning.operation)
              ? relative_error(in[at])
              : error_of(in[at]) * (is_a_factor ? std::abs(in[1 - at].value) : 1));
    greatest_relative = std::max(greatest_relative, relative_error(in[at]));
  }
  const double exact = over_the_reals(meaning, in[0].real, in[1].real, in[2].real);
  const Shadowed inherited{exact, made.value};
  if (std::isfinite(exact) && relative_error(inherited) > cancelling_growth * greatest_relative)
    made.losses |= warp.run->shadows->loss(warp, step, Way::cancels, Kind::f32);
  blame_step(warp, step, exact, meaning.to, error_of(inherited), made);
  return made;
}

}  // namespace

size_t float_operands(const Detail& detail) {
  switch (detail.meaning.operation) {
    case Operation::convert: return 1;
    case Operation::compare: return 2;
    default: return detail.in.size();
  }
}

Shadowed float_result(Warp& warp, const DecodedInstruction& step, int lane, const Inputs& in) {
  const Detail& detail = *step.detail;
  const Meaning& meaning = detail.meaning;
  const uint64_t result = warp.get(detail.out[0], lane);
  const bool is_float = shadowed_bits(meaning.to) > 0;
  Shadowed made{.real = is_float ? value_in(result, meaning.to) : 0};
  if (meaning.operation == Operation::from_integer) {
    const bool is_signed = meaning.from == Kind::signed_integer;
    made.value = shadowed_bits(meaning.to) > 16 ? made.real
                 : is_signed ? static_cast<float>(sign_extend(in.a, detail.in[0].bits))
                             : static_cast<float>(in.a);
    if (trust_as_bits(warp, detail.in[0], lane) != Trust::sure) made.trust = Trust::lost;
    blame_step(warp, step, made.value, meaning.to, 0, made);
    return made;
  }
  const size_t count = float_operands(detail);
  ShadowedOperands operands;
  for (size_t at = 0; at < count; ++at) {
    Shadowed& operand = operands[at];
    operand = float_in(cells_of(warp, detail.in[at], lane).data(), std::array{in.a, in.b, in.c}[at],
                       meaning.from);
    made.trust = std::max(made.trust, operand.trust);
    if (operand.is_bare && operand.trust == Trust::sure && meaning.operation != Operation::compare)
      operand.value = warp.run->shadows->constant(warp, step, at, operand.real);
  }
  const auto [a, b, c] = operands;
  const auto unless = [&](bool agrees) {
    return Shadowed{.trust = agrees ? made.trust : Trust::lost, .is_bare = true};
  };
  if (meaning.operation == Operation::compare) {
    return unless((a.real < b.real) == (a.value < b.value) &&
                  (a.real > b.real) == (a.value > b.value) &&
                  (a.real == b.real) == (a.value == b.value));
  }
  if (meaning.operation == Operation::classify)
    return unless(std::isfinite(a.real) == std::isfinite(a.value));
  if (meaning.operation == Operation::to_integral)
    return unless(integral_in(detail.rounding, a.real) == integral_in(detail.rounding, a.value));
  // A float of 8 bits or fewer has no shadow, and may be a rounding that the graph does not have.
  if (!is_float) return unless(false);
  if (corrects_a_rounding(meaning, operands)) return unless(false);
  made.value = over_the_reals(meaning, a.value, b.value, c.value);
  // A directed rounding reduces a library function's argument, and any whole number near it serves.
  if (rounds_on_purpose(meaning, operands, made.real))
    return unless(detail.rounding != RoundingMode::nearest ||
                  std::nearbyint(made.value) == made.real);
  if (relative_error(made) <= ordinary_error) return made;
  return computed(warp, step, operands, count, made);
}

void ShadowSum::add(const Shadowed& left, const Shadowed& right) {
  if (symbolic::TermTable* const terms = left.terms) {
    const symbolic::Term factor = right.terms != nullptr ? right.term : terms->number(right.value);
    total_.term = terms->add(total_.terms != nullptr ? total_.term : symbolic::TermTable::zero,
                             terms->multiply(left.term, factor));
    total_.terms = terms;
    return;
  }
  const Shadowed term{left.real * right.real, left.value * right.value};
  total_.real += term.real;
  total_.value += term.value;
  total_.trust = std::max({total_.trust, left.trust, right.trust});
  if (const uint64_t losses = left.losses | right.losses; losses != 0)
    weigh(total_.losses, greatest_error_, losses, error_of(term));
}

Shadowed ShadowSum::rounded(const Warp& warp, const DecodedInstruction& step, double real,
                            Kind kind) const {
  Shadowed made = total_;
  made.real = real;
  // Its operands may have been cut to fewer bits than it keeps.
  if (made.terms != nullptr && (*made.terms)[made.term].is_integer &&
      !(*made.terms)[made.term].is_constant)
    made.term = made.terms->make(symbolic::Operator::rounded, made.term);
  if (made.terms == nullptr && (kind != Kind::f32 || !std::isfinite(real)))
    blame_step(warp, step, total_.real, kind, error_of(total_), made);
  return made;
}

}  // namespace assay::emulator
