// Moving matrix fragments: ldmatrix, stmatrix, movmatrix, and wmma's loads and stores.
// Lanes handle one another's elements in these, so each also synchronises the warp.
#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/matrix/matrix.h"
#include "emulator/instructions/memory/memory.h"
#include "emulator/machine/access.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

constexpr int row_bytes = 16;

using Halves = uint16_t __attribute__((vector_size(16)));

/// A register's row is an 8 by 8 tile of 16-bit elements. Three perfect shuffles transpose it.
void transpose(uint32_t* tile) {
  std::array<Halves, 8> rows;
  std::memcpy(rows.data(), tile, sizeof rows);
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    const std::array<Halves, 8> old = rows;
#pragma GCC unroll 4
    for (int index = 0; index < 4; ++index) {
      rows[2 * index] =
          __builtin_shufflevector(old[index], old[index + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      rows[2 * index + 1] =
          __builtin_shufflevector(old[index], old[index + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
  std::memcpy(tile, rows.data(), sizeof rows);
}

void transpose_cells(Warp& warp, const Operand& tile) {
  std::array<ShadowCells, run_lanes> cells;
  for (int from = 0; from < 2 * run_lanes; ++from) {
    const int to = from % 8 * 8 + from / 8;
    cells[to / 2][to % 2] = cells_leaving(warp, tile, from / 2)[from % 2];
  }
  for (int lane = 0; lane < run_lanes; ++lane) set_cells(warp, tile, lane, cells[lane]);
}

void transpose_register(Warp& warp, const Operand& tile) {
  transpose(warp.row(tile.low));
  if (warp.run->shadows != nullptr) transpose_cells(warp, tile);
  if (warp.doubtful(tile) == 0) return;
  std::array<uint32_t, run_lanes> undefined;
  Shadow shadow;
  for (int lane = 0; lane < run_lanes; ++lane) {
    const Shadow own = shadow_of(warp, tile, lane);
    undefined[lane] = own.bits;
    shadow |= own;
  }
  transpose(undefined.data());
  for (int lane = 0; lane < run_lanes; ++lane) {
    shadow.bits = undefined[lane];
    set_shadow(warp, tile, lane, shadow);
  }
}

void load_tiles(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const std::vector<Operand>& tiles = step.detail->out;
  order_lanes(warp, lanes);
  const Mask suppliers = low_bits(8 * static_cast<int>(tiles.size()));
  // The tiles may take the place of the address, so they are written last.
  std::array<uint32_t, 4 * run_lanes> words;
  std::vector<Shadow> shadows;
  for_each_span(warp, step, request_of(step, false), suppliers, [&](const Span& span) {
    const std::byte* const data = span.region->data;
    for (const int lane : each(span.lanes())) {
      std::memcpy(&words[4 * lane], data + span.offset(lane), row_bytes);
    }
    for (const int lane : each(warp.run->shadows != nullptr ? span.lanes() : 0)) {
      for (int word = 0; word < 4; ++word)
        set_cells(warp, tiles[lane / 8], lane % 8 * 4 + word,
                  load_cells(*span.region, span.offset(lane) + 4 * word, 4));
    }
    if (note_read(warp, step, span)) return;
    shadows.resize(words.size());
    for (const int lane : each(span.lanes())) {
      for (int word = 0; word < 4; ++word) {
        shadows[4 * lane + word] =
            load_shadow(warp, step, *span.region, span.offset(lane) + 4 * word, 4);
      }
    }
  });
  for (size_t index = 0; index < tiles.size(); ++index) {
    std::memcpy(warp.row(tiles[index].low), &words[index * run_lanes], 4 * run_lanes);
    warp.define(tiles[index], lanes);
    for (const int lane : each(shadows.empty() ? 0 : lanes)) {
      set_shadow(warp, tiles[index], lane, shadows[index * run_lanes + lane]);
    }
    if (step.detail->mode != 0) transpose_register(warp, tiles[index]);
  }
  order_reads(warp, lanes);
}

void store_tiles(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const std::vector<Operand>& in = step.detail->in;
  order_lanes(warp, lanes);
  const Mask suppliers = low_bits(8 * static_cast<int>(in.size() - 1));
  for_each_span(warp, step, request_of(step, true), suppliers, [&](const Span& span) {
    admit_write(warp, step, span);
    for (const int lane : each(span.lanes())) {
      const Operand& tile = in[1 + lane / 8];
      std::memcpy(span.region->data + span.offset(lane), warp.row(tile.low) + lane % 8 * 4,
                  row_bytes);
      for (int word = 0; word < 4; ++word) {
        store_shadow(warp, step, *span.region, span.offset(lane) + 4 * word, 4,
                     shadow_of(warp, tile, lane % 8 * 4 + word));
        if (warp.run->shadows != nullptr)
          store_cells(*span.region, span.offset(lane) + 4 * word, 4,
                      cells_leaving(warp, tile, lane % 8 * 4 + word));
      }
    }
    note_write(warp, step, span, 0);
  });
  order_lanes(warp, lanes);
}

void move_transposed(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  copy_lanes(warp, step.detail->out[0], step.detail->in[0], lanes);
  transpose_register(warp, step.detail->out[0]);
}

void require_tile_form(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "b16"}) decoder.require({modifier});
}

std::vector<Operand> temporaries(Decoder& decoder, size_t count) {
  std::vector<Operand> words(count);
  for (Operand& word : words) word = decoder.temporary();
  return words;
}

/// m8n16, m16n16 and m16n8, whose elements are bytes.
void decode_byte_tiles(Decoder& decoder) {
  const bool stores = decoder.opcode() == "stmatrix";
  for (const char* modifier : {"sync", "aligned"}) decoder.require({modifier});
  const bool is_square = !stores && decoder.take("m16n16");
  if (!is_square) decoder.require({stores ? "m16n8" : "m8n16"});
  const int count = (is_square ? 2 : 1) << decoder.require({"x1", "x2", "x4"});
  const auto packing = stores ? std::nullopt : decoder.choose({"b4x16_p64", "b6x16_p32"});
  decoder.require({packing ? "b8x16" : "b8"});
  decoder.supported_if(count <= 4 && decoder.take("trans") == (stores || is_square));
  const std::vector<Operand> tiles = fragment(decoder, stores ? 1 : 0, b32, count, !stores);
  const Reference place = decoder.reference(stores ? 0 : 1, decoder.space());
  std::vector<Operand> words = temporaries(decoder, count);
  if (stores) {
    rearrange_bytes(decoder, ByteTiles::stored_transposed, words, tiles);
    emit_access(decoder, store_tiles, {.bytes = row_bytes}, place, {}, words, Flow::aligned);
    return;
  }
  moves_shadows(
      emit_access(decoder, load_tiles, {.bytes = row_bytes}, place, words, {}, Flow::aligned));
  if (packing) {
    const std::vector<Operand> unpacked = is_square ? temporaries(decoder, count) : tiles;
    rearrange_bytes(decoder, static_cast<ByteTiles>(*packing), unpacked, words);
    words = unpacked;
  }
  if (is_square) rearrange_bytes(decoder, ByteTiles::loaded_transposed, tiles, words);
}

void decode_tiles(Decoder& decoder) {
  if (!decoder.has("m8n8")) return decode_byte_tiles(decoder);
  require_tile_form(decoder);
  const bool stores = decoder.opcode() == "stmatrix";
  const int count = 1 << decoder.require({"x1", "x2", "x4"});
  const bool transposed = decoder.take("trans");
  std::vector<Operand> tiles = fragment(decoder, stores ? 1 : 0, b32, count, !stores);
  const Reference place = decoder.reference(stores ? 0 : 1, decoder.space());
  if (!stores) {
    moves_shadows(
        emit_access(decoder, load_tiles, {.bytes = row_bytes}, place, tiles, {}, Flow::aligned))
        .mode = transposed ? 1 : 0;
    return;
  }
  for (Operand& tile : tiles) {
    if (!transposed) break;
    const Operand moved = decoder.temporary();
    moves_shadows(decoder.emit(move_transposed, {moved}, {tile}, Flow::aligned));
    tile = moved;
  }
  emit_access(decoder, store_tiles, {.bytes = row_bytes}, place, {}, tiles, Flow::aligned);
}

void synchronize(Warp& warp, const DecodedInstruction& /*step*/, Mask lanes) {
  order_lanes(warp, lanes);
}

/// The inputs are the matrix's address and its stride in bits; the mode is a tile's row in bytes.
void check_layout(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const uint64_t address = warp.get(step.detail->in[0], 0);
  const uint64_t stride = warp.get(step.detail->in[1], 0) / 8;
  const uint32_t alignment = step.detail->mode;
  if (address % alignment != 0 || stride % alignment != 0) {
    stop(warp, 0, step, FaultKind::misaligned, Ending::misaligned_address,
         fmt::format("misaligned access: the warp of {} gives {} a matrix whose address and stride "
                     "({} bytes) are not both multiples of {}",
                     thread_text(*warp.run, actor(warp, 0, step)), step.detail->opcode, stride,
                     alignment));
  }
  order_lanes(warp, lanes);
}

/// A matrix in memory, as one lane of a wmma load or store sees it. Its "lines" are the rows of
/// A and C, and the columns of B.
class Walker {
 public:
  Walker(Decoder& decoder, const Reference& place, Operand stride_bits, int bits, int run,
         bool along_lines)
      : decoder_(decoder), place_(place), stride_(stride_bits), bits_(bits), along_(along_lines) {
    const Operand lane = decoder.special("%laneid");
    line_ = decoder.compute(primitives().shift_right, {lane, decoder.constant(2)});
    const Operand quarter = decoder.compute(primitives().bitwise_and, {lane, decoder.constant(3)});
    position_ = decoder.compute(primitives().multiply_add, {quarter, decoder.constant(run), zero});
  }

  /// The lane's element that is that far from its first.
  Reference at(int lines, int positions) {
    const auto shifted = [&](Operand value, int amount) {
      return decoder_.compute(primitives().add, {value, decoder_.constant(amount)});
    };
    const auto address = [](const Detail& detail, Inputs in) {
      return in.a + (in.b * in.c + in.d * detail.mode) / 8;
    };
    const Operand line = shifted(line_, lines);
    const Operand position = shifted(position_, positions);
    const Operand sum = decoder_.temporary(64);
    decoder_
        .emit(rare(address), sum,
              {place_.base, along_ ? line : position, stride_, along_ ? position : line})
        .mode = bits_;
    return {sum, place_.offset, place_.space};
  }

 private:
  Decoder& decoder_;
  Reference place_;
  Operand stride_;
  int bits_;
  bool along_;
  Operand line_;
  Operand position_;
};

/// Moves one lane's run of neighbours in a tile, to or from its words.
void move_run(Decoder& decoder, Walker& walker, std::array<int, 2> corner, PtxType type,
              bool together, bool stores, const std::vector<Operand>& words) {
  const auto move = stores ? emit_store : emit_load;
  if (together) return move(decoder, {}, walker.at(corner[0], corner[1]), b32, words);
  const PtxType plain{Kind::untyped, type.bits};
  std::vector<Operand> pieces;
  for (int index = 0; index * type.bits < 32 * static_cast<int>(words.size()); ++index) {
    pieces.push_back(type.bits == 64   ? Operand{words[2 * index].low, words[2 * index + 1].low, 64}
                     : type.bits == 32 ? words[index]
                     : stores          ? bit_field_of(decoder, words[0], index, type.bits)
                                       : decoder.temporary(type.bits));
    move(decoder, {}, walker.at(corner[0], corner[1] + index), plain, {pieces.back()});
  }
  if (!stores && type.bits < 32) pack(decoder, words[0], pieces);
}

void decode_opaque_transfer(Decoder& decoder, bool stores) {
  enum Role : uint32_t { a, b, c, d };
  const uint32_t role = decoder.require({"a", "b", "c", "d"});
  decoder.require({"sync"});
  decoder.require({"aligned"});
  const MatrixShape shape = read_shape(decoder);
  const bool along_lines = (decoder.require({"row", "col"}) == 0) != (role == b);
  const PtxType type = decoder.type();
  const int lines = role == b ? shape.n : shape.m;
  const int length = role >= c ? shape.n : shape.k;
  const int run = role >= c ? 2 : std::max(32 / type.bits, 1);
  const int words = words_for(lines, length, type);
  const bool repeats = role < c && type.kind == Kind::f16;
  decoder.supported_if(type.count == 1 && type.bits <= 64 && run * type.bits >= 32 &&
                       length % (4 * run) == 0 && (along_lines || type.bits >= 8) && words <= 8 &&
                       stores == (role == d));

  const Reference place = decoder.reference(stores ? 0 : 1, decoder.space());
  const std::vector<Operand> held =
      fragment(decoder, stores ? 1 : 0, type, repeats ? 8 : words, !stores);
  const Operand stride =
      decoder.count() > 2 ? decoder.source(2, b32) : decoder.constant(along_lines ? length : lines);
  const Operand stride_bits =
      decoder.compute(primitives().multiply_add, {stride, decoder.constant(type.bits), zero});
  const Operand start =
      decoder.compute(primitives().add_wide, {place.base, decoder.constant(place.offset, 64)}, 64);
  decoder.emit(check_layout, {}, {start, stride_bits}, Flow::aligned).mode =
      std::clamp((along_lines ? length : lines) * type.bits / 8, 1, row_bytes);

  Walker walker(decoder, {start, 0, place.space}, stride_bits, type.bits, run, along_lines);
  auto word = held.begin();
  const int each_tile = run * type.bits / 32;
  for (int position = 0; position < length; position += 4 * run) {
    for (int line = 0; line < lines; line += 8, word += each_tile) {
      move_run(decoder, walker, {line, position}, type, along_lines, stores,
               {word, word + each_tile});
    }
  }
  for (size_t index = words; index < held.size(); ++index)
    decoder.move(held[index], held[index - words]);
  decoder.emit(synchronize, {}, {}, Flow::aligned);
}

}  // namespace

void add_fragment_opcodes(Opcodes& table) {
  table["ldmatrix"] = table["stmatrix"] = decode_tiles;
  table["movmatrix"] = [](Decoder& decoder) {
    require_tile_form(decoder);
    decoder.require({"trans"});
    moves_shadows(decoder.emit(move_transposed, {decoder.result(0, b32)}, {decoder.source(1, b32)},
                               Flow::aligned));
  };
  table["wmma"] = [](Decoder& decoder) {
    if (decoder.take("mma")) return decode_opaque_product(decoder);
    decode_opaque_transfer(decoder, decoder.require({"load", "store"}) == 1);
  };
}

}  // namespace assay::emulator
