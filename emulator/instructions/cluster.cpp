// What the blocks of a cluster have between them: their addresses, their barrier, and the taking
// over of clusters that have not started.
#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/phase_barrier.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

/// With one block, the field is a part of the variable's number.
uint64_t rank_bits(const Warp& warp) { return warp.run->cluster_blocks > 1 ? rank_field : 0; }

void map_address(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  for (const Operand& operand : detail.in)
    require_defined(warp, step, operand, lanes, "an address");
  for (const int lane : each(lanes)) {
    // An address for a rank that the cluster lacks is a fault only once it is used.
    const uint64_t rank = std::min<uint64_t>(warp.get(detail.in[1], lane), most_cluster_blocks);
    warp.set(detail.out[0], lane,
             (warp.get(detail.in[0], lane) & ~rank_bits(warp)) | rank << rank_shift);
  }
  warp.define(detail.out[0], lanes);
}

void get_rank(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  require_defined(warp, step, detail.in[0], lanes, "an address");
  for (const int lane : each(lanes))
    warp.set(detail.out[0], lane, (warp.get(detail.in[0], lane) & rank_bits(warp)) >> rank_shift);
  warp.define(detail.out[0], lanes);
}

void arrive_in_cluster(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (const Mask again = lanes & warp.agents.at_cluster_barrier) {
    stop_misused(warp, first_lane(again), step, FaultKind::barrier_divergence,
                 "arrives at the cluster's barrier twice in one phase");
  }
  Cluster& cluster = *warp.block->cluster;
  if (warp.run->settings.check_races) {
    cluster.arriving |=
        step.detail->memory.releases ? past_of(warp, lanes) : relaxed_past_of(warp, lanes);
  }
  warp.agents.past_cluster_barrier &= ~lanes;
  warp.agents.at_cluster_barrier |= lanes;
  release_cluster(cluster);
}

bool has_cluster_arrived(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  return (lanes & ~warp.agents.past_cluster_barrier) == 0;
}

void pass_cluster_barrier(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  warp.agents.past_cluster_barrier &= ~lanes;
  learn(warp, lanes, warp.block->cluster->completed);
}

/// What a request to cancel writes, in 16 opaque bytes.
struct Cancellation {
  Dim3 first_block{0, 0, 0};
  uint32_t has_succeeded = 0;
};

/// The inputs are the response's address and the mbarrier's. A mode of 1 tells every block.
void try_to_cancel(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  Cluster& cluster = *warp.block->cluster;
  for (const Operand& address : detail.in)
    require_defined(warp, step, address, lanes, "an address");
  for (const int lane : each(lanes)) {
    const MemoryRequest request{
        .space = detail.memory.space, .bytes = sizeof(Cancellation), .writes = true};
    const MemoryLocation own =
        locate_address(warp, step, request, lane, warp.get(detail.in[0], lane));
    const MemoryLocation own_barrier =
        locate_barrier(warp, step, lane, detail.memory.space, warp.get(detail.in[1], lane));
    Cancellation response;
    if (cluster.cancellations_left > 0) {
      --cluster.cancellations_left;
      if (const std::optional<Dim3> first = warp.run->cancel_cluster()) response = {*first, 1};
    }
    const Mask ranks = detail.mode != 0 ? low_bits(static_cast<int>(warp.run->cluster_blocks))
                                        : bit(static_cast<int>(warp.block->rank));
    for (const uint32_t rank : each(ranks)) {
      const MemoryLocation to = in_block(warp, step, lane, own, rank);
      const MemoryLocation barrier = in_block(warp, step, lane, own_barrier, rank);
      const AsyncOperation operation =
          start_operation(warp, lane, Agent::store, {phase_key(barrier)});
      AsyncAccess access(warp, step, operation);
      access.write(to, sizeof response);
      access.finish();
      std::memcpy(to.data(), &response, sizeof response);
      to.region->set_states(to.offset, sizeof response, defined);
      if (warp.run->shadows != nullptr) clear_cells(*to.region, to.offset, sizeof response);
      complete_bytes(warp, step, barrier, operation, sizeof response);
    }
  }
}

void decode_cancellation_query(Decoder& decoder) {
  const auto [low, high] = decoder.halves(decoder.term(1));
  const std::array words = {low.narrowed(32), low.upper(), high.narrowed(32), high.upper()};
  const uint32_t query = decoder.require({"get_first_ctaid::x", "get_first_ctaid::y",
                                          "get_first_ctaid::z", "is_canceled", "get_first_ctaid"});
  const PtxType type = decoder.type();
  decoder.require({"b128"});
  if (query < words.size()) return decoder.move(decoder.result(0, type), words[query]);
  decoder.require({"v4"});
  const std::vector<PtxTerm> results = decoder.elements(0, words.size());
  for (size_t at = 0; at < words.size(); ++at)
    decoder.move(decoder.result(results[at], type), words[at]);
}

void decode_launch_control(Decoder& decoder) {
  if (decoder.take("query_cancel")) return decode_cancellation_query(decoder);
  for (const char* modifier : {"try_cancel", "async", "mbarrier::complete_tx::bytes", "b128"})
    decoder.require({modifier});
  const Space space = decoder.space();
  note_agents(decoder.code());
  Detail& detail =
      decoder.emit(try_to_cancel, {}, {decoder.address(0, space), decoder.address(1, space)});
  detail.memory.space = space;
  detail.mode = decoder.take("multicast::cluster::all") ? 1 : 0;
}

}  // namespace

void decode_cluster_barrier(Decoder& decoder) {
  decoder.code().orders_threads = true;
  // Lanes that come apart are still counted one by one.
  decoder.take("aligned");
  if (decoder.require({"arrive", "wait"}) == 0) {
    decoder.emit(arrive_in_cluster, {}, {}).memory.releases =
        decoder.choose({"relaxed", "release"}) != 0U;
    return;
  }
  decoder.take("acquire");
  decoder.emit(pass_cluster_barrier, {}, {}, Flow::blocking).is_ready = has_cluster_arrived;
}

void add_cluster_opcodes(Opcodes& table) {
  table["mapa"] = [](Decoder& decoder) {
    decoder.space();
    const PtxType type = decoder.type();
    decoder.emit(map_address, {decoder.result(0, type)},
                 {decoder.source(1, type), decoder.source(2, b32)});
  };
  table["getctarank"] = [](Decoder& decoder) {
    decoder.space();
    decoder.emit(get_rank, {decoder.result(0, b32)}, {decoder.source(1, decoder.type())});
  };
  table["clusterlaunchcontrol"] = decode_launch_control;
}

}  // namespace assay::emulator
