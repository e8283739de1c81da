// Instructions that order memory and touch none: fences, the waits of a dependent launch, and
// AMD's s_waitcnt, which our HIP headers spell `waitcnt.shared n` and `waitcnt.global n`.
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

void run_fence(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  fence(warp, lanes, step.detail->memory);
}

void fence_global_proxies(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  record_event(warp, lanes, event_key(ClockEvent::proxy_fence, warp.block->serial));
}

void order_nothing(Warp& /*warp*/, const DecodedInstruction& /*step*/, Mask /*lanes*/) {}

void decode_proxy_fence(Decoder& decoder) {
  const bool is_async = decoder.require({"async", "alias"}) == 0;
  const bool covers_global = is_async && decoder.space() != Space::shared;
  decoder.emit(covers_global ? fence_global_proxies : order_nothing, {}, {});
}

void decode_fence(Decoder& decoder) {
  if (decoder.take("proxy")) return decode_proxy_fence(decoder);
  if (decoder.take("mbarrier_init")) {
    // It is for the other blocks of a cluster, and there are none.
    decoder.supported_if(decoder.take("release") && decoder.take("cluster"));
    decoder.emit(order_nothing, {}, {});
    return;
  }
  const auto order = decoder.choose({"acquire", "release", "acq_rel", "sc"});
  const bool wide = decoder.require({"cta", "cluster", "gl", "gpu", "sys"}) >= 2;
  decoder.code().orders_threads = true;
  decoder.code().orders_blocks |= wide;
  decoder.emit(run_fence, {}, {}).memory = {.strength = wide ? Strength::device : Strength::block,
                                            .acquires = order != 1U,
                                            .releases = order != 0U};
}

void wait_for_dependency(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  warp.block->waited_for_dependency = true;
  record_event(warp, lanes, event_key(ClockEvent::dependency_wait));
}

/// The first thread to come here speaks for its whole block.
void launch_dependents(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  warp.run->report.usage.triggers = true;
  warp.block->triggered_before_wait |=
      lanes_after(warp, lanes, event_key(ClockEvent::dependency_wait)) != lanes;
}

void decode_dependency(Decoder& decoder) {
  const bool waits = decoder.require({"wait", "launch_dependents"}) == 0;
  decoder.code().orders_threads |= waits;
  decoder.emit(waits ? wait_for_dependency : launch_dependents, {}, {});
}

template <Time MemoryTimes::*memory>
void wait_for_count(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (warp.get(step.detail->in[0], first_lane(lanes)) == 0) {
    warp.completed.*memory = warp.run->tick();
  } else {
    warp.run->partial_wait = &step;
  }
}

void decode_wait_count(Decoder& decoder) {
  const bool shared = decoder.require({"shared", "global"}) == 0;
  decoder.emit(shared ? wait_for_count<&MemoryTimes::shared> : wait_for_count<&MemoryTimes::global>,
               {}, {decoder.source(0, b32)});
}

}  // namespace

void add_fence_opcodes(Opcodes& table) {
  table["membar"] = table["fence"] = decode_fence;
  table["griddepcontrol"] = decode_dependency;
  table["waitcnt"] = decode_wait_count;
}

}  // namespace assay::emulator
