#include "emulator/instructions/memory/bulk_copy.h"

#include "emulator/checks/findings.h"
#include "emulator/instructions/memory/phase_barrier.h"
#include "emulator/instructions/memory/tensor_box.h"
#include "emulator/instructions/memory/transfer.h"

namespace assay::emulator {
namespace {

constexpr uint32_t bulk_piece_bytes = 16;
constexpr uint32_t box_alignment = 128;

// The inputs of a copy. One of a tensor has its map in the place of the tensor's address, and its
// coordinates and then its filter's offsets in the place of the size and the mask of bytes.
enum BulkInput { bulk_to, bulk_from, bulk_barrier, bulk_ranks, bulk_size, bulk_byte_mask };

/// What a copy's modifiers say. It is kept in the step's mode.
struct BulkForm {
  bool loads : 1 = false;  ///< Into shared memory.
  bool from_shared : 1 = false;
  bool multicasts : 1 = false;
  bool signals_a_pair : 1 = false;
  bool reduces : 1 = false;
  AtomicOperation reduction : 4 = AtomicOperation::add;
  uint8_t axes = 0;
  BoxMode box = BoxMode::tile;
};

static_assert(sizeof(BulkForm) == sizeof(uint32_t));

BulkForm form_of(const DecodedInstruction& step) {
  BulkForm form;
  std::memcpy(static_cast<void*>(&form), &step.detail->mode, sizeof form);
  return form;
}

BulkTransfer run_of_bytes(Warp& warp, const DecodedInstruction& step, int lane) {
  const BulkForm form = form_of(step);
  const auto input = [&](BulkInput which) { return warp.get(step.detail->in[which], lane); };
  const auto bytes = static_cast<uint32_t>(input(bulk_size));
  if (bytes % bulk_piece_bytes != 0) {
    stop(warp, lane, step, FaultKind::misaligned, Ending::misaligned_address,
         fmt::format("a bulk copy of {} bytes is not a multiple of 16", bytes));
  }
  BulkTransfer transfer{.type = step.detail->type};
  if (bytes == 0) return transfer;
  const auto locate_side = [&](BulkInput side, bool is_shared) {
    const MemoryRequest request{.space = is_shared ? Space::shared : Space::global,
                                .bytes = bytes,
                                .writes = side == bulk_to,
                                .alignment = bulk_piece_bytes};
    return locate_address(warp, step, request, lane, input(side));
  };
  const MemoryLocation to = locate_side(bulk_to, form.loads);
  const MemoryLocation from = locate_side(bulk_from, form.from_shared);
  const Mask wanted = input(bulk_byte_mask);
  for (uint32_t at = 0; at < bytes; at += bulk_piece_bytes) {
    if (wanted == low_bits(bulk_piece_bytes)) {
      transfer.pieces.push_back({to + at, from + at, bulk_piece_bytes});
    } else {
      for (const int byte : each(wanted))
        transfer.pieces.push_back({to + at + byte, from + at + byte, 1});
    }
  }
  return transfer;
}

PtxType type_of(MapElement element) {
  constexpr std::array names = {"u8",  "u16", "u32", "s32",  "u64",  "s64", "f16",
                                "f32", "f32", "f64", "bf16", "tf32", "tf32"};
  const auto number = static_cast<size_t>(element);
  return type_named(number < names.size() ? names[number] : "u8").value_or(b32);
}

BoxRequest box_request(Warp& warp, const DecodedInstruction& step, int lane, const TensorMap& map) {
  const BulkForm form = form_of(step);
  const auto refuse = [&](FaultKind kind, const std::string& deed) {
    stop_misused(warp, lane, step, kind, deed);
  };
  if (form.axes != map.last_axis + 1 ||
      (form.box == BoxMode::columns) != (map.mode == TensorMap::Mode::columns) ||
      (form.box == BoxMode::four_rows && map.box[1] != 1))
    refuse(FaultKind::crash,
           fmt::format("gives {} a tensor map of another rank or mode", step.detail->opcode));
  BoxRequest request{form.box};
  const size_t count = form.box == BoxMode::four_rows ? 5 : form.axes;
  for (const Operand& operand : std::span(step.detail->in).subspan(bulk_size)) {
    if (request.coordinates.size() < count) {
      request.coordinates.push_back(sign_extend(warp.get(operand, lane), 32));
    } else {
      request.filter_offsets.push_back(static_cast<int64_t>(warp.get(operand, lane)));
    }
  }
  const int64_t first = request.coordinates[0];
  if (map.is_padded() ? first % 128 != 0 : first * map.element_bits() % 128 != 0) {
    refuse(FaultKind::misaligned,
           fmt::format("starts a box at element {} of its row, which is not aligned to 16 bytes",
                       first));
  }
  if (!form.loads && std::ranges::min(request.coordinates) < 0)
    refuse(FaultKind::out_of_bounds, "stores a box that starts at a negative coordinate");
  if (map.is_padded() && !form.loads) stop_lacking(*warp.run, step, "stores of padded elements");
  return request;
}

BulkTransfer box_of_tensor(Warp& warp, const DecodedInstruction& step, int lane) {
  const BulkForm form = form_of(step);
  const std::vector<Operand>& in = step.detail->in;
  const TensorMap map =
      load_tensor_map(warp, step, lane, warp.get(in[form.loads ? bulk_from : bulk_to], lane));
  const std::vector<BoxPiece> pieces = pieces_of_box(map, box_request(warp, step, lane, map));
  const MemoryRequest whole{.space = Space::shared,
                            .bytes = static_cast<uint32_t>(bulk_piece_bytes * pieces.size()),
                            .writes = form.loads,
                            .alignment = box_alignment};
  const MemoryLocation start =
      locate_address(warp, step, whole, lane, warp.get(in[form.loads ? bulk_to : bulk_from], lane));
  BulkTransfer transfer{.type = type_of(map.element), .fills_with_nan = map.fills_with_nan != 0};
  if (!form.loads && transfer.type.kind == Kind::tf32) transfer.type = f32;
  transfer.flushes = form.loads && (map.element == MapElement::float32_flushed ||
                                    map.element == MapElement::tf32_flushed);
  const SwizzleMode swizzle = map.swizzle();
  const bool flips = map.atomicity == TensorMap::Atomicity::of_32_flipped;
  const uint32_t step_bytes = flips ? 8 : piece_bytes_of(map);
  transfer.pieces.reserve(pieces.size());
  for (const BoxPiece& piece : pieces) {
    for (uint32_t part = 0; part < piece_bytes_of(map); part += step_bytes) {
      uint32_t offset = swizzle(start.offset + piece.shared_offset + part);
      if (flips && offset / 128 % 2 != 0) offset ^= 8;
      const uint32_t bytes = std::min(piece.bytes - std::min(piece.bytes, part), step_bytes);
      if (offset + (flips ? 8 : 16) > start.region->size)
        stop_misused(warp, lane, step, FaultKind::out_of_bounds,
                     "swizzles past shared memory's end");
      const MemoryLocation shared{start.region, offset};
      const MemoryRequest request{
          .space = Space::global, .bytes = bytes, .writes = !form.loads, .alignment = 1};
      const MemoryLocation global =
          bytes == 0 ? MemoryLocation{}
                     : locate_address(warp, step, request, lane, piece.address + part);
      if (form.loads) {
        transfer.pieces.push_back(
            {shared, global, bytes, step_bytes - bytes, bulk_piece_bytes - piece_bytes_of(map)});
      } else if (bytes > 0) {
        transfer.pieces.push_back({global, shared, bytes});
      }
    }
  }
  return transfer;
}

void load_for_lane(Warp& warp, const DecodedInstruction& step, int lane, BulkTransfer transfer) {
  const BulkForm form = form_of(step);
  const std::vector<Operand>& in = step.detail->in;
  const MemoryLocation barrier =
      locate_barrier(warp, step, lane, Space::shared, warp.get(in[bulk_barrier], lane));
  const uint32_t barrier_rank = barrier.region->owner->rank;
  if (!form.multicasts) {
    const uint32_t rank =
        transfer.pieces.empty() ? barrier_rank : transfer.pieces[0].to.region->owner->rank;
    if ((rank ^ barrier_rank) > (form.signals_a_pair ? 1 : 0)) {
      stop_misused(warp, lane, step, FaultKind::barrier_divergence,
                   "copies into one block, and names an mbarrier of another");
    }
    return transfer_to_barrier(warp, step, lane, transfer, barrier);
  }
  for (const uint32_t rank : each(warp.get(in[bulk_ranks], lane))) {
    MemoryRegion* const shared = in_block(warp, step, lane, barrier, rank).region;
    for (TransferPiece& piece : transfer.pieces) piece.to.region = shared;
    const uint32_t signalled = form.signals_a_pair ? (rank & ~1U) | (barrier_rank & 1) : rank;
    transfer_to_barrier(warp, step, lane, transfer, in_block(warp, step, lane, barrier, signalled));
  }
}

void copy_in_bulk(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const BulkForm form = form_of(step);
  for (const Operand& operand : step.detail->in)
    require_defined(warp, step, operand, lanes, "a bulk copy");
  for (const int lane : each(lanes)) {
    BulkTransfer transfer = (form.axes > 0 ? box_of_tensor : run_of_bytes)(warp, step, lane);
    if (form.reduces) transfer.reduction = AtomicOperation{form.reduction};
    if (form.loads) {
      load_for_lane(warp, step, lane, std::move(transfer));
    } else {
      transfer_in_group(warp, step, lane, transfer);
    }
  }
}

BulkForm read_form(Decoder& decoder) {
  BulkForm form{.reduces = decoder.take("reduce")};
  if (form.reduces) form.reduction = read_atomic_operation(decoder);
  const Space to = decoder.space();
  const Space from = decoder.space();
  form.loads = to == Space::shared;
  form.from_shared = from == Space::shared;
  decoder.supported_if((form.loads || to == Space::global) &&
                       (form.from_shared || (form.loads && from == Space::global)));
  decoder.require({form.loads ? "mbarrier::complete_tx::bytes" : "bulk_group"});
  form.multicasts = decoder.take("multicast::cluster");
  form.signals_a_pair = decoder.choose({"cta_group::1", "cta_group::2"}) == 1U;
  if (!decoder.take("tensor")) return form;
  form.axes = 1 + decoder.require({"1d", "2d", "3d", "4d", "5d"});
  const uint32_t mode =
      decoder.choose({"tile", "tile::gather4", "tile::scatter4", "im2col", "im2col_no_offs"})
          .value_or(0);
  form.box = static_cast<BoxMode>((mode + 1) / 2);
  decoder.supported_if(form.loads != form.from_shared);
  return form;
}

void decode_start_in_bulk(Decoder& decoder) {
  const BulkForm form = read_form(decoder);
  const bool has_tensor = form.axes > 0;
  const Space outer = has_tensor ? Space::generic : Space::global;
  std::vector<Operand> in(bulk_size);
  in[bulk_to] = decoder.address(0, form.loads ? Space::shared : outer);
  in[bulk_from] = decoder.address(1, form.from_shared ? Space::shared : outer);
  size_t next = 2;
  if (has_tensor) {
    const PtxTerm& tensor = decoder.term(form.loads ? 1 : 0);
    const size_t count = form.box == BoxMode::four_rows ? 5 : form.axes;
    if (tensor.items.size() != 1 || tensor.items[0].items.size() != count)
      decoder.reject(tensor.place, fmt::format("expected a tensor map and {} coordinates", count));
    for (const PtxTerm& term : tensor.items[0].items) in.push_back(decoder.source(term, b32));
  } else {
    in.push_back(decoder.source(next++, b32));
  }
  if (form.loads) in[bulk_barrier] = decoder.address(next++, Space::shared);
  if (form.loads && form.box == BoxMode::columns) {
    for (const PtxTerm& term : decoder.elements(next++, form.axes - 2U))
      in.push_back(decoder.source(term, b16));
  }
  if (form.multicasts) in[bulk_ranks] = decoder.source(next++, b16);
  const bool has_mask = decoder.take("cp_mask");
  if (decoder.take("L2::cache_hint") && decoder.count() > next + (has_mask ? 1 : 0))
    decoder.source(next++, b64);
  if (!has_tensor)
    in.push_back(has_mask ? decoder.source(next, b16) : decoder.constant(low_bits(16)));
  note_agents(decoder.code());
  Detail& detail = moves_shadows(decoder.emit(copy_in_bulk, {}, std::move(in)));
  detail.memory = {.strength = form.reduces ? Strength::device : Strength::weak,
                   .uncached = true,
                   .reads_map = has_tensor};
  std::memcpy(&detail.mode, &form, sizeof form);
  if (form.reduces && !has_tensor) {
    detail.type = decoder.type();
    decoder.take("noftz");
    decoder.supported_if(detail.type.bits >= 16 && detail.type.bits <= 64);
  }
}

void decode_bulk_prefetch(Decoder& decoder) {
  while (decoder.take_prefixed("")) {
  }
  decoder.term(decoder.count() - 1);
  decoder.emit(do_nothing, {}, {});
}

/// The inputs are the address, the mbarrier's, and the values.
void store_to_barrier(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const BulkForm form = form_of(step);
  const uint32_t size = detail.type.bits / 8;
  const auto bytes = static_cast<uint32_t>(size * (detail.in.size() - 2));
  for (const Operand& address : std::span(detail.in).first(2))
    require_defined(warp, step, address, lanes, "an address");
  for (const int lane : each(lanes)) {
    const MemoryLocation to =
        locate_address(warp, step, {.space = detail.memory.space, .bytes = bytes, .writes = true},
                       lane, warp.get(detail.in[0], lane));
    const MemoryLocation barrier =
        locate_barrier(warp, step, lane, detail.memory.space, warp.get(detail.in[1], lane));
    if (to.region != barrier.region) {
      stop_misused(warp, lane, step, FaultKind::barrier_divergence,
                   "stores into one block, and names an mbarrier of another");
    }
    const AsyncOperation operation =
        start_operation(warp, lane, Agent::store, {phase_key(barrier)},
                        form.reduces ? Strength::device : Strength::weak);
    AsyncAccess access(warp, step, operation);
    access.write(to, bytes);
    access.finish();
    for (uint32_t at = 0; at < bytes; at += size) {
      const Operand& given = detail.in[2 + at / size];
      uint64_t value = warp.get(given, lane);
      Shadow undefined = shadow_of(warp, given, lane);
      if (form.reduces) {
        value = combine(form.reduction, detail.type, load_bytes(to.data(), size), value, 0,
                        Space::shared);
        undefined = (undefined |= load_shadow(warp, step, *to.region, to.offset, size)).smeared();
      }
      std::memcpy(to.data() + at, &value, size);
      store_shadow(warp, step, *to.region, to.offset + at, size, undefined);
      if (warp.run->shadows != nullptr)
        store_cells(*to.region, to.offset + at, size, cells_leaving(warp, given, lane));
    }
    complete_bytes(warp, step, barrier, operation, bytes);
  }
}

void fill_with_zeros(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  for (const Operand& operand : detail.in) require_defined(warp, step, operand, lanes, "st.bulk");
  for (const int lane : each(lanes)) {
    const auto bytes =
        static_cast<uint32_t>(std::min<uint64_t>(warp.get(detail.in[1], lane), 1 << 24));
    const MemoryLocation to = locate_address(
        warp, step, {.space = detail.memory.space, .bytes = bytes, .writes = true, .alignment = 8},
        lane, warp.get(detail.in[0], lane));
    if (bytes % 8 != 0 || to.region->owner != warp.block) {
      stop_misused(warp, lane, step, FaultKind::misaligned,
                   "gives st.bulk no multiple of 8 bytes of its block's shared memory");
    }
    if (bytes == 0) continue;
    const Span span = span_at(warp, lane, to, bytes);
    admit_write(warp, step, span);
    std::memset(to.data(), 0, bytes);
    to.region->set_states(to.offset, bytes, defined);
    if (warp.run->shadows != nullptr) clear_cells(*to.region, to.offset, bytes);
    note_write(warp, step, span, 0);
  }
}

}  // namespace

void decode_bulk_copy(Decoder& decoder) {
  if (decoder.take("prefetch")) return decode_bulk_prefetch(decoder);
  if (decoder.take("commit_group")) {
    decoder.emit(commit_bulk_group, {}, {});
  } else if (decoder.take("wait_group")) {
    decoder.emit(wait_for_bulk_groups, {}, {decoder.constant(decoder.immediate(0))}).mode =
        decoder.take("read") ? 1 : 0;
  } else {
    decode_start_in_bulk(decoder);
  }
}

void decode_async_store(Decoder& decoder) {
  BulkForm form{.reduces = decoder.opcode() == "red"};
  if (form.reduces) form.reduction = read_atomic_operation(decoder);
  decoder.require({"mbarrier::complete_tx::bytes"});
  decoder.choose({"weak", "relaxed"});
  decoder.take("cluster");
  const Space space = decoder.space();
  const auto vector = decoder.choose({"v2", "v4"});
  const PtxType type = decoder.type();
  decoder.supported_if(type.bits >= 32);
  std::vector<Operand> in = {decoder.address(0, space), decoder.address(2, space)};
  for (const PtxTerm& term : decoder.elements(1, vector ? 2 << *vector : 1))
    in.push_back(decoder.source(term, type));
  note_agents(decoder.code());
  Detail& detail = moves_shadows(decoder.emit(store_to_barrier, {}, std::move(in)));
  detail.type = type;
  detail.memory.space = space;
  std::memcpy(&detail.mode, &form, sizeof form);
}

void decode_bulk_fill(Decoder& decoder) {
  decoder.take("weak");
  const Space space = decoder.space();
  decoder.supported_if(decoder.immediate(2) == 0);
  const Operand bytes = decoder.source(1, decoder.register_bits(1) == 32 ? b32 : b64);
  decoder.emit(fill_with_zeros, {}, {decoder.address(0, space), bytes}).memory.space = space;
}

}  // namespace assay::emulator
