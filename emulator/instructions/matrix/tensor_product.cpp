// What one thread has the tensor core do, in order, until a commit reports it at an mbarrier:
// tcgen05.mma and tcgen05.cp.
#include "emulator/checks/findings.h"
#include "emulator/instructions/matrix/instruction_descriptor.h"
#include "emulator/instructions/matrix/tensor_memory.h"
#include "emulator/instructions/memory/phase_barrier.h"

namespace assay::emulator {
namespace {

constexpr int partitions = tensor_lanes / partition_lanes;

// The inputs of a product. The words of the mask of lanes that it leaves alone follow.
enum TensorInput {
  sums_address,
  a_operand,
  b_operand,
  instruction_word,
  adds_to_sums,
  sums_shift,
  a_scales,
  b_scales,
  first_lane_mask
};

/// What a product's modifiers say. It is kept in the step's mode.
struct TensorForm {
  ProductKind kind = ProductKind::f16;
  uint8_t blocks = 1;
  uint8_t scales_in_a_row = 0;
  bool has_a_in_tensor_memory = false;
};

uint64_t tensor_core_key(const Warp& warp, int lane) {
  return event_key(ClockEvent::tensor_core, warp.block->serial, warp.first_thread + lane);
}

AsyncOperation start_tensor_work(Warp& warp, const DecodedInstruction& step, int lane) {
  for (const Operand& operand : step.detail->in)
    require_defined(warp, step, operand, bit(lane), "an operand of tcgen05");
  return start_operation(warp, lane, Agent::tensor_core, {tensor_core_key(warp, lane)});
}

SharedMatrix tensor_core_matrix(Warp& warp, const DecodedInstruction& step, int lane,
                                ThreadBlock& block, uint64_t descriptor, bool is_transposed) {
  constexpr std::array<SwizzleMode, 8> swizzles = {
      {{16}, {128, 32}, {128}, {0}, {64}, {0}, {32}, {0}}};
  const SwizzleMode swizzle = swizzles[descriptor >> 61];
  if (swizzle.span == 0 || (descriptor >> 46 & 7) != 1) {
    stop_misused(warp, lane, step, FaultKind::crash,
                 fmt::format("gives tcgen05 the matrix descriptor {:#018x}, which needs 1 in bits "
                             "46 to 48, and a known swizzle",
                             descriptor));
  }
  if ((descriptor >> 52 & 1) != 0 || (swizzle.atom == 32 && !is_transposed))
    stop_lacking(*warp.run, step, "absolute leading addresses, and 32-byte atoms along K");
  return {block.shared, descriptor, swizzle, is_transposed};
}

/// One tcgen05.mma. Each quarter of a block's lanes works out the rows and columns that it holds.
class TensorProduct {
 public:
  TensorProduct(Warp& warp, const DecodedInstruction& step, int lane)
      : warp_(warp),
        run_(*warp.run),
        step_(step),
        lane_(lane),
        form_(std::bit_cast<TensorForm>(step.detail->mode)),
        access_(warp, step, start_tensor_work(warp, step, lane)),
        reader_(warp, step, lane, access_),
        shape_(read_instruction_descriptor(warp, step, lane, input(instruction_word), form_.kind,
                                           form_.blocks)),
        blocks_(blocks_of_group(warp, step, lane, form_.blocks)),
        halves_columns_(form_.blocks == 2 && shape_.m == 128),
        rows_(shape_.m == 64 ? 16 : partition_lanes),
        columns_(halves_columns_ ? shape_.n / 2 : shape_.n) {}

  void run() {
    const int lane = TensorAddress::of(input(sums_address)).lane;
    if (lane != 0 && lane != partition_lanes - rows_) {
      stop_misused(warp_, lane_, step_, FaultKind::misaligned,
                   fmt::format("gives tcgen05.mma accumulators that start at lane {}", lane));
    }
    // Each block of a pair has half of B's columns.
    std::vector<ProductFactor> b(halves_columns_ ? 2 : 1,
                                 {run_, columns_, shape_.k, shape_.b.packing.type});
    const int share = shape_.n / form_.blocks;
    for (int at = 0; at < form_.blocks; ++at) {
      reader_.read(matrix(*blocks_[at], b_operand, shape_.b), shape_.b.packing, 0, share,
                   b[halves_columns_ ? at : 0], halves_columns_ ? 0 : at * share);
    }
    for (int at = 0; at < form_.blocks; ++at) {
      for (int partition = 0; partition < partitions; ++partition)
        run_partition(at, partition, b[halves_columns_ ? partition / 2 : 0]);
    }
    access_.finish();
  }

 private:
  [[nodiscard]] uint64_t input(size_t which) const {
    return warp_.get(step_.detail->in[which], lane_);
  }

  SharedMatrix matrix(ThreadBlock& block, TensorInput which,
                      const InstructionDescriptor::Side& side) {
    return tensor_core_matrix(warp_, step_, lane_, block, input(which), side.is_transposed);
  }

  /// In the partition's `row`th lane, from the address that an input gives.
  MemoryLocation cells(ThreadBlock& block, TensorInput which, int partition, int row, int columns) {
    // CUTLASS leaves the number of a scale's byte in the top bits of its address.
    TensorAddress address = TensorAddress::of(input(which) & low_bits(30));
    address.lane += partition * partition_lanes + row;
    return locate_columns(warp_, step_, lane_, block, address, columns);
  }

  ProductFactor load_a(ThreadBlock& block, int partition, int first_row) {
    Packing packing = shape_.a.packing;
    ProductFactor a(run_, rows_, shape_.k, packing.type);
    if (!form_.has_a_in_tensor_memory) {
      reader_.read(matrix(block, a_operand, shape_.a), packing, first_row, rows_, a);
      return a;
    }
    // Here each element of 6 or 4 bits has a byte to itself, unless the kind packs them.
    packing.pitch = 128 / packing.count;
    packing.shift = packing.pitch == 8 && packing.type.bits == 4 ? 2 : 0;
    for (int row = 0; row < rows_; ++row) {
      const MemoryLocation place =
          cells(block, a_operand, partition, row, 2 * matrix_piece_bytes / 4);
      access_.read(place, 2 * matrix_piece_bytes);
      for (int piece = 0; piece < 2; ++piece) {
        reader_.unpack(place + int64_t{piece} * matrix_piece_bytes, packing, packing.count, a,
                       row * shape_.k + piece * packing.count, 1);
      }
    }
    return a;
  }

  /// Each partition has its own copy. A column holds the scales of 32 rows.
  BlockScales load_scales(ThreadBlock& block, TensorInput which, int first_byte, int partition,
                          int first_row, int rows) {
    BlockScales scales(rows, form_.scales_in_a_row, shape_.scales);
    if (first_byte % scales.blocks != 0)
      stop_misused(warp_, lane_, step_, FaultKind::crash,
                   "selects a byte at which no scales start");
    for (int row = 0; row < rows; ++row) {
      const int column = (first_row + row) / partition_lanes;
      const MemoryLocation first =
          cells(block, which, partition, row % partition_lanes, column + 1) +
          (4 * column + first_byte);
      access_.read(first, scales.blocks);
      for (int at = 0; at < scales.blocks; ++at) {
        const MemoryLocation scale = first + at;
        scales.set(
            row, at, static_cast<uint8_t>(*scale.data()),
            load_shadow(warp_, step_, *scale.region, scale.offset, 1),
            run_.shadows != nullptr ? load_cells(*scale.region, scale.offset, 1)[0] : ShadowCell{});
      }
    }
    return scales;
  }

  void load_row(const MemoryLocation& place, int row, ProductSums& sums) const {
    uint32_t* const bits = &sums.bits[static_cast<size_t>(row) * columns_];
    std::memcpy(bits, place.data(), size_t{4} * columns_);
    const double factor = std::ldexp(1.0, -static_cast<int>(input(sums_shift)));
    if (factor == 1 && sums.sums.empty() &&
        place.region->is_defined(place.offset, size_t{4} * columns_))
      return;
    const uint32_t size = sums.type.bits / 8;
    const Kind kind = sums.type.kind;
    for (int column = 0; column < columns_; ++column) {
      const int64_t offset = place.offset + int64_t{4} * column;
      const int index = row * columns_ + column;
      sums.spoil(index, load_shadow(warp_, step_, *place.region, offset, size));
      if (!sums.sums.empty()) {
        sums.sums[index].add(
            operand_in(run_, load_cells(*place.region, offset, size).data(), bits[column], kind),
            {factor, factor});
      }
      if (factor != 1)
        bits[column] =
            encode(value_in(bits[column], kind) * factor, format_of(kind), RoundingMode::inward);
    }
  }

  void store_row(const MemoryLocation& place, int row, const ProductSums& sums) {
    const uint32_t* const bits = &sums.bits[static_cast<size_t>(row) * columns_];
    access_.write(place, 4 * columns_);
    std::memcpy(place.data(), bits, size_t{4} * columns_);
    place.region->set_states(place.offset, size_t{4} * columns_, defined);
    if (sums.undefined.empty() && run_.shadows == nullptr) return;
    const Kind kind = sums.type.kind;
    for (int column = 0; column < columns_; ++column) {
      const int64_t offset = place.offset + int64_t{4} * column;
      const int index = row * columns_ + column;
      if (!sums.undefined.empty())
        store_shadow(warp_, step_, *place.region, offset, 4, sums.undefined[index].smeared());
      if (run_.shadows == nullptr) continue;
      ShadowCells shadow;
      if (run_.symbols != nullptr) shadow.fill({.trust = Trust::lost});
      if (!sums.sums.empty()) {
        put_float(shadow.data(), bits[column], kind,
                  sums.sums[index].rounded(warp_, step_, value_in(bits[column], kind), kind));
      }
      store_cells(*place.region, offset, 4, shadow);
    }
  }

  void run_partition(int number, int partition, const ProductFactor& b) {
    ThreadBlock& block = *blocks_[number];
    const int first_row = (halves_columns_ ? partition % 2 : partition) * rows_;
    ProductFactor a = load_a(block, partition, first_row);
    if (shape_.negates) a.negate();
    std::optional<ProductScales> scales;
    if (has_scales(form_.kind)) {
      scales = {
          load_scales(block, a_scales, shape_.a.first_scale_byte, partition, first_row, rows_),
          load_scales(block, b_scales, shape_.b.first_scale_byte, partition, 0, columns_)};
    }
    ProductSums sums(run_, rows_, columns_, shape_.sums);
    for (int row = 0; row < rows_ && input(adds_to_sums) != 0; ++row)
      load_row(cells(block, sums_address, partition, row, columns_), row, sums);
    add_product(run_,
                {async_adder_of(run_.settings.compute_capability, a.type.kind), shape_.saturates,
                 scales ? &*scales : nullptr},
                a, b, sums);
    const size_t mask = first_lane_mask + number * partitions + partition;
    const Mask left_alone = mask < step_.detail->in.size()
                                ? input(mask) >> TensorAddress::of(input(sums_address)).lane
                                : 0;
    for (const int row : each(low_bits(rows_) & ~left_alone))
      store_row(cells(block, sums_address, partition, row, columns_), row, sums);
  }

  Warp& warp_;
  GridRun& run_;
  const DecodedInstruction& step_;
  int lane_;
  TensorForm form_;
  AsyncAccess access_;
  FactorReader reader_;
  InstructionDescriptor shape_;
  std::vector<ThreadBlock*> blocks_;
  /// A block has 64 rows. Its upper lanes hold their second half of the columns.
  bool halves_columns_;
  int rows_;  ///< Of a partition.
  int columns_;
};

void multiply_in_tensor_memory(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for (const int lane : each(lanes)) TensorProduct(warp, step, lane).run();
}

/// What a copy's modifiers say. It is kept in the step's mode.
struct ColumnCopyForm {
  uint8_t blocks = 1;
  uint8_t pieces = 1;  ///< Of a row.
  /// For each partition, in two bits, which 32 rows it gets.
  uint16_t sources = 0;
};

void copy_to_tensor_memory(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const auto form = std::bit_cast<ColumnCopyForm>(step.detail->mode);
  for (const int lane : each(lanes)) {
    const AsyncOperation operation = start_tensor_work(warp, step, lane);
    AsyncAccess reads(warp, step, operation);
    AsyncAccess writes(warp, step, operation);
    FactorReader reader(warp, step, lane, reads);
    const TensorAddress first =
        TensorAddress::of(warp.get(step.detail->in[0], lane) & low_bits(30));
    for (ThreadBlock* block : blocks_of_group(warp, step, lane, form.blocks)) {
      const SharedMatrix matrix =
          tensor_core_matrix(warp, step, lane, *block, warp.get(step.detail->in[1], lane), false);
      for (int row = 0; row < tensor_lanes; ++row) {
        const int source = (form.sources >> row / partition_lanes * 2 & 3) * partition_lanes;
        const MemoryLocation to =
            locate_columns(warp, step, lane, *block, {first.lane + row, first.column},
                           form.pieces * matrix_piece_bytes / 4);
        writes.write(to, form.pieces * matrix_piece_bytes);
        for (int64_t piece = 0; piece < form.pieces; ++piece) {
          move_bytes(*warp.run, to + piece * matrix_piece_bytes,
                     reader.piece_of(matrix, source + row % partition_lanes, piece),
                     matrix_piece_bytes);
        }
      }
    }
    reads.finish();
    writes.finish();
  }
}

/// The inputs are the mbarrier's address, and the ranks to which it is multicast, if it is.
void commit_tensor_work(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  for (const int lane : each(lanes)) {
    const AsyncOperation operation = start_tensor_work(warp, step, lane);
    const MemoryLocation barrier =
        locate_barrier(warp, step, lane, detail.memory.space, warp.get(detail.in[0], lane));
    if (detail.in.size() == 1) arrive_after(warp, step, barrier, operation);
    for (const uint32_t rank : each(detail.in.size() > 1 ? warp.get(detail.in[1], lane) : 0))
      arrive_after(warp, step, in_block(warp, step, lane, barrier, rank), operation);
  }
}

Operand tensor_address(Decoder& decoder, size_t index) {
  return decoder.address(index, Space::generic).narrowed(32);
}

uint8_t read_scale_count(Decoder& decoder, ProductKind kind) {
  decoder.require({"block_scale"});
  const uint8_t in_blocks_of_32 = kind == ProductKind::mxf8f6f4 ? 1 : 2;
  const std::array<uint8_t, 5> counts = {in_blocks_of_32, 1, 2, 4, 4};
  const uint8_t count =
      counts[decoder
                 .choose({"block32", "scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16"})
                 .value_or(0)];
  decoder.supported_if(count == in_blocks_of_32 || (count == 4 && kind == ProductKind::mxf4nvf4));
  return count;
}

}  // namespace

void decode_tensor_product(Decoder& decoder) {
  decoder.supported_if(!decoder.has("sp") && !decoder.has("ws"));
  TensorForm form{.kind = static_cast<ProductKind>(
                      decoder.require({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8",
                                       "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"})),
                  .blocks = static_cast<uint8_t>(read_group_size(decoder)),
                  .has_a_in_tensor_memory = decoder.term(1).form == PtxTerm::Form::address};
  std::vector<Operand> in(first_lane_mask);
  in[sums_address] = tensor_address(decoder, 0);
  in[a_operand] = form.has_a_in_tensor_memory ? tensor_address(decoder, 1) : decoder.source(1, b64);
  in[b_operand] = decoder.source(2, b64);
  in[instruction_word] = decoder.source(3, b32);
  size_t next = 4;
  if (has_scales(form.kind)) {
    form.scales_in_a_row = read_scale_count(decoder, form.kind);
    in[a_scales] = tensor_address(decoder, next++);
    in[b_scales] = tensor_address(decoder, next++);
  } else if (decoder.term(next).form == PtxTerm::Form::list) {
    for (const PtxTerm& term : decoder.elements(next++, size_t{form.blocks} * partitions))
      in.push_back(decoder.source(term, b32));
  }
  in[adds_to_sums] = decoder.source(next++, pred);
  if (form.kind <= ProductKind::tf32 && decoder.count() > next) {
    if (decoder.immediate(next) > 15)
      decoder.reject("the accumulators are scaled by at most 2^-15");
    in[sums_shift] = decoder.constant(decoder.immediate(next));
  }
  moves_shadows(decoder.emit(multiply_in_tensor_memory, {}, std::move(in))).mode =
      std::bit_cast<uint32_t>(form);
}

void decode_tensor_copy(Decoder& decoder) {
  const uint32_t shape = decoder.require({"128x256b", "128x128b", "64x128b", "32x128b"});
  ColumnCopyForm form{.blocks = static_cast<uint8_t>(read_group_size(decoder)),
                      .pieces = static_cast<uint8_t>(shape == 0 ? 2 : 1)};
  if (shape < 2) {
    form.sources = 0b11'10'01'00;
  } else if (shape == 2) {
    form.sources =
        decoder.require({"warpx2::02_13", "warpx2::01_23"}) == 0 ? 0b01'00'01'00 : 0b01'01'00'00;
  } else {
    decoder.require({"warpx4"});
  }
  moves_shadows(
      decoder.emit(copy_to_tensor_memory, {}, {tensor_address(decoder, 0), decoder.source(1, b64)}))
      .mode = std::bit_cast<uint32_t>(form);
}

void decode_tensor_commit(Decoder& decoder) {
  read_group_size(decoder);
  for (const char* modifier : {"mbarrier::arrive::one", "b64"}) decoder.require({modifier});
  const Space space = decoder.space();
  std::vector<Operand> in = {decoder.address(0, space)};
  if (decoder.take("multicast::cluster")) in.push_back(decoder.source(1, b16));
  decoder.emit(commit_tensor_work, {}, std::move(in)).memory.space = space;
}

}  // namespace assay::emulator
