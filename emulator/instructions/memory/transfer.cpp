#include "emulator/instructions/memory/transfer.h"

#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/memory/phase_barrier.h"

namespace assay::emulator {
namespace {

/// The bytes of a NaN in every float type.
constexpr std::array nan_fill = {std::byte{0xf7}, std::byte{0x7f}};

void reduce_piece(Warp& warp, const DecodedInstruction& step, const BulkTransfer& transfer,
                  AtomicOperation operation, const TransferPiece& piece) {
  const uint32_t size = transfer.type.bits / 8;
  for (uint32_t at = 0; at < piece.bytes; at += size) {
    const MemoryLocation to = piece.to + at;
    const MemoryLocation from = piece.from + at;
    const uint64_t old = load_bytes(to.data(), size);
    const uint64_t given = load_bytes(from.data(), size);
    const uint64_t value = combine(operation, transfer.type, old, given, 0, to.region->space);
    Shadow undefined = load_shadow(warp, step, *to.region, to.offset, size);
    undefined |= load_shadow(warp, step, *from.region, from.offset, size);
    store_shadow(warp, step, *to.region, to.offset, size, undefined.smeared());
    if (warp.run->shadows != nullptr) {
      ShadowCells cells;
      cells.fill({.trust = Trust::lost});
      if (operation == AtomicOperation::add && transfer.type.is_float()) {
        cells =
            sum_of_cells(warp, step, transfer.type, {old, load_cells(*to.region, to.offset, size)},
                         {given, load_cells(*from.region, from.offset, size)}, value);
      }
      store_cells(*to.region, to.offset, size, cells);
    }
    std::memcpy(to.data(), &value, size);
  }
}

void convert_floats(const BulkTransfer& transfer, const TransferPiece& piece) {
  for (uint32_t at = 0; at < piece.bytes; at += sizeof(float)) {
    auto bits = static_cast<uint32_t>(load_bytes(piece.to.data() + at, sizeof(float)));
    if (transfer.flushes && (bits & 0x7f800000) == 0) bits &= 0x80000000;
    if (transfer.type.kind == Kind::tf32)
      bits = encode(std::bit_cast<float>(bits), format_of(Kind::tf32), RoundingMode::nearest) << 13;
    std::memcpy(piece.to.data() + at, &bits, sizeof bits);
  }
}

void move_pieces(Warp& warp, const DecodedInstruction& step, const BulkTransfer& transfer) {
  const GridRun& run = *warp.run;
  for (const TransferPiece& piece : transfer.pieces) {
    if (transfer.reduction) {
      reduce_piece(warp, step, transfer, *transfer.reduction, piece);
      continue;
    }
    if (piece.bytes > 0) move_bytes(run, piece.to, piece.from, piece.bytes);
    if (transfer.flushes || transfer.type.kind == Kind::tf32) convert_floats(transfer, piece);
    if (piece.filled + piece.padding == 0) continue;
    const MemoryLocation rest = piece.to + piece.bytes;
    for (uint32_t at = 0; at < piece.filled; ++at)
      rest.data()[at] = transfer.fills_with_nan ? nan_fill[at % 2] : std::byte{0};
    rest.region->set_states(rest.offset, piece.filled, defined);
    rest.region->set_states(rest.offset + piece.filled, piece.padding, 0);
    if (run.shadows != nullptr) clear_cells(*rest.region, rest.offset, piece.filled);
  }
}

void note_sources(Warp& warp, const DecodedInstruction& step, const BulkTransfer& transfer,
                  const AsyncOperation& operation) {
  AsyncAccess access(warp, step, operation);
  for (const TransferPiece& piece : transfer.pieces) {
    if (piece.bytes > 0) access.read(piece.from, piece.bytes);
  }
  access.finish();
}

void note_destinations(Warp& warp, const DecodedInstruction& step, const BulkTransfer& transfer,
                       const AsyncOperation& operation) {
  AsyncAccess access(warp, step, operation);
  for (const TransferPiece& piece : transfer.pieces) {
    const bool is_unchanged = piece.to.region->space == Space::global && !transfer.reduction &&
                              warp.run->symbols == nullptr &&
                              std::memcmp(piece.to.data(), piece.from.data(), piece.bytes) == 0;
    access.write(piece.to, piece.bytes + piece.filled + piece.padding, is_unchanged);
  }
  access.finish();
}

Strength strength_of(const BulkTransfer& transfer) {
  return transfer.reduction ? Strength::device : Strength::weak;
}

uint64_t group_key(const Warp& warp, int lane, ClockEvent event) {
  return event_key(event, warp.block->serial, warp.first_thread + lane);
}

}  // namespace

void transfer_to_barrier(Warp& warp, const DecodedInstruction& step, int lane,
                         const BulkTransfer& transfer, const MemoryLocation& barrier) {
  AsyncOperation operation = start_operation(warp, lane, Agent::bulk_copy, {phase_key(barrier)});
  note_sources(warp, step, transfer, operation);
  operation.strength = strength_of(transfer);
  note_destinations(warp, step, transfer, operation);
  move_pieces(warp, step, transfer);
  uint32_t bytes = 0;
  for (const TransferPiece& piece : transfer.pieces) bytes += piece.bytes + piece.filled;
  complete_bytes(warp, step, barrier, operation, bytes);
}

void transfer_in_group(Warp& warp, const DecodedInstruction& step, int lane,
                       const BulkTransfer& transfer) {
  warp.agents.bulk_groups.try_emplace(lane);
  note_sources(warp, step, transfer,
               start_operation(warp, lane, Agent::bulk_store,
                               {group_key(warp, lane, ClockEvent::bulk_reads)}));
  note_destinations(
      warp, step, transfer,
      start_operation(warp, lane, Agent::bulk_store,
                      {group_key(warp, lane, ClockEvent::bulk_writes)}, strength_of(transfer)));
  move_pieces(warp, step, transfer);
}

void commit_bulk_group(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  for (auto& [lane, commits] : warp.agents.bulk_groups) {
    if (has(lanes, lane)) commits.push_back(warp.run->tick());
  }
}

void wait_for_bulk_groups(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for (const auto& [lane, commits] : warp.agents.bulk_groups) {
    const uint64_t pending = warp.get(step.detail->in[0], lane);
    if (!has(lanes, lane) || commits.size() <= pending) continue;
    const Time commit = commits[commits.size() - 1 - pending];
    VectorClock done(group_key(warp, lane, ClockEvent::bulk_reads), commit);
    if (step.detail->mode == 0)
      done |= VectorClock(group_key(warp, lane, ClockEvent::bulk_writes), commit);
    learn(warp, bit(lane), {.observed = done});
  }
}

}  // namespace assay::emulator
