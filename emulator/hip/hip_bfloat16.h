// HIP's older class for bf16 on the emulator.
// It has operators, and no intrinsics.
#pragma once

#include <hip/assay_narrow.h>

using hip_bfloat16 = assay_hip::Narrow<assay_hip::Brain<struct assay_hip_without_intrinsics>>;
