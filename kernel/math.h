// Our own vector functions and casts, written in the IR so that every backend can print them.
// The functions take f32 or f64, and stay within the contract's 4 ulp with or without FMA.
#pragma once

#include "kernel/builder.h"

namespace assay::kernel {

Value exp(Value x);
Value log(Value x);
Value log1p(Value x);
Value tanh(Value x);
Value erf(Value x);

/// What the graph's `cast` means, between any two types: one rounding, saturation, or wrapping.
Value cast(Value x, Type type);

}  // namespace assay::kernel
