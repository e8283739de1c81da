// AMD's matrix instructions, which PTX lacks and our HIP headers spell as
//   mfma.TYPE {d0, d1, d2, d3}, a, b, {c0, c1, c2, c3}, controls, SIDE, DEPTH, BLOCKS;
// with a type for each operand if they are 8-bit floats.
// Each makes four of a lane's results. The layouts are those of the CDNA ISA's section 7.1.4.
#include <cmath>

#include "emulator/amd.h"
#include "emulator/checks/findings.h"
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/shadow/arithmetic.h"
#include "emulator/shadow/cells.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

constexpr int wave = 64;
constexpr int items = 4;
constexpr int deepest = 32;

enum Input : size_t { left_bits, right_bits, control_bits, first_sum };

/// A hexadecimal digit each, from the lowest.
struct Controls {
  int group;  ///< Which four of a lane's results.
  int cbsz;
  int abid;
  int blgp;

  [[nodiscard]] int lane_of_a(int lane) const {
    return lane % (wave >> cbsz) + (wave >> cbsz) * abid;
  }
  [[nodiscard]] int lane_of_b(int lane) const {
    if (blgp == 0) return lane;
    if (blgp == 3) return (lane + 16) % wave;
    return blgp < 3 ? lane % 32 + 32 * (blgp - 1) : lane % 16 + 16 * (blgp - 4);
  }
};

/// The rows of A, or the columns of B, of one block after another.
struct Lines {
  std::array<std::array<double, deepest>, wave> values;
  std::array<Shadow, wave> shadows;
  std::vector<Shadowed> numbers;  ///< As `values`, with their shadow values if those are kept.
};

/// gfx942's encoding: the bias is one more, and the only code that is no number is that of -0.
double fnuz_value(uint64_t bits, Kind kind) {
  const int fraction_bits = kind == Kind::e4m3 ? 3 : 2;
  const int bias = kind == Kind::e4m3 ? 8 : 16;
  if (bits == 0x80) return NAN;
  const auto exponent = static_cast<int>((bits & 0x7f) >> fraction_bits);
  const uint64_t significand =
      (bits & low_bits(fraction_bits)) | (exponent > 0 ? 1U << fraction_bits : 0);
  const double size =
      std::ldexp(static_cast<double>(significand), std::max(exponent, 1) - bias - fraction_bits);
  return bits < 0x80 ? size : -size;
}

double element_value(uint64_t bits, PtxType type, bool is_fnuz) {
  switch (type.kind) {
    case Kind::e4m3:
    case Kind::e5m2:
      return is_fnuz ? fnuz_value(bits & 0xff, type.kind) : value_in(bits & 0xff, type.kind);
    case Kind::f64: return from_bits<double>(bits);
    case Kind::f32: return from_bits<float>(bits);
    case Kind::f16: return half_value(bits & 0xffff);
    case Kind::bf16: return from_bits<float>(bits << 16);
    default: return static_cast<double>(sign_extend(bits, 8));
  }
}

template <class Source>
void unpack(const Warp& warp, const Detail& detail, Input input, const Source& source,
            Lines& lines) {
  const int count = detail.matrix.m * static_cast<int>(detail.mode);
  const int each_lane = detail.matrix.k * count / wave;
  const Operand& operand = detail.in[input];
  const PtxType type = input == left_bits ? detail.type : detail.source_type;
  const AmdTarget* const amd = warp.run->settings.amd;
  const bool is_fnuz = amd != nullptr && amd->name == "gfx942";
  if (warp.run->shadows != nullptr && detail.type.is_float()) lines.numbers.resize(wave * deepest);
  if (warp.run->symbols != nullptr && type.bits == 8)
    warp.run->symbols->leak = "an MFMA on 8-bit values has no symbolic meaning";
  for (int lane = 0; lane < wave; ++lane) {
    const int from = source(lane);
    const uint64_t bits = warp.get(operand, from);
    double* const part = &lines.values[lane % count][lane / count * each_lane];
    for (int item = 0; item < each_lane; ++item)
      part[item] = element_value(bits >> item * type.bits, type, is_fnuz);
    for (int item = 0; item < each_lane && !lines.numbers.empty(); ++item) {
      const int shift = item * type.bits;
      lines.numbers[lane % count * deepest + lane / count * each_lane + item] =
          type.bits == 8 ? Shadowed{.real = part[item], .value = part[item], .is_bare = true}
                         : operand_in(*warp.run, &cells_leaving(warp, operand, from)[shift / 16],
                                      bits >> shift, type.kind);
    }
    if (has(warp.doubtful(operand), from))
      lines.shadows[lane % count] |= shadow_of(warp, operand, from);
  }
}

/// f32 and f64 are chains of fused multiply-adds. Narrower products are added four at a time.
ASSAY_CLONED uint64_t accumulate(PtxType type, const double* row, const double* column, int depth,
                                 uint64_t sum) {
  if (type.is_integer()) {
    for (int k = 0; k < depth; ++k) sum += static_cast<int64_t>(row[k] * column[k]);
    return sum;
  }
  if (type == f64) {
    auto total = from_bits<double>(sum);
    for (int k = 0; k < depth; ++k) total = std::fma(row[k], column[k], total);
    return to_bits(total);
  }
  auto total = from_bits<float>(sum);
  for (int k = 0; k < depth && type == f32; ++k)
    total = std::fma(static_cast<float>(row[k]), static_cast<float>(column[k]), total);
  for (int first = 0; first < depth && type != f32; first += 4) {
    double exact = 0;
    for (int k = first; k < std::min(first + 4, depth); ++k) exact += row[k] * column[k];
    total = static_cast<float>(total + exact);
  }
  return to_bits(canonical(total));
}

Controls controls_of(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  if (warp.width != wave) stop_lacking(*warp.run, step, "matrix instructions in waves of 32");
  if (lanes != warp.all) {
    stop(warp, first_lane(lanes), step, FaultKind::barrier_divergence, Ending::hung,
         fmt::format("an MFMA needs all 64 lanes of a wave, but {} runs it without lane {}",
                     thread_text(*warp.run, actor(warp, first_lane(lanes), step)),
                     first_lane(~lanes)));
  }
  const auto digit = [&](int place) {
    return static_cast<int>(warp.get(detail.in[control_bits], 0) >> 4 * place & 15);
  };
  const Controls controls{digit(0), digit(1), digit(2), digit(3)};
  const int blocks = static_cast<int>(detail.mode);
  if (controls.group * items * wave >= detail.matrix.m * detail.matrix.m * blocks ||
      1 << controls.cbsz > blocks || controls.abid >> controls.cbsz != 0 || controls.blgp > 7 ||
      (detail.type == f64 && controls.blgp != 0)) {
    stop_lacking(*warp.run, step, "this MFMA with such a cbsz, abid or blgp");
  }
  return controls;
}

void multiply_mfma(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const Controls controls = controls_of(warp, step, lanes);
  Lines rows;
  Lines columns;
  unpack(
      warp, detail, left_bits, [&](int lane) { return controls.lane_of_a(lane); }, rows);
  unpack(
      warp, detail, right_bits, [&](int lane) { return controls.lane_of_b(lane); }, columns);

  // A lane holds runs of `height` rows of one column. One item, across the wave, has a row from
  // each of `runs` runs, in each of `abreast` blocks.
  const Kind held = detail.type == f64 ? Kind::f64 : Kind::f32;
  const int side = detail.matrix.m;
  const int height = detail.type == f64 ? 1 : 4;
  const int abreast = std::max(wave * height / (side * side), 1);
  const int runs = wave / abreast / side;
  const int rounds = side / (height * runs);
  for (int lane = 0; lane < wave; ++lane) {
    std::array<uint64_t, items> sums;
    std::array<Shadow, items> shadows;
    std::array<ShadowSum, items> totals;
    for (int index = 0; index < items; ++index) {
      const int item = controls.group * items + index;
      const int block = item / height / rounds * abreast + lane / side / runs;
      const int row = block * side + item % height +
                      height * (lane / side % runs + runs * (item / height % rounds));
      const int column = block * side + lane % side;
      const Operand& sum = detail.in[first_sum + index];
      sums[index] = accumulate(detail.type, rows.values[row].data(), columns.values[column].data(),
                               detail.matrix.k, warp.get(sum, lane));
      if (!rows.numbers.empty()) {
        totals[index].add(
            operand_in(*warp.run, cells_of(warp, sum, lane).data(), warp.get(sum, lane), held));
        for (int k = 0; k < detail.matrix.k; ++k)
          totals[index].add(rows.numbers[row * deepest + k], columns.numbers[column * deepest + k]);
      }
      shadows[index] = rows.shadows[row];
      shadows[index] |= columns.shadows[column];
      if (has(warp.doubtful(sum), lane)) shadows[index] |= shadow_of(warp, sum, lane);
    }
    for (int index = 0; index < items; ++index) {
      warp.set(detail.out[index], lane, sums[index]);
      warp.define(detail.out[index], bit(lane));
      if (!rows.numbers.empty())
        set_float(warp, detail.out[index], lane, held,
                  totals[index].rounded(warp, step, value_in(sums[index], held), held));
      if (shadows[index].bits != 0)
        set_shadow(warp, detail.out[index], lane, shadows[index].smeared());
    }
  }
}

void decode_mfma_product(Decoder& decoder) {
  const PtxType type = decoder.type();
  const bool is_fp8 = type.kind == Kind::e4m3 || type.kind == Kind::e5m2;
  const PtxType right = is_fp8 ? decoder.type() : type;
  const PtxType held = type == f64 ? b64 : b32;
  std::vector<Operand> out;
  for (const PtxTerm& term : decoder.elements(0, items)) out.push_back(decoder.result(term, held));
  std::vector<Operand> in = {decoder.source(1, b64), decoder.source(2, b64),
                             decoder.source(4, b32)};
  for (const PtxTerm& term : decoder.elements(3, items)) in.push_back(decoder.source(term, held));
  const uint64_t side = decoder.immediate(5);
  const uint64_t depth = decoder.immediate(6);
  const uint64_t blocks = decoder.immediate(7);
  decoder.supported_if(type.count == 1 && (type == f32 || type == f64 || type.is_half() ||
                                           (is_fp8 && right.bits == 8 && right.is_float()) ||
                                           (type.is_signed() && type.bits == 8)));
  decoder.supported_if((side == 4 || side == 16 || side == 32) && depth <= deepest &&
                       (blocks == wave / side || (blocks == 1 && side > 4)) &&
                       (type != f64 || side * blocks == 16));
  const uint64_t factors = side * depth * blocks;
  decoder.supported_if(factors > 0 && factors % wave == 0 && factors / wave * type.bits <= 64);
  Detail& detail = decoder.emit(multiply_mfma, out, in);
  if (type.is_float()) moves_shadows(detail);
  detail.type = type;
  detail.source_type = right;
  detail.matrix = {static_cast<int>(side), static_cast<int>(side), static_cast<int>(depth)};
  detail.mode = blocks;
}

}  // namespace

void add_mfma_opcodes(Opcodes& table) { table["mfma"] = decode_mfma_product; }

}  // namespace assay::emulator
