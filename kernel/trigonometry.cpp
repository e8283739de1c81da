// The circular functions and their inverses. No lane takes a path of its own, so every argument is
// reduced exactly, however small it is.
#include <algorithm>
#include <numbers>

#include "kernel/floats.h"
#include "kernel/math.h"
#include "kernel/polynomials.h"

namespace assay::kernel {
namespace {

constexpr long double half_pi = std::numbers::pi_v<long double> / 2;

/// Exact f64 terms, ever finer, whose sum is an f32 times 2/pi but for a multiple of 4.
std::vector<Value> single_terms(Value size) {
  // From here on every f64 is a multiple of 4, and adding it rounds a smaller one to such.
  const Value coarse = size.like(0x1p54L);
  std::vector<Value> terms;
  for (size_t i = 0; i < two_over_pi_f32.size(); ++i) {
    const double digit = std::ldexp(two_over_pi_f32[i], -28 * static_cast<int>(i + 1));
    const Value term = lesser_of(coarse, size * size.like(digit));
    terms.push_back(term - (term + coarse - coarse));
  }
  return terms;
}

/// The same for an f64 from 1/2 on, by long multiplication in base 2^24.
std::vector<Value> double_terms(Value size) {
  constexpr size_t limb_count = 4;
  constexpr size_t columns = 7;
  constexpr size_t window = limb_count + columns - 1;
  std::vector<Value> digits(limb_count, size.like(0));
  for (const int digit : two_over_pi_f64) digits.push_back(size.like(digit));
  // Brings the size between 2^-20 and 2^4, and drops a digit for each 2^24 that it loses.
  for (size_t step = 32; step > 0; step /= 2) {
    const int bits = 24 * static_cast<int>(step);
    const Value drops = size.like(std::ldexp(1.0L, bits - 20)) <= size;
    size = select(drops, size * size.like(std::ldexp(1.0L, -bits)), size);
    for (size_t i = 0; i + 1 < window + step && i + step < digits.size(); ++i)
      digits[i] = select(drops, digits[i + step], digits[i]);
  }
  std::vector<Value> limbs;
  while (limbs.size() < limb_count) {
    limbs.push_back(nearest_whole(size));
    size = (size - limbs.back()) * size.like(0x1p24L);
  }
  std::vector<Value> terms;
  for (size_t column = 0; column < columns; ++column) {
    Value sum = size.like(0);
    for (size_t i = 0; i < limb_count; ++i)
      sum = multiply_add(limbs[i], digits[column + limb_count - 1 - i], sum);
    terms.push_back(sum * sum.like(std::ldexp(1.0L, -24 * static_cast<int>(column))));
  }
  return terms;
}

/// |x| is a whole number of quarter turns, and an angle of at most pi/4. All of it is in f64.
struct Turns {
  Value quarters;
  Value sine;  ///< Of the angle.
  Value cosine;

  explicit Turns(Value x) {
    const Value size = convert(absolute(x), Type::f64);
    const Value zero = size.like(0);
    // A sum here is exact for as long as the later terms could still cancel it.
    Pair rest{zero, zero};
    quarters = zero;
    for (const Value term : is_single(x) ? single_terms(size) : double_terms(size)) {
      const Pair sum = is_single(x) ? Pair{rest.head + term, zero} : exact_sum(rest.head, term);
      const Value whole = nearest_whole(sum.head);
      rest = {sum.head - whole, is_single(x) ? zero : rest.tail + sum.tail};
      quarters = quarters + whole;
    }
    Pair angle{rest.head * size.like(half_pi), zero};
    if (!is_single(x)) {
      angle = exact_sum(rest.head, multiply_add(rest.head, size.like(half_pi - 1),
                                                rest.tail * size.like(half_pi)));
      const Value small = size < size.like(0.75);
      angle = {select(small, size, angle.head), select(small, zero, angle.tail)};
      quarters = select(small, zero, quarters);
    }
    const Value r = select(size < size.like(infinity), angle.head, size.like(NAN));
    const Value square = r * r;
    const auto series = [&](std::span<const double> for_f32, std::span<const double> for_f64) {
      return square * polynomial(square, is_single(x) ? for_f32 : for_f64);
    };
    sine = r + multiply_add(r, series(sin_f32, sin_f64), angle.tail);
    cosine = size.like(1) + (series(cos_f32, cos_f64) - r * angle.tail);
  }

  /// The number of quarters plus `more`, in the low bits.
  [[nodiscard]] Value counted(int more) const {
    return bits_of(quarters + quarters.like(more) + shifter_for(quarters));
  }
  [[nodiscard]] Value is_odd(int more) const {
    const Value half = (quarters + quarters.like(more)) * quarters.like(0.5);
    return nearest_whole(half) != half;
  }
  /// The sine of |x| and `more` further quarter turns.
  [[nodiscard]] Value wave(int more) const {
    const Value sign = (counted(more) >> 1) << 63;
    return reinterpret(bits_of(select(is_odd(more), cosine, sine)) ^ sign, Type::f64);
  }
};

/// An odd function at x, from its value at |x|.
Value continued_oddly(Value wide, Value x) {
  const Value sign = bits_of(x) ^ bits_of(absolute(x));
  return reinterpret(bits_of(convert(wide, x.type)) ^ sign, x.type);
}

/// A multiple of pi/2 less an angle, with the part of the constant that its type cannot hold.
Value quarters_less(int quarters, Value angle) {
  const long double whole = quarters * half_pi;
  const long double head =
      is_single(angle) ? static_cast<float>(whole) : static_cast<double>(whole);
  return angle.like(head) - angle + angle.like(whole - head);
}

/// asin |x| where that is `small`, and elsewhere acos |x|.
Value arc(Value x, Value small) {
  const Value size = absolute(x);
  const Value square = select(small, size * size, (x.like(1) - size) * x.like(0.5));
  const Value s = select(small, size, square_root(square));
  const Value angle = multiply_add(s, square * polynomial(square, asin_f32, asin_f64), s);
  return select(small, angle, angle + angle);
}

}  // namespace

Value sin(Value x) { return continued_oddly(Turns(x).wave(0), x); }

Value cos(Value x) { return convert(Turns(x).wave(1), x.type); }

Value tan(Value x) {
  const Turns turns(x);
  const Value odd = turns.is_odd(0);
  const Value above = select(odd, -turns.cosine, turns.sine);
  return continued_oddly(above / select(odd, turns.sine, turns.cosine), x);
}

Value asin(Value x) {
  const Value small = absolute(x) <= x.like(0.5);
  const Value angle = arc(x, small);
  return with_sign_of(select(small, angle, quarters_less(1, angle)), x);
}

Value acos(Value x) {
  const Value small = absolute(x) <= x.like(0.5);
  const Value angle = arc(x, small);
  const Value far = select(x < x.like(0), quarters_less(2, angle), angle);
  return select(small, quarters_less(1, with_sign_of(angle, x)), far);
}

Value atan2(Value y, Value x) {
  const Value height = absolute(y);
  const Value width = absolute(x);
  const Value steep = width < height;
  const Value rise = select(steep, width, height);
  // Two zeros and two infinities have no quotient, but they have an angle.
  const Value diagonal = select(height == x.like(0), height, x.like(1));
  const Value t = select(height == width, diagonal, rise / select(steep, height, width));
  const Value square = t * t;
  Value angle = multiply_add(t, square * polynomial(square, atan_f32, atan_f64), t);
  angle = select(steep, quarters_less(1, angle), angle);
  angle = select(with_sign_of(x.like(1), x) < x.like(0), quarters_less(2, angle), angle);
  return with_sign_of(angle, y);
}

}  // namespace assay::kernel
