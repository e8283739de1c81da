// The circular functions and their inverses. No lane takes a path of its own, so every argument is
// reduced exactly, however small it is.
#include <algorithm>
#include <numbers>

#include "kernel/math/floats.h"
#include "kernel/math/math.h"
#include "kernel/math/polynomials.h"

namespace assay::kernel {
namespace {

constexpr long double half_pi = std::numbers::pi_v<long double> / 2;

/// A whole number of quarter turns, right but for a multiple of 4, and an angle of at most pi/4.
struct Reduced {
  Value quarters;
  Pair angle;
};

/// Of an f32 that is not negative, given as an f64.
Reduced reduced_single(Value size) {
  // Its products with two digits of 2/pi are exact, and those with earlier ones multiples of 4.
  const auto term = [&](size_t place, size_t length) {
    const auto digits_from = [&](size_t first) {
      long double sum = 0;
      for (size_t i = first; i < first + length; ++i)
        sum += std::ldexp(two_over_pi_f32[i], -28 * static_cast<int>(i + 1));
      return size.like(sum);
    };
    Value digits = digits_from(place);
    for (int skipped = 1; skipped <= 3; ++skipped) {
      const Value skips = size.like(std::ldexp(1.0L, 28 * skipped + 25)) <= size;
      digits = select(skips, digits_from(place + static_cast<size_t>(skipped)), digits);
    }
    return size * digits;
  };
  const Value coarse = size.like(0x1p54L);  // Adding this rounds to a multiple of 4.
  Value first = term(0, 1);
  first = first - (first + coarse - coarse);
  const Value whole = nearest_whole(first);
  // This sum is exact wherever it cancels.
  const Value sum = first - whole + term(1, 1);
  const Value last = term(2, 2);
  const Value more = nearest_whole(sum + last);
  return {whole + more, {(sum - more + last) * size.like(half_pi), size.like(0)}};
}

/// Exact terms, ever finer, whose sum is an f64 from 1/2 on times 2/pi, but for a multiple of 4.
/// They come from a long multiplication in base 2^24.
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

Reduced reduced_double(Value size) {
  const Value zero = size.like(0);
  Pair rest{zero, zero};
  Value quarters = zero;
  for (const Value term : double_terms(size)) {
    const Pair sum = exact_sum(rest.head, term);
    const Value whole = nearest_whole(sum.head);
    rest = {sum.head - whole, rest.tail + sum.tail};
    quarters = quarters + whole;
  }
  // The tangent is steep enough to need the angle to more than 53 bits.
  const Pair leading = exact_product(rest.head, size.like(half_pi));
  const Value lesser = rest.head * size.like(half_pi - static_cast<double>(half_pi));
  const Pair angle =
      exact_sum(leading.head, leading.tail + lesser + rest.tail * size.like(half_pi));
  const Value small = size < size.like(0.75);
  return {select(small, zero, quarters),
          {select(small, size, angle.head), select(small, zero, angle.tail)}};
}

/// |x| as quarter turns, and the sine and cosine of what is left. All of it is in f64.
struct Turns {
  Value quarters;
  Value sine;
  Value cosine;

  explicit Turns(Value x) {
    const Value size = convert(absolute(x), Type::f64);
    const Reduced reduced = is_single(x) ? reduced_single(size) : reduced_double(size);
    const Pair& angle = reduced.angle;
    quarters = reduced.quarters;
    const Value r = select(size < size.like(infinity), angle.head, size.like(NAN));
    const Value square = r * r;
    const auto series = [&](std::span<const double> for_f32, std::span<const double> for_f64) {
      return square * polynomial(square, is_single(x) ? for_f32 : for_f64);
    };
    const Value odd = series(sin_f32, sin_f64);
    const Value even = series(cos_f32, cos_f64);
    sine = is_single(x) ? multiply_add(r, odd, r) : r + multiply_add(r, odd, angle.tail);
    cosine = size.like(1) + (is_single(x) ? even : even - r * angle.tail);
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
