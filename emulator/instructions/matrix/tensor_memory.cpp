// The allocation of tensor memory, and its loads and stores.
#include "emulator/instructions/matrix/tensor_memory.h"

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/matrix/matrix.h"
#include "emulator/machine/async_access.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

constexpr int unit_columns = TensorMemory::unit_columns;

uint64_t uniform(Warp& warp, const DecodedInstruction& step, size_t input) {
  const Operand& operand = step.detail->in[input];
  require_defined(warp, step, operand, warp.all, "an operand of tcgen05");
  for (const int lane : each(warp.all)) {
    if (warp.get(operand, lane) == warp.get(operand, 0)) continue;
    stop_misused(warp, lane, step, FaultKind::barrier_divergence,
                 fmt::format("gives {} another operand than lane 0 does", step.detail->opcode));
  }
  return warp.get(operand, 0);
}

// An allocation's inputs are an address and the number of columns. Its mode is the group's size.

int columns_named(Warp& warp, const DecodedInstruction& step) {
  const uint64_t columns = uniform(warp, step, 1);
  if (columns < unit_columns || columns > tensor_columns || !std::has_single_bit(columns)) {
    stop_misused(warp, 0, step, FaultKind::crash,
                 fmt::format("names {} columns of tensor memory, which is no power of two from 32 "
                             "to 512",
                             columns));
  }
  return static_cast<int>(columns);
}

std::span<std::optional<Epoch>> units_at(TensorMemory& memory, int first, int columns) {
  return std::span(memory.units).subspan(first / unit_columns, columns / unit_columns);
}

std::optional<int> free_columns(TensorMemory& memory, int columns) {
  for (int first = 0; first < tensor_columns; first += columns) {
    if (std::ranges::none_of(units_at(memory, first, columns), &std::optional<Epoch>::has_value))
      return first;
  }
  return std::nullopt;
}

bool has_free_columns(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  TensorMemory& memory = warp.block->tensor;
  if (memory.permit.is_relinquished) {
    stop_misused(warp, 0, step, FaultKind::crash,
                 "allocates tensor memory after its block has relinquished the permit");
  }
  return free_columns(memory, columns_named(warp, step)).has_value();
}

void allocate_columns(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  TensorMemory& memory = warp.block->tensor;
  const int columns = columns_named(warp, step);
  const auto first = static_cast<uint32_t>(free_columns(memory, columns).value_or(0));
  ++memory.permit.allocations;
  std::ranges::fill(units_at(memory, static_cast<int>(first), columns), epoch_of(warp, step, 0));
  for (size_t lane = 0; lane < tensor_lanes; ++lane)
    memory.region.set_states(lane * tensor_lane_bytes + size_t{4} * first, size_t{4} * columns, 0);
  const MemoryRequest request{.space = step.detail->memory.space, .bytes = 4, .writes = true};
  const MemoryLocation result = locate_address(warp, step, request, 0, uniform(warp, step, 0));
  const Span span = span_at(warp, 0, result, sizeof first);
  order_lanes(warp, lanes);
  admit_write(warp, step, span);
  std::memcpy(result.data(), &first, sizeof first);
  define_bytes(span, span.lanes());
  if (warp.run->shadows != nullptr) clear_cells(*result.region, result.offset, sizeof first);
  note_write(warp, step, span, 0);
  order_lanes(warp, lanes);
}

bool has_pair_allocated(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  return std::ranges::all_of(blocks_of_group(warp, step, 0, 2), [&](const ThreadBlock* block) {
    return block->tensor.permit.allocations >= warp.block->tensor.permit.allocations;
  });
}

void meet_peer(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for (const ThreadBlock* block : blocks_of_group(warp, step, 0, 2))
    learn(warp, lanes, {.executed = VectorClock(block_key(block->serial), 1)});
}

/// For the checks it is a write, which every use must come before.
void release_columns(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const int columns = columns_named(warp, step);
  const int first = TensorAddress::of(uniform(warp, step, 0)).column / unit_columns * unit_columns;
  order_lanes(warp, lanes);
  for (int lane = 0; lane < tensor_lanes; ++lane) {
    const MemoryLocation row = locate_columns(warp, step, 0, *warp.block, {lane, first}, columns);
    note_write(warp, step, span_at(warp, 0, row, 4 * columns), 0);
  }
  std::ranges::fill(units_at(warp.block->tensor, first, columns), std::nullopt);
}

void relinquish_permit(Warp& warp, const DecodedInstruction& /*step*/, Mask /*lanes*/) {
  warp.block->tensor.permit.is_relinquished = true;
}

void decode_allocation(Decoder& decoder, uint32_t action) {
  const int group = read_group_size(decoder);
  if (action == 2) {
    decoder.emit(relinquish_permit, {}, {}, Flow::aligned);
    return;
  }
  decoder.require({"b32"});
  if (action == 1) {
    decoder.emit(release_columns, {}, {decoder.source(0, b32), decoder.source(1, b32)},
                 Flow::aligned);
    return;
  }
  const Space space = decoder.space();
  const std::vector<Operand> in = {decoder.address(0, space), decoder.source(1, b32)};
  decoder.emit(do_nothing, {}, {}, Flow::aligned);
  Detail& detail = decoder.emit(allocate_columns, {}, in, Flow::blocking);
  detail.is_ready = has_free_columns;
  detail.memory.space = space;
  if (group == 2) decoder.emit(meet_peer, {}, {}, Flow::blocking).is_ready = has_pair_allocated;
}

enum class MoveShape : uint8_t { of_32x32, of_16x64, of_16x128, of_16x256, of_16x32_twice };

/// Which lane and column of a load or a store one register of a thread has.
TensorAddress place_of_word(MoveShape shape, int thread, int word) {
  switch (shape) {
    case MoveShape::of_32x32: return {thread, word};
    case MoveShape::of_16x64: return {thread % 2 * 8 + thread / 4, 2 * word + thread / 2 % 2};
    case MoveShape::of_16x128: return {word % 2 * 8 + thread / 4, word / 2 * 4 + thread % 4};
    case MoveShape::of_16x256:
      return {word / 2 % 2 * 8 + thread / 4, word / 4 * 8 + thread % 4 * 2 + word % 2};
    case MoveShape::of_16x32_twice: break;
  }
  return {thread % 16, word};
}

uint64_t move_key(const Warp& warp, bool stores) {
  return event_key(stores ? ClockEvent::tensor_stores : ClockEvent::tensor_loads,
                   warp.block->serial, warp.number);
}

/// `part` is a whole word, or with a `shift` of 16 its upper half.
void load_part(Warp& warp, const DecodedInstruction& step, const Operand& word, int thread,
               const MemoryLocation& cell, uint32_t bytes, int shift) {
  uint32_t& value = warp.row(word.low)[thread];
  value = (shift == 0 ? 0 : value) | load_bytes(cell.data(), bytes) << shift;
  if (!cell.region->is_defined(cell.offset, bytes)) {
    Shadow undefined = load_shadow(warp, step, *cell.region, cell.offset, bytes);
    undefined.bits <<= shift;
    set_shadow(warp, word, thread, undefined |= shadow_of(warp, word, thread));
  }
  if (warp.run->shadows == nullptr) return;
  ShadowCells cells = cells_of(warp, word, thread);
  std::copy_n(load_cells(*cell.region, cell.offset, bytes).begin(), bytes / 2, &cells[shift / 16]);
  set_cells(warp, word, thread, cells);
}

void store_part(Warp& warp, const DecodedInstruction& step, const Operand& word, int thread,
                const MemoryLocation& cell, uint32_t bytes, int shift) {
  const uint32_t value = (warp.get(word, thread) >> shift) & low_bits(8 * static_cast<int>(bytes));
  std::memcpy(cell.data(), &value, sizeof value);
  Shadow undefined = shadow_of(warp, word, thread);
  undefined.bits = undefined.bits >> shift & low_bits(8 * static_cast<int>(bytes));
  store_shadow(warp, step, *cell.region, cell.offset, sizeof value, undefined);
  if (warp.run->shadows == nullptr) return;
  const ShadowCells cells = cells_leaving(warp, word, thread);
  store_cells(*cell.region, cell.offset, sizeof value,
              bytes == sizeof value ? cells : ShadowCells{cells[shift / 16]});
}

/// The inputs are the address, the columns between two halves, and a store's words. The mode is the
/// shape, and the memory's bytes are those that a register has in each column.
void move_columns(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const bool stores = detail.out.empty();
  const std::span<const Operand> words = stores ? std::span(detail.in).subspan(2) : detail.out;
  const auto shape = static_cast<MoveShape>(detail.mode);
  const TensorAddress first = TensorAddress::of(uniform(warp, step, 0));
  const int rows = shape == MoveShape::of_32x32 ? 32 : 16;
  const auto own = static_cast<int>(warp.number % 4) * partition_lanes;
  if (first.lane < own || first.lane + rows > own + partition_lanes) {
    stop_misused(
        warp, 0, step, FaultKind::out_of_bounds,
        fmt::format("reaches for lane {} of tensor memory, but its warp has lanes {} to {}",
                    first.lane, own, own + partition_lanes - 1));
  }
  const int parts = static_cast<int>(4 / detail.memory.bytes);
  const int count = static_cast<int>(words.size());
  const int columns = (place_of_word(shape, run_lanes - 1, count - 1).column + 1) * parts;
  const bool is_split = shape == MoveShape::of_16x32_twice;
  order_lanes(warp, lanes);
  AsyncAccess access(warp, step,
                     start_operation(warp, 0, stores ? Agent::tensor_store : Agent::tensor_load,
                                     {move_key(warp, stores)}));
  std::array<MemoryLocation, 2> starts;
  for (int half = 0; half < (is_split ? 2 : 1); ++half) {
    const int column = first.column + half * static_cast<int>(warp.get(detail.in[1], 0));
    starts[half] = locate_columns(warp, step, 0, *warp.block, {first.lane, column}, columns);
    for (int64_t row = 0; row < rows; ++row) {
      const MemoryLocation place = starts[half] + row * tensor_lane_bytes;
      stores ? access.write(place, 4 * columns) : access.read(place, 4 * columns);
    }
  }
  access.finish();
  warp.run->report.counters.async_work += uint64_t{4} * count;
  for (int word = 0; word < count; ++word) {
    if (!stores) warp.define(words[word], lanes);
    for (int thread = 0; thread < run_lanes; ++thread) {
      const auto [row, column] = place_of_word(shape, thread, word);
      for (int part = 0; part < parts; ++part) {
        const MemoryLocation cell = starts[is_split ? thread / 16 : 0] +
                                    (row * tensor_lane_bytes + 4 * (column * parts + part));
        (stores ? store_part : load_part)(warp, step, words[word], thread, cell,
                                          detail.memory.bytes, 16 * part);
      }
    }
  }
  order_lanes(warp, lanes);
}

void decode_column_move(Decoder& decoder, bool stores) {
  const uint32_t shape = decoder.require({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"});
  const int repeats = 1 << decoder.require({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  const bool is_split = static_cast<MoveShape>(shape) == MoveShape::of_16x32_twice;
  const int count = repeats * std::array{1, 1, 2, 4, 1}[shape];
  decoder.supported_if(!decoder.has("red"));
  decoder.require({"b32"});
  std::vector<Operand> in = {decoder.address(stores ? 0 : 1, Space::generic).narrowed(32),
                             is_split ? decoder.source(stores ? 1 : 2, b32) : zero};
  std::vector<Operand> words =
      fragment(decoder, stores ? (is_split ? 2 : 1) : 0, b32, count, !stores);
  if (stores) std::ranges::copy(std::exchange(words, {}), std::back_inserter(in));
  Detail& detail = moves_shadows(decoder.emit(move_columns, words, in, Flow::aligned));
  detail.mode = shape;
  detail.memory = {.bytes = decoder.take(stores ? "unpack::16b" : "pack::16b") ? 2U : 4U,
                   .loads = !stores};
}

void wait_for_moves(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  record_event(warp, lanes, move_key(warp, step.detail->mode != 0));
}

/// Barriers order tcgen05 instructions here with no fence, as they do in what Triton generates. It
/// is left to make a relaxed mbarrier do so too.
void fence_tensor_work(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (warp.run->code.has_relaxed_barriers) fence(warp, lanes, step.detail->memory);
}

void decode_tensor_instruction(Decoder& decoder) {
  note_agents(decoder.code());
  decoder.code().has_tensor_memory = true;
  if (decoder.take("mma")) return decode_tensor_product(decoder);
  if (decoder.take("cp")) return decode_tensor_copy(decoder);
  if (decoder.take("commit")) return decode_tensor_commit(decoder);
  if (const auto side = decoder.choose({"fence::before_thread_sync", "fence::after_thread_sync"})) {
    decoder.emit(fence_tensor_work, {}, {}).memory = {
        .strength = Strength::block, .acquires = *side == 1, .releases = *side == 0};
    return;
  }
  for (const char* modifier : {"sync", "aligned"}) decoder.require({modifier});
  if (const auto action = decoder.choose({"alloc", "dealloc", "relinquish_alloc_permit"}))
    return decode_allocation(decoder, *action);
  if (const auto kind = decoder.choose({"wait::ld", "wait::st"})) {
    decoder.emit(wait_for_moves, {}, {}, Flow::aligned).mode = *kind;
    return;
  }
  decode_column_move(decoder, decoder.require({"ld", "st"}) == 1);
}

}  // namespace

MemoryLocation locate_columns(Warp& warp, const DecodedInstruction& step, int lane,
                              ThreadBlock& block, TensorAddress first, int columns) {
  for (int unit = first.column / unit_columns; unit * unit_columns < first.column + columns;
       ++unit) {
    if (first.lane < tensor_lanes && unit < std::ssize(block.tensor.units) &&
        block.tensor.units[unit])
      continue;
    stop(warp, lane, step, FaultKind::out_of_bounds, Ending::illegal_address,
         fmt::format("out of bounds in tensor memory: {} uses lane {}, column {}, which is not "
                     "allocated",
                     thread_text(*warp.run, actor(warp, lane, step)), first.lane,
                     std::max(first.column, unit * unit_columns)));
  }
  return {&block.tensor.region, first.lane * tensor_lane_bytes + 4 * first.column};
}

std::vector<ThreadBlock*> blocks_of_group(Warp& warp, const DecodedInstruction& step, int lane,
                                          int count) {
  if (count == 1) return {warp.block};
  const auto& blocks = warp.block->cluster->blocks;
  if (blocks.size() % 2 != 0) {
    stop_misused(warp, lane, step, FaultKind::crash,
                 "uses .cta_group::2 in a cluster that has an odd number of blocks");
  }
  return {blocks[warp.block->rank & ~1U].get(), blocks[warp.block->rank | 1].get()};
}

int read_group_size(Decoder& decoder) {
  return 1 + static_cast<int>(decoder.require({"cta_group::1", "cta_group::2"}));
}

void add_tensor_memory_opcodes(Opcodes& table) { table["tcgen05"] = decode_tensor_instruction; }

}  // namespace assay::emulator
