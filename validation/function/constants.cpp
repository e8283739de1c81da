#include "validation/function/constants.h"

#include <numbers>

#include "oracle/encoding.h"

namespace assay {
namespace {

/// Each takes a run of the kernel.
constexpr size_t most_constants = 48;
/// A constant that is written to five digits is no fault. One that is off by 1e-4 is.
constexpr double written_tolerance = 0x1p-16;
constexpr double probing_share = 0x1p-20;

bool has_bits(double value, int bits) {
  const double digits = std::ldexp(value, bits - 1 - std::ilogb(value));
  return digits == std::round(digits);
}

/// Library functions hold these, and scale their arguments by them as a user's constant would.
bool changes_a_base(double value) {
  return value == std::numbers::log2e_v<float> || value == std::numbers::ln2_v<float>;
}

}  // namespace

double rounding_share(double constant, Type type) {
  const FloatFormat format = format_of(type);
  if (oracle::rounded(constant, format) != constant || has_bits(constant, 3)) return 0;
  return std::ldexp(1.0, std::max(std::ilogb(constant), format.min_exponent) - format.precision) /
         constant;
}

ConstantFit::ConstantFit(const std::vector<Deviation>& elements, size_t output,
                         const std::vector<harness::Literal>& constants, const Nudge& nudge,
                         std::optional<Type> narrow)
    : elements_(elements), output_(output), nudge_(nudge) {
  for (const Deviation& each : elements) residuals_.push_back(each.error());
  for (size_t at = 0; at < std::min(constants.size(), most_constants); ++at) {
    const double value = constants[at].value;
    const bool is_meant = value == std::round(value) || has_bits(value, 3);
    Term term{
        constants[at],
        std::max(is_meant ? 0 : written_tolerance, narrow ? rounding_share(value, *narrow) : 0), 0,
        moves_by(value, probing_share)};
    for (double& slope : term.slopes) slope /= probing_share;
    if (std::ranges::count(term.slopes, 0.0) < std::ssize(elements))
      terms_.push_back(std::move(term));
  }
  // Least squares within the tolerances, by coordinate descent.
  for (int round = 0; round < 40; ++round) {
    for (Term& term : terms_) {
      const double share = std::clamp(term.share + best_step(term.slopes, residuals_),
                                      -term.tolerance, term.tolerance);
      for (size_t at = 0; at < elements.size() && share != term.share; ++at)
        residuals_[at] += (share - term.share) * term.slopes[at];
      term.share = share;
    }
  }
}

std::vector<double> ConstantFit::moves_by(double constant, double share) const {
  const std::vector<OutputShadows>& outputs = nudge_(constant, share).outputs;
  std::vector<double> moves(elements_.size());
  for (size_t at = 0; at < moves.size() && !outputs.empty(); ++at) {
    const double move = outputs[output_].values[elements_[at].position] - elements_[at].shadow;
    moves[at] = std::isfinite(move) ? move : 0;
  }
  return moves;
}

double ConstantFit::energy_of(const std::vector<double>& errors) const {
  double total = 0;
  for (size_t at = 0; at < errors.size(); ++at)
    total += std::pow(errors[at] / elements_[at].radius, 2);
  return total;
}

double ConstantFit::best_step(const std::vector<double>& slopes,
                              const std::vector<double>& errors) const {
  double along = 0;
  double length = 0;
  for (size_t at = 0; at < slopes.size(); ++at) {
    const double slope = slopes[at] / elements_[at].radius;
    along += slope * errors[at] / elements_[at].radius;
    length += slope * slope;
  }
  return length > 0 && std::isfinite(along / length) ? -along / length : 0;
}

double ConstantFit::unexplained(size_t element) const {
  const Deviation& own = elements_[element];
  // The fit is of the first order, and misses by more where it moves an element further.
  const double moved = std::abs(residuals_[element] - own.error());
  const double doubt = moved * std::clamp(2 * moved / std::abs(own.exact), 1.0 / 16, 1.0);
  return std::min(std::abs(residuals_[element]) - (moved > 0 ? doubt : 0), std::abs(own.error()));
}

std::vector<WrongConstant> ConstantFit::culprits() const {
  std::vector<WrongConstant> found;
  std::vector<double> errors(elements_.size());
  for (const Term& term : terms_) {
    if (changes_a_base(term.constant.value)) continue;
    for (size_t at = 0; at < errors.size(); ++at) errors[at] = elements_[at].error();
    const double before = energy_of(errors);
    double share = 0;
    double left = before;
    // Newton's method, for as long as it converges fast.
    for (int round = 0; round < 8; ++round) {
      const double step = best_step(term.slopes, errors);
      if (std::abs(step) <= 0x1p-24) break;
      const std::vector<double> moves = moves_by(term.constant.value, share += step);
      for (size_t at = 0; at < errors.size(); ++at) errors[at] = elements_[at].error() + moves[at];
      if (std::exchange(left, energy_of(errors)) < 4 * left) break;
    }
    const auto is_right = [&, at = size_t{0}](const Deviation& each) mutable {
      return std::abs(errors[at++]) <= 2 * each.radius + std::abs(each.error()) / 64;
    };
    if (std::abs(share) > term.tolerance && std::ranges::all_of(elements_, is_right))
      found.push_back({term.constant, term.constant.value * (1 + share),
                       std::abs(share) > 4 * term.tolerance && 16 * left < energy_of(residuals_)});
  }
  return found;
}

}  // namespace assay
