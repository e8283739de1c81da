// Our own vector functions and casts, written in the IR so that every backend can print them.
// The functions take f32 or f64, and stay within the contract's 4 ulp with or without FMA.
#pragma once

#include "kernel/builders/builder.h"

namespace assay::kernel {

Value square_root(Value x);
Value exp(Value x);
/// The same bits in fewer steps, for an x that is not above 0.
Value exp_of_nonpositive(Value x);
Value exp2(Value x);
Value expm1(Value x);
Value log(Value x);
Value log2(Value x);
Value log1p(Value x);
Value sinh(Value x);
Value cosh(Value x);
Value tanh(Value x);
Value erf(Value x);
Value asin(Value x);
Value acos(Value x);
Value atan2(Value y, Value x);
Value round(Value x);
Value floor(Value x);

// These work in f64 even on f32, so they want lanes of 8 bytes.
Value sin(Value x);
Value cos(Value x);
Value tan(Value x);
Value pow(Value x, Value y);
Value remainder(Value x, Value y);

// These take integers, and mean what the graph's primitives do. Where those have no result, they
// trap in the `live` lanes.
Value integer_quotient(Value a, Value b, Value live);
Value integer_remainder(Value a, Value b, Value live);
Value integer_pow(Value a, Value b, Value live);
Value integer_sqrt(Value a, Value live);
Value integer_log2(Value a, Value live);
Value shift(bool left, Value a, Value count);

/// What the graph's `cast` means, between any two types: one rounding, saturation, or wrapping.
Value cast(Value x, Type type);

}  // namespace assay::kernel
