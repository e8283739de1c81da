// HIP's __hip_bfloat16 and its pair on the emulator.
// They have the same intrinsics as half.
#pragma once

#include <hip/assay_narrow.h>

using __hip_bfloat16_raw = assay_hip::RawBits;
using __hip_bfloat16 = assay_hip::Narrow<assay_hip::Brain<struct assay_hip_with_intrinsics>>;
using __hip_bfloat162 = assay_hip::Pair<assay_hip::Brain<assay_hip_with_intrinsics>>;

ASSAY_HIP_NARROW_FUNCTIONS(__hip_bfloat16, __hip_bfloat162, bfloat16)
