// Happens-before: what barriers, fences and flags establish, and the question that races ask.
// Answers depend on the synchronisation that a kernel did, not on the order in which it was run.
#pragma once

#include "emulator/machine/machine.h"

namespace assay::emulator {

struct EarlierAccess {
  uint32_t block;
  uint32_t thread;
  Time time;
  bool is_read;
  bool in_shared;
};

inline EarlierAccess access_at(const GridRun& run, Epoch epoch) {
  return {run.block_at(epoch.time()), epoch.thread(), epoch.time(), false, true};
}

/// `cached` is for a load that a stale line in its multiprocessor's cache could serve. An
/// asynchronous access is ordered only before what comes after its completion.
bool is_ordered(const EarlierAccess& earlier, const Warp& warp, int lane, bool cached);

/// Whether a cached load is safe with no acquire, as CUDA's way to find the last block needs: a
/// ticket ordered it after `earlier`, and no cache held its line before that ticket was drawn.
bool is_ordered_by_ticket(const EarlierAccess& earlier, const Warp& warp, int lane,
                          Time first_cached);

/// Whether an asynchronous agent sees a write that is ordered before its issue.
bool crosses_proxies(const EarlierAccess& earlier, const Warp& warp, int lane);
/// Whether some lane of the warp runs after it, even if its effects are not visible there.
bool has_run_before(const EarlierAccess& earlier, const Warp& warp);
/// The same for whoever has these clocks, and for any lane of the earlier warp.
bool warp_has_run_before(const EarlierAccess& earlier, const ThreadClocks& view, int width);
/// Whether the warp comes after the start of that block.
bool has_heard_of(const Warp& warp, uint32_t block);

/// Tells `lanes`, and all that come after them, that the event has happened now.
void record_event(Warp& warp, Mask lanes, uint64_t key);
/// Those of `lanes` that come after such an event at `time` or later.
Mask lanes_after(const Warp& warp, Mask lanes, uint64_t key, Time time = 1);

/// A barrier of the whole block.
void order_block(ThreadBlock& block);
/// Gives the block's own view all that any of its threads knows.
void gather_views(ThreadBlock& block);
/// AMD's s_barrier. It orders only the accesses that each wave had waited for.
void order_completed(ThreadBlock& block);
/// bar.warp.sync among `lanes`.
void order_lanes(Warp& warp, Mask lanes);
/// A shuffle or a vote. It is no fence, but loads before it cannot see stores after it.
void order_reads(Warp& warp, Mask lanes);

/// All that these lanes have done or know of, for another to learn at a barrier.
ThreadClocks past_of(Warp& warp, Mask lanes);
/// The same, as a relaxed arrival tells it: only that it has run, and what a fence has released.
ThreadClocks relaxed_past_of(Warp& warp, Mask lanes);
void learn(Warp& warp, Mask lanes, const ThreadClocks& view);

void fence(Warp& warp, Mask lanes, const MemoryTraits& traits);
/// A lane's strong read of a flag.
void receive(Warp& warp, int lane, const MemoryTraits& traits, const Span& span);
/// A lane's step of a counter, whose result it uses.
void draw_ticket(Warp& warp, int lane, const Span& span);
/// A lane's strong write. A read-modify-write `adds` to what the flag tells.
void send(Warp& warp, int lane, const MemoryTraits& traits, const Span& span, bool adds);

}  // namespace assay::emulator
