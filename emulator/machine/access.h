// One warp's request to memory: finding where its lanes point, checking that, and counting it.
// Lanes usually fall in one region, and are then checked together.
#pragma once

#include <cstring>

#include "emulator/checks/undefined.h"

namespace assay::emulator {

struct MemoryRequest {
  Operand base;
  uint64_t offset = 0;
  Space space = Space::generic;
  uint32_t bytes = 0;
  bool writes = false;
  uint32_t alignment = 0;  ///< 0 for as many as `bytes`.
  int slot = 0;            ///< 1 for a step's second address.
};

/// The request of a step whose first input is its address.
inline MemoryRequest request_of(const DecodedInstruction& step, bool writes) {
  const MemoryTraits& memory = step.detail->memory;
  return {step.detail->in[0], memory.offset, memory.space, memory.bytes, writes};
}

/// The first of `lanes`, with the others that are in its region. Stops the launch at a fault.
Span locate(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request, Mask lanes);

/// Bytes of a region.
struct MemoryLocation {
  MemoryRegion* region = nullptr;
  int64_t offset = 0;

  [[nodiscard]] std::byte* data() const { return region->data + offset; }
  [[nodiscard]] MemoryLocation operator+(int64_t bytes) const { return {region, offset + bytes}; }
};

/// For an address that one lane has worked out. The request's base and offset play no part.
MemoryLocation locate_address(Warp& warp, const DecodedInstruction& step,
                              const MemoryRequest& request, int lane, uint64_t address);
/// The same bytes in another block of the cluster.
MemoryLocation in_block(Warp& warp, const DecodedInstruction& step, int lane,
                        const MemoryLocation& own, uint32_t rank);
/// One lane's access, as a span.
Span span_at(Warp& warp, int lane, const MemoryLocation& place, uint32_t bytes);
/// With their definedness and their shadow values.
void move_bytes(const GridRun& run, const MemoryLocation& to, const MemoryLocation& from,
                uint32_t bytes);

/// The lanes that stray from a live allocation, if that is waived here.
Mask waived_strays(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request,
                   Mask lanes);

void count_request(const DecodedInstruction& step, const Span& span, bool is_first);

template <class Visit>
void for_each_span(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request,
                   Mask lanes, const Visit& visit) {
  require_defined(warp, step, request.base, lanes, "an address");
  for (Mask rest = lanes; rest != 0;) {
    const Span span = locate(warp, step, request, rest);
    count_request(step, span, rest == lanes);
    visit(span);
    rest &= ~span.lanes();
  }
}

bool all_defined(const Span& span);

/// Checks a read for races, and tells whether all its bytes are defined.
bool note_read(Warp& warp, const DecodedInstruction& step, const Span& span,
               const AsyncOperation* operation = nullptr);
/// Before a write: checks that it may be made.
void admit_write(Warp& warp, const DecodedInstruction& step, const Span& span);
/// After a write: checks it for races. Lanes in `unchanged` stored what was there.
void note_write(Warp& warp, const DecodedInstruction& step, const Span& span, Mask unchanged,
                const AsyncOperation* operation = nullptr);

void set_byte_states(const Span& span, Mask lanes, uint8_t state);
inline void define_bytes(const Span& span, Mask lanes) { set_byte_states(span, lanes, defined); }

/// The shadow of up to 8 bytes of memory, as `step` loads them.
Shadow load_shadow(const Warp& warp, const DecodedInstruction& step, const MemoryRegion& region,
                   int64_t offset, uint32_t bytes);
void store_shadow(Warp& warp, const DecodedInstruction& step, MemoryRegion& region, int64_t offset,
                  uint32_t bytes, const Shadow& shadow);

inline uint64_t load_bytes(const std::byte* from, size_t bytes) {
  uint64_t value = 0;
  std::memcpy(&value, from, bytes);
  return value;
}

}  // namespace assay::emulator
