// sm_120's mma for floats of 8, 6 and 4 bits, with or without a scale for each block of terms, and
// the tiles of bytes that feed it.
#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/matrix/matrix.h"
#include "emulator/instructions/matrix/registers.h"

namespace assay::emulator {
namespace {

// After C, for A and then for B.
enum ScaleInput { scale_data, scale_byte, scale_thread, scale_inputs };

/// Each row's scales are bytes of one lane's register, in the quad that holds the row.
BlockScales scales_in(Warp& warp, const DecodedInstruction& step, const Operand* in, int rows) {
  BlockScales scales(rows, static_cast<int>(step.detail->mode), step.detail->source_type.kind);
  const int suppliers = rows / 8;
  const uint64_t byte = warp.get(in[scale_byte], 0);
  const uint64_t thread = warp.get(in[scale_thread], 0);
  if (byte % scales.blocks != 0 || byte > 3 || thread * suppliers > 3)
    stop_misused(warp, 0, step, FaultKind::crash, "selects a byte or a thread that has no scales");
  for (int row = 0; row < rows; ++row) {
    const int lane = row % 8 * 4 + static_cast<int>(thread) * suppliers + row / 8;
    for (int block = 0; block < scales.blocks; ++block) {
      const int shift = 8 * (static_cast<int>(byte) + block);
      Shadow undefined = shadow_of(warp, in[scale_data], lane);
      undefined.bits = undefined.bits >> shift & 0xff;
      scales.set(row, block, warp.get(in[scale_data], lane) >> shift, undefined,
                 warp.run->shadows != nullptr ? cell_of(warp, in[scale_data], lane, shift / 16)
                                              : ShadowCell{});
    }
  }
  return scales;
}

/// The mode is the number of scales in a row.
void multiply_narrow(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const MatrixShape& shape = detail.matrix;
  const PtxType container{Kind::untyped, static_cast<uint8_t>(256 / shape.k)};
  const auto load = [&](const Operand* words, int rows, PtxType type) {
    // Four bits lie in the middle of a byte that they have to themselves.
    return load_factor(warp, step, {words, rows, container}, shape.k, type,
                       type.bits == 4 && container.bits == 8 ? 2 : 0);
  };
  const Operand* const b = detail.in.data() + shape.a_registers;
  const Operand* const c = b + shape.b_registers;
  std::optional<ProductScales> scales;
  if (detail.mode != 0) {
    const Operand* const in = c + detail.out.size();
    scales = {scales_in(warp, step, in, shape.m),
              scales_in(warp, step, in + scale_inputs, shape.n)};
  }
  ProductSums sums = load_sums(warp, {c, shape.m, shape.c}, shape.n);
  add_product(*warp.run,
              {async_adder_of(warp.run->settings.compute_capability, shape.a.kind), false,
               scales ? &*scales : nullptr},
              load(detail.in.data(), shape.m, shape.a), load(b, shape.n, shape.b), sums);
  store_sums(warp, step, {detail.out.data(), shape.m, shape.d}, sums);
  order_reads(warp, lanes);
}

constexpr int tile_bytes = 128;

/// The bit of the given tiles at which a byte of the new ones starts.
int source_bit(ByteTiles way, int byte) {
  const int tile = byte / tile_bytes;
  const int row = byte % tile_bytes / 16;
  const int column = byte % 16;
  switch (way) {
    case ByteTiles::of_4_bits: return 8 * (byte - column) + 4 * column;
    case ByteTiles::of_6_bits: return 8 * (byte - column) + 6 * column;
    case ByteTiles::loaded_transposed:
      return 8 * (tile / 2 * 2 * tile_bytes + 16 * column + row + tile % 2 * 8);
    case ByteTiles::stored_transposed: break;
  }
  const int lane = column % 8 * 4 + row / 2;
  return 8 * (tile * tile_bytes + 4 * lane + column / 8 * 2 + row % 2);
}

void rearrange_tiles(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  const Detail& detail = *step.detail;
  const auto way = static_cast<ByteTiles>(detail.mode);
  const int width = way == ByteTiles::of_4_bits ? 4 : way == ByteTiles::of_6_bits ? 6 : 8;
  const int words = static_cast<int>(detail.in.size()) * run_lanes;
  std::array<uint32_t, 4 * run_lanes + 1> values{};
  std::array<Shadow, 4 * run_lanes + 1> undefined{};
  for (int word = 0; word < words; ++word) {
    values[word] = warp.get(detail.in[word / run_lanes], word % run_lanes);
    undefined[word] = shadow_of(warp, detail.in[word / run_lanes], word % run_lanes);
  }
  for (int word = 0; word < words; ++word) {
    uint64_t value = 0;
    Shadow shadow;
    for (int byte = 0; byte < 4; ++byte) {
      const int start = source_bit(way, 4 * word + byte);
      const auto field = [&](uint64_t low, uint64_t high) {
        return ((low | high << 32) >> start % 32 & low_bits(width)) << 8 * byte;
      };
      const int from = start / 32;
      value |= field(values[from], values[from + 1]);
      shadow |= {field(undefined[from].bits & low_bits(32), undefined[from + 1].bits),
                 undefined[from].computed, undefined[from].origin};
    }
    warp.set(detail.out[word / run_lanes], word % run_lanes, value);
    set_shadow(warp, detail.out[word / run_lanes], word % run_lanes, shadow);
  }
}

}  // namespace

void decode_narrow_product(Decoder& decoder, MatrixShape shape, std::string_view kind) {
  const bool is_packed = kind == "kind::mxf4" || kind == "kind::mxf4nvf4";
  const bool is_scaled = is_packed || kind == "kind::mxf8f6f4";
  const auto is_factor = [&](PtxType type) {
    return type.count == 1 && (is_packed ? type.kind == Kind::e2m1 : type.kind >= Kind::e4m3);
  };
  for (const char* modifier : {"sync", "aligned"}) decoder.require({modifier});
  decoder.supported_if((is_scaled ? decoder.take("block_scale") : kind == "kind::f8f6f4") &&
                       shape.m == 16 && shape.n == 8 && shape.k == (is_packed ? 64 : 32) &&
                       is_factor(shape.a) && is_factor(shape.b) && shape.c == shape.d &&
                       (shape.d == f32 || (!is_scaled && shape.d == PtxType{Kind::f16, 16})));
  shape.a_registers = 4;
  shape.b_registers = 2;
  const int sum_words = words_for(shape.m, shape.n, shape.d);
  std::vector<Operand> in = fragment(decoder, 1, b32, shape.a_registers, false);
  std::ranges::copy(fragment(decoder, 2, b32, shape.b_registers, false), std::back_inserter(in));
  std::ranges::copy(fragment(decoder, 3, shape.c, sum_words, false), std::back_inserter(in));
  for (size_t operand = 4; is_scaled && operand < 8; operand += 2) {
    in.push_back(decoder.source(operand, b32));
    for (const PtxTerm& term : decoder.elements(operand + 1, 2))
      in.push_back(decoder.source(term, b16));
  }
  Detail& detail = moves_shadows(decoder.emit(
      multiply_narrow, fragment(decoder, 0, shape.d, sum_words, true), in, Flow::aligned));
  detail.matrix = shape;
  if (!is_scaled) return;
  detail.mode = 1U << decoder.choose({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"})
                          .value_or(is_packed ? 1 : 0);
  detail.source_type = {decoder.require({"ue8m0", "ue4m3"}) == 0 ? Kind::ue8m0 : Kind::e4m3, 8};
  decoder.supported_if(is_packed || (detail.mode == 1 && detail.source_type.kind == Kind::ue8m0));
}

void rearrange_bytes(Decoder& decoder, ByteTiles way, const std::vector<Operand>& out,
                     const std::vector<Operand>& in) {
  decoder.emit(rearrange_tiles, out, in, Flow::aligned).mode = static_cast<uint32_t>(way);
}

}  // namespace assay::emulator
