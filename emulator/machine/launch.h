// One launch from end to end: whether it is valid, running it, and gathering its report.
// The device's limits are here too, since only launches meet them.
#pragma once

#include "emulator/decode/program.h"

namespace assay::emulator {

class ShadowValues;
struct Symbols;

uint32_t resident_blocks(const Limits& limits, const PtxKernel& kernel, uint32_t threads,
                         size_t dynamic_shared_bytes);

LaunchReport launch_kernel(DecodedKernel& decoded, const GridLaunch& given,
                           const DeviceSettings& settings, ShadowValues* shadows, Symbols* symbols);

}  // namespace assay::emulator
