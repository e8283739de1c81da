// cp.async. The bytes move at once, but are marked as in flight, and count as written only when
// their thread waits for them.
#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/bulk_copy.h"
#include "emulator/instructions/memory/memory.h"
#include "emulator/instructions/memory/phase_barrier.h"
#include "emulator/machine/access.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

// The inputs of a copy.
enum CopyInput { destination, source, source_offset, source_bytes };

void read_source(Warp& warp, const DecodedInstruction& step, const Span& to, const Span& from,
                 PendingCopy& copy) {
  const uint32_t size = to.pattern->bytes;
  const uint32_t bytes = from.pattern->bytes;
  const bool all_defined = note_read(warp, step, from);
  if (history_of(*warp.run, *from.region) != nullptr) {
    copy.sources.push_back({from.region, from.pattern->shared_from_this(), from.base});
  }
  for (const int lane : each(from.lanes())) {
    std::byte* const target = to.region->data + to.offset(lane);
    const std::byte* const origin = from.region->data + from.offset(lane);
    if (bytes == 16) {
      std::memcpy(target, origin, 16);
    } else {
      std::memcpy(target, origin, bytes);
    }
    if (warp.run->shadows != nullptr)
      copy_cells(*to.region, to.offset(lane), *from.region, from.offset(lane), bytes);
    if (all_defined) continue;
    copy.states.resize(size_t{size} * warp.width, defined);
    for (uint32_t byte = 0; byte < bytes; ++byte) {
      copy.states[lane * size + byte] = from.region->state(from.offset(lane) + byte);
    }
  }
}

void start_span(Warp& warp, const DecodedInstruction& step, const Span& to) {
  const std::vector<Operand>& in = step.detail->in;
  const uint32_t size = step.detail->memory.bytes;
  admit_write(warp, step, to);
  note_write(warp, step, to, 0);
  PendingCopy copy{to.pattern->shared_from_this(), to.base, to.lanes(), &step};

  const uint32_t* const sizes = warp.row(in[source_bytes].low);
  for (Mask rest = to.lanes(); rest != 0;) {
    const int first = first_lane(rest);
    const uint32_t bytes = sizes[first];
    Mask alike = 0;
    for (int lane = 0; lane < warp.width; ++lane) alike |= Mask{sizes[lane] == bytes} << lane;
    alike &= rest;
    rest &= ~alike;
    if (bytes > size) {
      stop(warp, first, step, FaultKind::out_of_bounds, Ending::illegal_address,
           fmt::format("{} copies {} bytes into {}",
                       thread_text(*warp.run, actor(warp, first, step)), bytes, size));
    }
    for (const int lane : each(bytes < size ? alike : 0)) {
      std::memset(to.region->data + to.offset(lane), 0, size);
      if (warp.run->shadows != nullptr) clear_cells(*to.region, to.offset(lane), size);
    }
    if (bytes == 0) continue;
    const MemoryRequest request{
        in[source], warp.get(in[source_offset], first), Space::global, bytes, false, size, 1};
    for_each_span(warp, step, request, alike,
                  [&](const Span& from) { read_source(warp, step, to, from, copy); });
  }
  set_byte_states(to, to.lanes(), in_flight);
  warp.copies.push_back(std::move(copy));
  ++warp.block->copies_in_flight;
}

void start_copy(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  require_defined(warp, step, step.detail->in[source_bytes], lanes, "the size of a copy");
  for_each_span(warp, step, request_of(step, true), lanes,
                [&](const Span& to) { start_span(warp, step, to); });
}

void commit(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  for (size_t index = 0, count = warp.copies.size(); index < count; ++index) {
    if ((warp.copies[index].lanes & lanes) == 0) continue;
    if (const Mask others = warp.copies[index].lanes & ~lanes; others != 0) {
      warp.copies.push_back(warp.copies[index]);
      warp.copies.back().lanes = others;
      ++warp.block->copies_in_flight;
    }
    warp.copies[index].lanes &= lanes;
    ++warp.copies[index].commits;
  }
}

void wait(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  land_copies(warp, lanes, step.detail->mode);
  // It also covers the copies that these threads have handed to an mbarrier.
  for (const int lane : each(warp.agents.handed_copies & lanes)) {
    record_event(warp, bit(lane),
                 event_key(ClockEvent::copy, warp.block->serial, warp.first_thread + lane));
  }
}

void decode_start(Decoder& decoder) {
  const bool uncached = decoder.require({"ca", "cg"}) == 1;
  decoder.supported_if(decoder.space() == Space::shared && decoder.space() == Space::global);
  const size_t plain_operands = decoder.count() - (decoder.has("L2::cache_hint") ? 1 : 0);
  take_cache_policy(decoder, plain_operands);
  const uint64_t size = decoder.immediate(2);
  if (size != 4 && size != 8 && size != 16) decoder.reject("cp.async copies 4, 8 or 16 bytes");
  Operand bytes = decoder.constant(size);
  if (plain_operands > 3) {
    bytes = decoder.register_bits(3) == 1
                ? decoder.compute(primitives().select, {zero, bytes, decoder.source(3, pred)})
                : decoder.source(3, b32);
  }
  const Reference from = decoder.reference(1, Space::global);
  emit_access(decoder, start_copy, {.bytes = static_cast<uint32_t>(size), .uncached = uncached},
              decoder.reference(0, Space::shared), {},
              {from.base, decoder.constant(from.offset, 64), bytes});
}

void decode_copy(Decoder& decoder) {
  decoder.require({"async"});
  if (decoder.take("bulk")) return decode_bulk_copy(decoder);
  if (decoder.take("mbarrier")) return decode_copy_arrival(decoder);
  if (decoder.take("commit_group")) {
    decoder.emit(commit, {}, {});
  } else if (decoder.take("wait_group")) {
    decoder.emit(wait, {}, {}).mode = std::min<uint64_t>(decoder.immediate(0), INT32_MAX) + 1;
  } else if (decoder.take("wait_all")) {
    decoder.emit(wait, {}, {});
  } else {
    decode_start(decoder);
  }
}

}  // namespace

void land_copies(Warp& warp, Mask lanes, uint32_t commits) {
  MemoryRegion& shared = warp.block->shared;
  for (PendingCopy& copy : warp.copies) {
    const Mask landing = copy.commits >= commits ? copy.lanes & lanes : 0;
    if (landing == 0) continue;
    const Span span{&shared, copy.pattern.get(), copy.base};
    const uint32_t size = copy.pattern->bytes;
    if (copy.states.empty()) define_bytes(span, landing);
    for (const int lane : each(copy.states.empty() ? 0 : landing)) {
      std::memcpy(shared.states.get() + span.offset(lane), &copy.states[lane * size], size);
    }
    if (shared.history != nullptr) shared.history->write(warp, *copy.step, span, landing, 0);
    copy.lanes &= ~landing;
  }
  warp.block->copies_in_flight -=
      std::erase_if(warp.copies, [](const PendingCopy& copy) { return copy.lanes == 0; });
}

void add_copy_opcodes(Opcodes& table) { table["cp"] = decode_copy; }

}  // namespace assay::emulator
