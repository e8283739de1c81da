// Copies that one thread starts and an agent makes: of a run of bytes, or of a box of a tensor.
#pragma once

#include "emulator/decode/decoder.h"

namespace assay::emulator {

/// cp.async.bulk and cp.reduce.async.bulk, with their groups.
void decode_bulk_copy(Decoder& decoder);

/// st.async and red.async
void decode_async_store(Decoder& decoder);

/// st.bulk
void decode_bulk_fill(Decoder& decoder);

}  // namespace assay::emulator
