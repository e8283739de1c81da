// Models of the .approx instructions, whose exact bits NVIDIA does not publish.
// Each stays within the ISA's bound, and is as coarse as it where a kernel could tell.
#pragma once

#include "emulator/decode/decoder.h"

namespace assay::emulator {

/// For ex2, lg2, sin, cos, tanh, rcp, sqrt, rsqrt and div, on f32 values.
LaneOperation approximation(std::string_view opcode, PtxType type);

/// div.full.f32
LaneOperation full_range_quotient();

/// rcp and rsqrt on f64. With `upper_only`, from and to the upper 32 bits.
LaneOperation double_approximation(std::string_view opcode, bool upper_only);

}  // namespace assay::emulator
