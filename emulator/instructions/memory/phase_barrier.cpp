// mbarrier: barriers in shared memory that go through phases. Their state is kept beside the
// block, since the ISA leaves their 8 bytes opaque.
#include "emulator/instructions/memory/phase_barrier.h"

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/checks/phases.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/memory.h"

namespace assay::emulator {
namespace {

enum BarrierAction : uint32_t {
  initialize,
  invalidate,
  arrive,
  arrive_and_drop,
  expect_bytes,
  count_bytes,
  test_state,
  test_parity,
  arrive_after_copies,
};

// The inputs of a step, after the barrier's address.
enum BarrierInput { amount = 1, expected_bytes, must_not_complete };

constexpr uint32_t barrier_bytes = 8;
constexpr int pending_shift = 32;  ///< In a state, above the phase.
constexpr int64_t largest_count = (1 << 20) - 1;

[[noreturn]] void stop_at_barrier(Warp& warp, const DecodedInstruction& step, int lane,
                                  std::string_view deed) {
  stop_misused(warp, lane, step, FaultKind::barrier_divergence, deed);
}

PhaseBarrier& barrier_at(Warp& warp, const DecodedInstruction& step, const MemoryLocation& place,
                         int lane) {
  if (ThreadBlock* const owner = place.region->owner) {
    const auto found = owner->phase_barriers.find(place.offset);
    if (found != owner->phase_barriers.end()) return found->second;
  }
  stop_at_barrier(warp, step, lane, "uses an mbarrier that is not initialised");
}

/// After `cause` has changed one of its counts.
void advance_if_complete(Warp& warp, PhaseBarrier& barrier, const MemoryLocation& place,
                         Epoch cause) {
  GridRun& run = *warp.run;
  std::vector<Epoch>& causes = barrier.causes[0];
  if (run.settings.check_races && (causes.empty() || causes.back() != cause))
    causes.push_back(cause);
  barrier.awaits_an_agent |= is_async(cause.time());
  if (barrier.pending != 0 || barrier.transactions != 0) return;
  const bool took_time = std::exchange(barrier.awaits_an_agent, false);
  barrier.hidden_in_round = took_time ? run.round : 0;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  if (!run.settings.check_races) return;
  if (!took_time) check_not_overtaken(run, *place.region->owner, barrier, place.offset);
  barrier.waiters.clear();
  std::ranges::rotate(barrier.causes, barrier.causes.end() - 1);
  barrier.causes[0].clear();
  barrier.arriving.observed |= VectorClock(phase_key(place), run.tick());
  barrier.completed = {barrier.arriving, barrier.completed[0]};
}

void count_arrivals(Warp& warp, const DecodedInstruction& step, int lane, PhaseBarrier& barrier,
                    int64_t count) {
  if (count > barrier.pending)
    stop_at_barrier(warp, step, lane, "arrives at an mbarrier too often");
  barrier.pending -= count;
}

/// Makes the lane's copies an agent's, which the mbarrier or the lane's own wait completes.
Epoch hand_over_copies(Warp& warp, const DecodedInstruction& step, const MemoryLocation& place,
                       int lane) {
  std::vector<PendingCopy> copies;
  std::ranges::copy_if(warp.copies, std::back_inserter(copies),
                       [&](const PendingCopy& copy) { return has(copy.lanes, lane); });
  land_copies(warp, bit(lane), 0);
  warp.agents.handed_copies |= bit(lane);
  const uint64_t own_wait =
      event_key(ClockEvent::copy, warp.block->serial, warp.first_thread + lane);
  const AsyncOperation operation =
      start_operation(warp, lane, Agent::copy, {phase_key(place), own_wait});
  for (const PendingCopy& copy : copies) {
    AsyncAccess access(warp, *copy.step, operation);
    access.write({&warp.block->shared, copy.base + copy.pattern->deltas[lane]},
                 copy.pattern->bytes);
    for (const auto& [region, pattern, base] : copy.sources) {
      if (has(pattern->lanes, lane))
        access.read({region, base + pattern->deltas[lane]}, pattern->bytes);
    }
    access.finish();
  }
  return epoch_of(warp, step, operation);
}

/// These lanes name one barrier and one phase.
void test_phase(Warp& warp, const DecodedInstruction& step, const Span& span, Mask lanes) {
  const Detail& detail = *step.detail;
  const int first = first_lane(lanes);
  const MemoryLocation place{span.region, span.offset(first)};
  PhaseBarrier& barrier = barrier_at(warp, step, place, first);
  if (place.region->owner != warp.block)
    stop_at_barrier(warp, step, first, "waits at an mbarrier of another block");
  const size_t hidden = barrier.hidden_in_round == warp.run->round ? 1 : 0;
  const bool is_done = (((barrier.phase - hidden) ^ warp.get(detail.in[amount], first)) & 1) != 0;
  for (const int lane : each(lanes)) warp.set(detail.out[0], lane, is_done ? 1 : 0);
  if (!is_done) {
    warp.agents.failed_wait = {actor(warp, first, step).step, place.offset,
                               warp.first_thread + first};
    return note_poll(warp, Space::shared);
  }
  warp.agents.failed_wait = {};
  if (!warp.run->settings.check_races) return;
  note_read(
      warp, step,
      {span.region, warp.run->patterns.intern({}, lanes, barrier_bytes, warp.width), place.offset});
  const Epoch wait = epoch_of(warp, step, first);
  // A state comes from an arrival in that very phase.
  if (detail.mode == test_parity)
    check_not_early(warp, barrier.causes[2 + hidden], place.offset, wait);
  if (hidden == 0) barrier.waiters[warp.number] = wait;
  const ThreadClocks& completed = barrier.completed[hidden];
  if (detail.memory.acquires) return learn(warp, lanes, completed);
  learn(warp, lanes,
        {.awaiting_fence = completed.observed,
         .executed = completed.executed,
         .proxied_shared = completed.proxied_shared});
}

/// These lanes name one barrier.
void change_counts(Warp& warp, const DecodedInstruction& step, const Span& span, Mask lanes) {
  const Detail& detail = *step.detail;
  const MemoryLocation place{span.region, span.offset(first_lane(lanes))};
  PhaseBarrier& barrier = barrier_at(warp, step, place, first_lane(lanes));
  if (detail.mode == invalidate) {
    place.region->owner->phase_barriers.erase(place.offset);
    return;
  }
  const bool arrives = detail.mode != expect_bytes && detail.mode != count_bytes;
  const auto each_count = static_cast<int64_t>(warp.get(detail.in[amount], first_lane(lanes)));
  // Lanes that all arrive in one phase tell of their past together.
  const Mask together = detail.mode != arrive_after_copies &&
                                (!arrives || each_count * std::popcount(lanes) <= barrier.pending)
                            ? lanes
                            : 0;
  Epoch cause = epoch_of(warp, step, first_lane(lanes));
  for (const int lane : each(lanes)) {
    if (together == 0) cause = epoch_of(warp, step, lane);
    if (detail.mode == arrive_after_copies) cause = hand_over_copies(warp, step, place, lane);
    if (warp.run->settings.check_races && (together == 0 || lane == first_lane(together))) {
      const Mask tellers = together != 0 ? together : bit(lane);
      barrier.arriving |= arrives && detail.memory.releases ? past_of(warp, tellers)
                                                            : relaxed_past_of(warp, tellers);
    }
    warp.set(detail.out[0], lane,
             (barrier.phase & 1) | static_cast<uint64_t>(barrier.pending) << pending_shift);
    if (!arrives) {
      barrier.transactions += detail.mode == expect_bytes ? each_count : -each_count;
    } else {
      if (each_count == barrier.pending && warp.get(detail.in[must_not_complete], lane) != 0)
        stop_at_barrier(warp, step, lane, "completes a phase with an arrival that is .noComplete");
      count_arrivals(warp, step, lane, barrier, each_count);
      barrier.transactions += static_cast<int64_t>(warp.get(detail.in[expected_bytes], lane));
      if (detail.mode == arrive_and_drop) barrier.expected -= each_count;
    }
    advance_if_complete(warp, barrier, place, cause);
  }
}

void initialize_span(Warp& warp, const DecodedInstruction& step, const Span& span) {
  if (span.region->owner != warp.block) {
    stop_at_barrier(warp, step, first_lane(span.lanes()),
                    "puts an mbarrier outside the shared memory of its block");
  }
  admit_write(warp, step, span);
  define_bytes(span, span.lanes());
  Mask unchanged = 0;
  for (const int lane : each(span.lanes())) {
    const auto count = static_cast<int64_t>(warp.get(step.detail->in[amount], lane));
    if (count < 1 || count > largest_count) {
      stop_at_barrier(warp, step, lane,
                      fmt::format("gives an mbarrier the count {}, which is not from 1 to {}",
                                  count, largest_count));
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
    const bool tests = detail.mode == test_state || detail.mode == test_parity;
    if (!tests) note_read(warp, step, span);
    for (Mask rest = span.lanes(); rest != 0;) {
      const int first = first_lane(rest);
      Mask alike = 0;
      for (const int lane : each(rest)) {
        if (span.offset(lane) == span.offset(first) &&
            warp.get(detail.in[amount], lane) == warp.get(detail.in[amount], first))
          alike |= bit(lane);
      }
      (tests ? test_phase : change_counts)(warp, step, span, alike);
      rest &= ~alike;
    }
    warp.define(detail.out[0], span.lanes());
  });
}

void emit_action(Decoder& decoder, BarrierAction action, size_t address, Operand out, Operand value,
                 Operand bytes = zero) {
  const bool relaxed = decoder.choose({"relaxed", "release", "acquire"}) == 0;
  const Operand no_complete = decoder.constant(decoder.take("noComplete") ? 1 : 0);
  decoder.require({"b64"});
  decoder.code().orders_threads = true;
  decoder.code().has_relaxed_barriers |= relaxed;
  const MemoryTraits traits{.bytes = barrier_bytes,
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
    const std::array actions = {initialize, expect_bytes, count_bytes};
    const BarrierAction action = actions[decoder.require({"init", "expect_tx", "complete_tx"})];
    emit_action(decoder, action, 0, sink, decoder.source(1, b32));
  }
}

/// The issuing thread must come after the barrier's initialisation.
PhaseBarrier& barrier_for(Warp& warp, const DecodedInstruction& step, const MemoryLocation& place,
                          int lane) {
  PhaseBarrier& barrier = barrier_at(warp, step, place, lane);
  note_read(warp, step, span_at(warp, lane, place, barrier_bytes));
  return barrier;
}

}  // namespace

void decode_copy_arrival(Decoder& decoder) {
  decoder.require({"arrive"});
  note_agents(decoder.code());
  // Without .noinc it adds one to the pending count before it takes one away.
  emit_action(decoder, arrive_after_copies, 0, sink,
              decoder.constant(decoder.take("noinc") ? 1 : 0));
}

MemoryLocation locate_barrier(Warp& warp, const DecodedInstruction& step, int lane, Space space,
                              uint64_t address) {
  const MemoryLocation place =
      locate_address(warp, step, {.space = space, .bytes = barrier_bytes}, lane, address);
  if (place.region->owner == nullptr)
    stop_at_barrier(warp, step, lane, "uses an mbarrier that is not in shared memory");
  return place;
}

void complete_bytes(Warp& warp, const DecodedInstruction& step, const MemoryLocation& barrier,
                    const AsyncOperation& operation, uint32_t bytes) {
  const auto lane = static_cast<int>(operation.thread - warp.first_thread);
  PhaseBarrier& state = barrier_for(warp, step, barrier, lane);
  if (warp.run->settings.check_races) {
    const ThreadClocks past = past_of(warp, bit(lane));
    state.arriving.executed |= past.observed;
    state.arriving.executed |= past.executed;
  }
  state.transactions -= bytes;
  advance_if_complete(warp, state, barrier, epoch_of(warp, step, operation));
}

void arrive_after(Warp& warp, const DecodedInstruction& step, const MemoryLocation& barrier,
                  const AsyncOperation& operation) {
  const auto lane = static_cast<int>(operation.thread - warp.first_thread);
  PhaseBarrier& state = barrier_for(warp, step, barrier, lane);
  if (warp.run->settings.check_races) {
    state.arriving |= past_of(warp, bit(lane));
    state.arriving.observed |= VectorClock(operation.keys[0], operation.time + 1);
  }
  count_arrivals(warp, step, lane, state, 1);
  advance_if_complete(warp, state, barrier, epoch_of(warp, step, operation));
}

void add_phase_barrier_opcodes(Opcodes& table) { table["mbarrier"] = decode_phase_barrier; }

}  // namespace assay::emulator
