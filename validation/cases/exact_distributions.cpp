#include "validation/cases/exact_distributions.h"

#include <cmath>
#include <numeric>

#include "oracle/algebra/ring.h"

namespace assay {
namespace {

using Kind = Domain::Kind;
using oracle::RingElement;

/// Of an integer whose range is not declared.
constexpr int usual_bits = 70;
constexpr int widest_bits = 200;
constexpr int most_redraws = 64;
/// The side of the blocks that share a valuation.
constexpr int64_t block_side = 64;

mpz_class whole_number(long double value) { return mpz_class(fmt::format("{:.0f}", value), 10); }

/// Draws the whole numbers from `low` to `high`: as words for residues, and else with GMP.
template <class Number>
class ElementDrawer {
 public:
  ElementDrawer(Number low, const Number& high, const Domain& domain, Distribution distribution,
                Random random)
      : low_(std::move(low)),
        high_(std::max(low_, high)),
        distribution_(distribution),
        random_(random) {
    if (domain.base != 0) primes_ = prime_factors(domain.base);
    for (int left = 3; left > 0; --left) few_.push_back(any());
    few_.push_back(within(0));
  }

  Number any() { return low_ + below(high_ - low_ + 1); }

  /// `depth` is from 0 to 1, and the same throughout a block.
  Number next(double depth) {
    switch (distribution_) {
      case Distribution::saturated:
      case Distribution::ends: return high_;
      case Distribution::offset: return within(high_ - random_.below(4));
      case Distribution::same_sign: return within(high_ - below(high_ / 16 + 1));
      case Distribution::integers: return within(Number(random_.below(7) - (low_ < 0 ? 3 : 0)));
      case Distribution::sparse_left:
      case Distribution::sparse_right: return random_.one_in(8) ? any() : within(0);
      case Distribution::spikes: return random_.one_in(16) ? high_ : within(random_.below(2));
      case Distribution::ties: return random_.pick(few_);
      case Distribution::negative_zeros: return within(0);
      case Distribution::boundaries:
      case Distribution::thresholds: return edge();
      case Distribution::wide: return random_.one_in(4) ? edge() : any();
      case Distribution::specials: return multiple(random_.unit());
      case Distribution::scales: return multiple(depth);
      case Distribution::ramps: return random_.one_in(512) ? any() : multiple(0.5 + depth / 2);
      case Distribution::typical: break;
    }
    return any();
  }

 private:
  [[nodiscard]] Number within(const Number& value) const { return std::clamp(value, low_, high_); }

  Number below(const Number& limit) {
    if (limit <= 1) return 0;
    if constexpr (std::is_same_v<Number, WideInt>) {
      return random_.below(static_cast<int64_t>(limit));
    } else {
      Number bits = random_.bits();
      for (size_t left = mpz_size(limit.get_mpz_t()); left > 0; --left)
        bits = (bits << 64) + random_.bits();
      return bits % limit;
    }
  }

  /// Beside the ends, the middle, and the powers of two at which a limb or a float runs out.
  Number edge() {
    const int bits = random_.pick<int>({7, 8, 15, 16, 24, 26, 31, 32, 52, 53, 62, 63, 64});
    const std::vector<Number> edges = {low_, high_, 0, high_ / 2, Number(1) << bits};
    const Number chosen = random_.pick(edges) + (random_.below(3) - 1);
    return within(low_ < 0 && random_.one_in(2) ? Number(-chosen) : chosen);
  }

  /// A multiple of a prime's power, which is no unit: at the greatest depths, 0.
  Number multiple(double depth) {
    const Number prime = primes_.empty() ? 2 : random_.pick(primes_);
    int64_t digits = 1;
    for (Number rest = high_; rest >= prime; rest /= prime) ++digits;
    Number power = 1;
    for (auto left = static_cast<int64_t>(depth * static_cast<double>(digits + 1)); left > 0;
         --left)
      power *= prime;
    return within(any() / power * power);
  }

  Number low_;
  Number high_;
  Distribution distribution_;
  Random random_;
  std::vector<uint64_t> primes_;
  std::vector<Number> few_;
};

/// Stores `draw(depth)` in each element.
template <class Draw>
void fill_blocks(const Tensor& tensor, Random random, Draw draw) {
  const int64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  Cursor cursor(tensor.shape, tensor.strides);
  double depth = 0;
  for (int64_t at = 0, count = tensor.count(); at < count; ++at, cursor.advance()) {
    if (const int64_t column = at % columns; column % block_side == 0)
      depth = random.fork(at / columns / block_side * columns + column).unit();
    tensor.set_bits(cursor.offset(), draw(depth));
  }
}

void fill_residues(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
                   Distribution distribution, Random random) {
  const uint64_t modulus = *allowed.domain.word_modulus();
  ElementDrawer<WideInt> drawer(
      static_cast<WideInt>(std::min<long double>(std::ceil(allowed.low), modulus - 1)),
      static_cast<WideInt>(std::max(allowed.high, 0.0L)), allowed.domain, distribution, random);
  // Enough factors that are no units would make any product 0.
  const bool units = role.divisor || (role.multiplied && distribution != Distribution::ties);
  fill_blocks(tensor, random.fork(1), [&](double depth) {
    auto value = static_cast<uint64_t>(drawer.next(depth));
    for (int left = most_redraws; units && left > 0 && std::gcd(value, modulus) != 1; --left)
      value = static_cast<uint64_t>(drawer.any());
    return value;
  });
}

class ExactGenerator {
 public:
  ExactGenerator(const Allowed& allowed, const InputRole& role, Distribution distribution,
                 Random random)
      : ring_(allowed.domain, allowed.values),
        allowed_(allowed),
        role_(role),
        distribution_(distribution),
        random_(random.fork(2)),
        drawer_(end(-1), end(1), allowed.domain, distribution, random) {}

  uint64_t next(double depth) {
    RingElement value = made_of(drawer_.next(depth));
    for (int left = most_redraws; role_.divisor && left > 0 && !can_divide(value); --left)
      value = made_of(drawer_.any());
    return ring_.store(value);
  }

 private:
  [[nodiscard]] mpz_class end(int side) const {
    const Domain& domain = allowed_.domain;
    if (domain.kind == Kind::gf) return side < 0 ? 0 : domain.base - 1;
    if (domain.is_padic()) return side < 0 ? mpz_class(0) : mpz_class(ring_.modulus() - 1);
    mpz_class found =
        side * (mpz_class(1) << (distribution_ == Distribution::wide ? widest_bits : usual_bits));
    const long double declared = side < 0 ? allowed_.low : allowed_.high;
    // Past 2^64 the declared end has been rounded, perhaps outwards.
    const long double inward =
        std::abs(declared) < 0x1p64L ? declared : std::nextafter(declared, -side * HUGE_VALL);
    if (allowed_.declared && std::isfinite(declared))
      found = whole_number(side < 0 ? std::ceil(inward) : std::floor(inward));
    if (side < 0 && role_.radicand && found < 0) found = 0;
    if (side > 0 && role_.index_limit && found >= *role_.index_limit)
      found = *role_.index_limit - 1;
    return found;
  }

  [[nodiscard]] bool can_divide(const RingElement& value) const {
    return allowed_.domain.kind == Kind::zp ? ring_.valuation(value) == 0 : !ring_.is_zero(value);
  }

  RingElement made_of(const mpz_class& number) {
    const Domain& domain = allowed_.domain;
    if (domain.kind == Kind::gf) {
      Polynomial coefficients = {number.get_ui()};
      while (std::ssize(coefficients) < domain.exponent)
        coefficients.push_back((number == 0 && !role_.divisor ? number : drawer_.any()).get_ui());
      return coefficients;
    }
    if (domain.kind == Kind::qp && distribution_ != Distribution::negative_zeros) {
      const bool lost = distribution_ == Distribution::wide || distribution_ == Distribution::ties;
      return ring_.padic(number, random_.below(7) - 3,
                         lost ? random_.below(domain.exponent + 1) : domain.exponent);
    }
    if (domain.kind != Kind::rational || distribution_ == Distribution::integers)
      return ring_.whole(number);
    // Sums of fractions grow with their denominators' multiples, so those are few.
    const mpq_class fraction = mpq_class(number) / (1 + random_.below(12));
    const auto near = static_cast<long double>(fraction.get_d());
    const bool fits = !allowed_.declared || (allowed_.low < near && near < allowed_.high);
    return fits ? fraction : mpq_class(number);
  }

  oracle::Ring ring_;
  const Allowed& allowed_;
  const InputRole& role_;
  Distribution distribution_;
  Random random_;
  ElementDrawer<mpz_class> drawer_;
};

/// Makes each matrix triangular about its other diagonal, with ones there, so that it has full rank
/// over any field and still needs its rows exchanged.
void make_regular(const Tensor& tensor, const Allowed& allowed) {
  if (tensor.shape.size() < 2 || (allowed.declared && (allowed.low > 0 || allowed.high < 1)))
    return;
  const oracle::Ring ring(allowed.domain, allowed.values);
  const uint64_t one = ring.store(ring.whole(1));
  const int64_t columns = tensor.shape.back();
  const int64_t rows = tensor.shape.rbegin()[1];
  Cursor cursor(tensor.shape, tensor.strides);
  for (int64_t at = 0, count = tensor.count(); at < count; ++at, cursor.advance()) {
    const int64_t beyond = at / columns % rows + at % columns - (std::min(rows, columns) - 1);
    if (beyond >= 0) tensor.set_bits(cursor.offset(), beyond == 0 ? one : 0);
  }
}

}  // namespace

void fill_exact(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
                Distribution distribution, Random random) {
  const bool is_sparse_side = role.right_operand == (distribution == Distribution::sparse_right);
  if ((distribution == Distribution::sparse_left || distribution == Distribution::sparse_right) &&
      !is_sparse_side)
    distribution = Distribution::typical;
  if (allowed.domain.word_modulus()) {
    fill_residues(tensor, allowed, role, distribution, random);
  } else {
    ExactGenerator generator(allowed, role, distribution, random);
    fill_blocks(tensor, random.fork(1), [&](double depth) { return generator.next(depth); });
  }
  if (role.pivots &&
      (distribution == Distribution::integers || distribution == Distribution::offset))
    make_regular(tensor, allowed);
}

}  // namespace assay
