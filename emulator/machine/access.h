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

  [[nodiscard]] uint32_t boundary() const { return alignment != 0 ? alignment : bytes; }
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

/// Whether a whole warp's lanes are as far apart as the last time, and still in bounds and aligned.
[[gnu::always_inline]] inline bool locate_as_before(const Warp& warp, int width,
                                                    const RecentAccess& recent,
                                                    const MemoryRequest& request, Span& span) {
  if (recent.region == nullptr) [[unlikely]]
    return false;
  const AddressPattern& pattern = *recent.pattern;
  const uint32_t* const low = warp.values + size_t{request.base.low} * width;
  const uint32_t* const high = warp.values + size_t{request.base.high} * width;
  Octet difference{};
#pragma GCC unroll 4
  for (int lane = 0; lane < width; lane += octet_lanes)
    difference |= (octet_at(low + lane) - low[0]) ^ octet_at(&pattern.deltas[lane]);
  uint64_t address = low[0] + request.offset;
  uint64_t faults = recent.block != nullptr && recent.block != warp.block ? 1 : 0;
  if (request.base.wide()) {
    address += uint64_t{high[0]} << 32;
#pragma GCC unroll 4
    for (int lane = 0; lane < width; lane += octet_lanes)
      difference |= octet_at(high + lane) ^ high[0];
  }
  // No lane's low word may wrap.
  faults |= ((low[0] + int64_t{pattern.lowest}) | (low[0] + int64_t{pattern.highest})) >> 32;
  faults |=
      (pattern.bytes ^ request.bytes) | ((address | pattern.spacing) & (request.boundary() - 1));
  span = {recent.region, recent.pattern, static_cast<int64_t>(address - recent.origin)};
  if (faults != 0 || address - recent.lowest > recent.range) [[unlikely]]
    return false;
  return is_zero(difference);
}

[[gnu::always_inline]] inline void count_request(MemoryCounters& counters, const Span& span,
                                                 bool is_first) {
  AddressPattern& pattern = *span.pattern;
  const MemoryRegion& region = *span.region;
  const auto address = static_cast<uint32_t>(region.address + span.base);
  const uint64_t requests = is_first ? 1 : 0;
  if (region.space == Space::shared) {
    Cost& cost = pattern.bank_costs[address % pattern.bank_costs.size()];
    if (cost.actual == 0) [[unlikely]]
      cost = count_wavefronts(pattern, address);
    counters.shared_requests += requests;
    counters.wavefronts += cost.actual;
    counters.least_wavefronts += cost.least;
  } else if (region.space == Space::global && !region.constant) {
    Cost& cost = pattern.sector_costs[address % pattern.sector_costs.size()];
    if (cost.actual == 0) [[unlikely]]
      cost = count_sectors(pattern, address);
    counters.global_requests += requests;
    counters.sectors += cost.actual;
    counters.least_sectors += cost.least;
  } else if (region.space == Space::local) {
    counters.local_requests += requests;
  }
}

template <class Visit>
void for_each_span(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request,
                   Mask lanes, const Visit& visit) {
  require_defined(warp, step, request.base, lanes, "an address");
  for (Mask rest = lanes; rest != 0;) {
    const Span span = locate(warp, step, request, rest);
    count_request(warp.run->accessors[step.accessor].counters, span, rest == lanes);
    visit(span);
    rest &= ~span.lanes();
  }
}

inline uint64_t load_bytes(const void* from, size_t bytes) {
  uint64_t value = 0;
  std::memcpy(&value, from, bytes);
  return value;
}

[[gnu::always_inline]] inline bool all_defined(const Span& span) {
  const MemoryRegion& region = *span.region;
  if (region.states.get() == nullptr) return true;
  const uint64_t wanted = uint64_t{0x0101010101010101} * (defined ^ region.fresh);
  uint64_t difference = 0;
  Octet differences{};
  for (const ByteStretch& stretch : span.pattern->stretches) {
    const uint8_t* at = region.states.get() + (span.base + stretch.begin);
    const uint8_t* const end = at + (stretch.end - stretch.begin);
    if (end - at == 4) {
      difference |= load_bytes(at, 4) ^ wanted >> 32;
      continue;
    }
    for (; end - at >= ptrdiff_t{sizeof(Octet)}; at += sizeof(Octet))
      differences |= octet_at(at) ^ static_cast<uint32_t>(wanted);
    for (; end - at >= 8; at += 8) difference |= load_bytes(at, 8) ^ wanted;
    for (; at < end; ++at) difference |= *at ^ wanted >> 56;
  }
  return difference == 0 && is_zero(differences);
}

/// Null if nothing can race there.
[[gnu::always_inline]] inline History* history_of(GridRun& run, MemoryRegion& region) {
  return region.space == Space::global ? run.uses.of(run, region).history.get() : region.history;
}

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

}  // namespace assay::emulator
