// mbarrier: barriers in shared memory that go through phases. Their state is kept beside the
// block, since the ISA leaves their 8 bytes opaque.
#include "emulator/instructions/memory/phase_barrier.h"

#include "emulator/checks/copies.h"
#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/memory.h"
#include "emulator/machine/access.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

enum Action : uint32_t {
  initialize,
  invalidate,
  arrive,
  arrive_and_drop,
  expect_bytes,
  complete_bytes,
  test_state,
  test_parity,
  arrive_after_copies,
};

// The inputs of a step, after the barrier's address.
enum BarrierInput { amount = 1, expected_bytes, must_not_complete };

constexpr int pending_shift = 32;  ///< In a state, above the phase.
constexpr int64_t largest_count = (1 << 20) - 1;

[[noreturn]] void stop_misused(Warp& warp, const DecodedInstruction& step, int lane,
                               std::string_view deed) {
  stop(warp, lane, step, FaultKind::barrier_divergence, Ending::hung,
       fmt::format("{} {}", thread_text(*warp.run, actor(warp, lane, step)), deed));
}

PhaseBarrier& barrier_at(Warp& warp, const DecodedInstruction& step, const Span& span, int lane) {
  const auto found = warp.block->phase_barriers.find(span.offset(lane));
  if (span.region->space != Space::shared || found == warp.block->phase_barriers.end()) {
    stop_misused(warp, step, lane, "uses an mbarrier that is not initialised");
  }
  return found->second;
}

void advance_if_complete(PhaseBarrier& barrier) {
  if (barrier.pending != 0 || barrier.transactions != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  barrier.completed = barrier.arriving;
}

void release_to(PhaseBarrier& barrier, Warp& warp, int lane) {
  if (warp.run->settings.check_races) barrier.arriving |= past_of(warp, bit(lane));
}

/// Whoever waits for the phase that is open learns that the lane's copy is complete.
CopyCompletion complete_on(PhaseBarrier& barrier, Warp& warp, int lane, uint64_t key) {
  const Time now = warp.run->tick();
  barrier.arriving.observed |= VectorClock(key, now);
  return {key, now, warp.first_thread + lane};
}

void hand_over_copies(PhaseBarrier& barrier, Warp& warp, int lane) {
  if (warp.run->settings.check_races) {
    const uint64_t key = event_key(ClockEvent::copy, warp.block->serial, warp.first_thread + lane);
    CopyCompletion completion = complete_on(barrier, warp, lane, key);
    for (const PendingCopy& copy : warp.copies) {
      if (!has(copy.lanes, lane)) continue;
      completion.step = actor(warp, lane, *copy.step).step;
      expect_completion(*warp.block, copy.base + copy.pattern->deltas[lane], copy.pattern->bytes,
                        completion);
    }
  }
  land_copies(warp, bit(lane), 0);
}

uint64_t act(Warp& warp, const DecodedInstruction& step, const Span& span, int lane) {
  const Detail& detail = *step.detail;
  const uint64_t value = warp.get(detail.in[amount], lane);
  const auto count = static_cast<int64_t>(value & low_bits(32));
  PhaseBarrier& barrier = barrier_at(warp, step, span, lane);
  if (detail.mode == test_state || detail.mode == test_parity) {
    const bool done = ((barrier.phase ^ value) & 1) != 0;
    if (done) {
      learn(warp, bit(lane),
            detail.memory.acquires ? barrier.completed
                                   : ThreadClocks{.awaiting_fence = barrier.completed.observed});
    }
    if (!done) note_poll(warp, Space::shared);
    return done ? 1 : 0;
  }
  const uint64_t state = (barrier.phase & 1) | static_cast<uint64_t>(barrier.pending)
                                                   << pending_shift;
  if (detail.mode == invalidate) {
    warp.block->phase_barriers.erase(span.offset(lane));
    return 0;
  }
  if (detail.mode == expect_bytes || detail.mode == complete_bytes) {
    barrier.transactions += detail.mode == expect_bytes ? count : -count;
  } else {
    if (detail.mode == arrive_after_copies) hand_over_copies(barrier, warp, lane);
    if (count > barrier.pending) stop_misused(warp, step, lane, "arrives at an mbarrier too often");
    if (count == barrier.pending && warp.get(detail.in[must_not_complete], lane) != 0) {
      stop_misused(warp, step, lane, "completes a phase with an arrival that is .noComplete");
    }
    if (detail.memory.releases) release_to(barrier, warp, lane);
    barrier.arriving.observed |= fenced_past(warp, lane);
    barrier.transactions += static_cast<int64_t>(warp.get(detail.in[expected_bytes], lane));
    barrier.pending -= count;
    if (detail.mode == arrive_and_drop) barrier.expected -= count;
  }
  advance_if_complete(barrier);
  return state;
}

void initialize_span(Warp& warp, const DecodedInstruction& step, const Span& span) {
  admit_write(warp, step, span);
  define_bytes(span, span.lanes());
  Mask unchanged = 0;
  for (const int lane : each(span.lanes())) {
    const auto count = static_cast<int64_t>(warp.get(step.detail->in[amount], lane));
    if (count < 1 || count > largest_count) {
      stop_misused(warp, step, lane,
                   fmt::format("gives an mbarrier the count {}, which is not from 1 to {}", count,
                               largest_count));
    }
    PhaseBarrier& barrier = warp.block->phase_barriers[span.offset(lane)];
    if (barrier.expected == count && barrier.pending == count && barrier.transactions == 0 &&
        barrier.phase == 0) {
      unchanged |= bit(lane);
    }
    barrier = {count, count};
  }
  note_write(warp, step, span, unchanged);
}

void run_action(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  require_defined(warp, step, detail.in[amount], lanes, "what an mbarrier does");
  for_each_span(warp, step, request_of(step, false), lanes, [&](const Span& span) {
    if (detail.mode == initialize) return initialize_span(warp, step, span);
    note_read(warp, step, span);
    for (const int lane : each(span.lanes()))
      warp.set(detail.out[0], lane, act(warp, step, span, lane));
    warp.define(detail.out[0], span.lanes());
  });
}

void emit_action(Decoder& decoder, Action action, size_t address, Operand out, Operand value,
                 Operand bytes = zero) {
  const bool relaxed = decoder.choose({"relaxed", "release", "acquire"}) == 0;
  const Operand no_complete = decoder.constant(decoder.take("noComplete") ? 1 : 0);
  decoder.require({"b64"});
  decoder.code().orders_threads = true;
  const MemoryTraits traits{.bytes = 8,
                            .strength = action == initialize ? Strength::weak : Strength::device,
                            .acquires = !relaxed,
                            .releases = !relaxed};
  emit_access(decoder, run_action, traits, decoder.reference(address, decoder.space()), {out},
              {value, bytes, no_complete})
      .mode = action;
}

void decode_phase_barrier(Decoder& decoder) {
  if (const auto drops = decoder.choose({"arrive", "arrive_drop"})) {
    const bool expects = decoder.take("expect_tx");
    const Operand given = decoder.count() > 2 ? decoder.source(2, b32) : decoder.constant(1);
    emit_action(decoder, *drops != 0 ? arrive_and_drop : arrive, 1, decoder.result(0, b64),
                expects ? decoder.constant(1) : given, expects ? given : zero);
  } else if (decoder.choose({"test_wait", "try_wait"})) {
    const bool parity = decoder.take("parity");
    if (decoder.count() > 3) decoder.source(3, b32);
    emit_action(decoder, parity ? test_parity : test_state, 1, decoder.result(0, pred),
                decoder.source(2, parity ? b32 : b64));
  } else if (decoder.take("pending_count")) {
    decoder.require({"b64"});
    decoder.move(decoder.result(0, b32), decoder.source(1, b64).upper());
  } else if (decoder.take("inval")) {
    emit_action(decoder, invalidate, 0, sink, zero);
  } else {
    const std::array actions = {initialize, expect_bytes, complete_bytes};
    const Action action = actions[decoder.require({"init", "expect_tx", "complete_tx"})];
    emit_action(decoder, action, 0, sink, decoder.source(1, b32));
  }
}

/// Each 16 bytes are a request of the issuing lane's. The inputs are three addresses and a size.
void copy_in_bulk(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  constexpr uint32_t piece = bulk_piece_bytes;
  const std::vector<Operand>& in = step.detail->in;
  for (const Operand& operand : in) require_defined(warp, step, operand, lanes, "a bulk copy");
  for (const int lane : each(lanes)) {
    const uint64_t bytes = warp.get(in[3], lane);
    if (bytes % piece != 0) {
      stop(warp, lane, step, FaultKind::misaligned, Ending::misaligned_address,
           fmt::format("a bulk copy of {} bytes is not a multiple of 16", bytes));
    }
    const Span place = locate(warp, step, {in[2], 0, Space::shared, 8}, bit(lane));
    note_read(warp, step, place);
    PhaseBarrier& barrier = barrier_at(warp, step, place, lane);
    CopyCompletion completion = complete_on(
        barrier, warp, lane, event_key(ClockEvent::bulk_copy, warp.block->serial, place.base));
    completion.step = actor(warp, lane, step).step;
    for (uint64_t offset = 0; offset < bytes; offset += piece) {
      const Span to = locate(warp, step, {in[0], offset, Space::shared, piece, true}, bit(lane));
      const Span from =
          locate(warp, step, {in[1], offset, Space::global, piece, false, 0, 1}, bit(lane));
      admit_write(warp, step, to);
      note_read(warp, step, from);
      std::memcpy(to.region->data + to.base, from.region->data + from.base, piece);
      if (warp.run->shadows != nullptr)
        copy_cells(*to.region, to.base, *from.region, from.base, piece);
      for (uint32_t byte = 0; byte < piece; ++byte) {
        to.region->set_states(to.base + byte, 1, from.region->state(from.base + byte));
      }
      note_write(warp, step, to, 0);
      if (warp.run->settings.check_races)
        expect_completion(*warp.block, to.base, piece, completion);
      if (from.region->history != nullptr) {
        warp.block->bulk_sources[(from.region->address + from.base) / piece] = completion;
      }
    }
    release_to(barrier, warp, lane);
    barrier.transactions -= static_cast<int64_t>(bytes);
    advance_if_complete(barrier);
  }
}

}  // namespace

void decode_copy_arrival(Decoder& decoder) {
  decoder.require({"arrive"});
  // Without .noinc it adds one to the pending count before it takes one away.
  emit_action(decoder, arrive_after_copies, 0, sink,
              decoder.constant(decoder.take("noinc") ? 1 : 0));
}

void decode_bulk_copy(Decoder& decoder) {
  decoder.supported_if(decoder.space() == Space::shared && decoder.space() == Space::global &&
                       decoder.take("mbarrier::complete_tx::bytes") && !decoder.has("tensor") &&
                       !decoder.has("multicast::cluster"));
  take_cache_policy(decoder, 4);
  const auto address = [&](size_t index, Space space) {
    const Reference place = decoder.reference(index, space);
    return decoder.compute(primitives().add_wide, {place.base, decoder.constant(place.offset, 64)},
                           64);
  };
  decoder.code().orders_threads = true;
  decoder
      .emit(copy_in_bulk, {},
            {address(0, Space::shared), address(1, Space::global), address(3, Space::shared),
             decoder.source(2, b32)})
      .memory = {.uncached = true, .in_bulk = true};
}

void add_phase_barrier_opcodes(Opcodes& table) { table["mbarrier"] = decode_phase_barrier; }

}  // namespace assay::emulator
