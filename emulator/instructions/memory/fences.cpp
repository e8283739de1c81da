// Instructions that order memory and touch none: fences, the waits of a dependent launch, and
// AMD's s_waitcnt, which our HIP headers spell `waitcnt.shared n` and `waitcnt.global n`.
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/tensor_map.h"

namespace assay::emulator {
namespace {

void run_fence(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  fence(warp, lanes, step.detail->memory);
}

/// The mode is the state space, or generic for both.
void fence_proxies(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (!warp.run->settings.check_races) return;
  const auto space = static_cast<Space>(step.detail->mode);
  const VectorClock past = past_of(warp, lanes).observed;
  learn(warp, lanes,
        {.proxied_shared = space != Space::global ? past : VectorClock(),
         .proxied_global = space != Space::shared ? past : VectorClock()});
}

void acquire_tensor_map(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  record_event(warp, lanes, event_key(ClockEvent::tensor_map_fence));
}

void decode_proxy_fence(Decoder& decoder) {
  const uint32_t proxy =
      decoder.require({"async", "async::generic", "tensormap::generic", "alias"});
  decoder.code().orders_threads |= proxy != 3;
  const bool is_one_way = proxy == 1 || proxy == 2;
  const bool acquires = is_one_way && decoder.require({"acquire", "release"}) == 0;
  if (is_one_way) decoder.require({"cta", "cluster", "gpu", "sys"});
  if (proxy < 2) {
    const Space space = decoder.take_prefixed("sync_restrict") ? Space::shared : decoder.space();
    decoder.emit(fence_proxies, {}, {}).mode = static_cast<uint32_t>(space);
  } else if (acquires) {
    decoder.address(0, Space::generic);
    decoder.supported_if(decoder.immediate(1) == tensor_map_bytes);
    decoder.emit(acquire_tensor_map, {}, {});
  } else {
    decoder.emit(do_nothing, {}, {});
  }
}

void decode_fence(Decoder& decoder) {
  if (decoder.take("proxy")) return decode_proxy_fence(decoder);
  if (decoder.take("mbarrier_init")) {
    decoder.supported_if(decoder.take("release") && decoder.take("cluster"));
    // Any barrier of the cluster orders an initialisation here: CUTLASS leaves some unfenced.
    decoder.emit(do_nothing, {}, {});
    return;
  }
  // It is taken for a fence of every state space.
  decoder.take_prefixed("sync_restrict");
  decoder.code().orders_clusters |= decoder.has("cluster");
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
