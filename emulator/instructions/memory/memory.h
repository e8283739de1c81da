// What the instructions that touch memory share: their modifiers, and plain loads and stores.
// A load or store moves whole rows; narrower elements are packed and unpacked around it.
#pragma once

#include "emulator/decode/decoder.h"

namespace assay::emulator {

/// The state space, and .relaxed, .acquire, .volatile and their like with their scope.
MemoryTraits read_traits(Decoder& decoder);

/// Takes .L2::cache_hint, and the policy that it puts in operand `position`.
void take_cache_policy(Decoder& decoder, size_t position);

/// Its first input is the address, before `in`.
Detail& emit_access(Decoder& decoder, Handler run, MemoryTraits traits, const Reference& place,
                    std::vector<Operand> out, std::vector<Operand> in, Flow flow = Flow::plain);

void emit_load(Decoder& decoder, MemoryTraits traits, const Reference& place, PtxType type,
               const std::vector<Operand>& elements);
void emit_store(Decoder& decoder, MemoryTraits traits, const Reference& place, PtxType type,
                const std::vector<Operand>& elements);

/// Notes that the warp has read something that it may be waiting on.
void note_poll(Warp& warp, Space space);

}  // namespace assay::emulator
