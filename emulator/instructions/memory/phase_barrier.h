// The copies that complete on an mbarrier.
// They are spelled as forms of cp.async, which is decoded elsewhere.
#pragma once

#include "emulator/decode/decoder.h"

namespace assay::emulator {

/// cp.async.mbarrier.arrive
void decode_copy_arrival(Decoder& decoder);

/// cp.async.bulk, from global to shared memory.
void decode_bulk_copy(Decoder& decoder);

}  // namespace assay::emulator
