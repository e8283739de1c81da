// What the vector math is made of: polynomials, a float's fields, and sums and products that lose
// nothing. Only the files that implement kernel/math/math.h include this.
#pragma once

#include <cmath>
#include <span>

#include "kernel/builders/builder.h"

namespace assay::kernel {

inline constexpr long double infinity = HUGE_VALL;

inline bool is_single(Value x) { return x.type == Type::f32; }

/// Lowest power first.
Value polynomial(Value x, std::span<const double> coefficients);
Value polynomial(Value x, std::span<const double> for_f32, std::span<const double> for_f64);

Value is_nan(Value x);
/// NaN passes through.
Value clamped(Value x, long double low, long double high);
/// See Operation::scale.
Value scaled(Value x, Value exponent);
/// Negated if `x` has its sign bit set, for a `size` that has not.
Value with_sign_of(Value size, Value x);

/// Adding this pushes a small number's fraction out.
Value shifter_for(Value x);
/// For |x| up to 2^22 in f32, and 2^51 in f64.
Value nearest_whole(Value x);

/// 2^exponent * fraction.
struct FloatFields {
  Value exponent;
  Value fraction;
};

/// For a positive and finite x. The fraction is from `least` up to twice that.
FloatFields split_binary(Value x, long double least);

/// A rounded result, and what the rounding lost.
struct Pair {
  Value head;
  Value tail;
};

Pair exact_sum(Value a, Value b);
/// For f64 far from overflow and underflow.
Pair exact_product(Value a, Value b);

}  // namespace assay::kernel
