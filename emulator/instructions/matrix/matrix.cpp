#include "emulator/instructions/matrix/matrix.h"

#include <cmath>
#include <cstdio>
#include <cstring>

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/checks/undefined.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/matrix/registers.h"
#include "emulator/symbolic/matrices.h"

namespace assay::emulator {
namespace {

enum Mode : uint32_t { saturates = 1, counts_differences = 2 };

constexpr int most_sums = 256;
constexpr int most_factors = 16 * 256;
constexpr int most_floats = 32 * 32;

struct Operands {
  Factor a, b;
  Sums c, d;
};

Operands operands_of(const Detail& detail) {
  const MatrixShape& shape = detail.matrix;
  const Operand* const b = detail.in.data() + shape.a_registers;
  return {{detail.in.data(), shape.m, shape.a},
          {b, shape.n, shape.b},
          {b + shape.b_registers, shape.m, shape.c},
          {detail.out.data(), shape.m, shape.d}};
}

/// Unpacks a factor into rows of `depth` elements. `convert` gets a register and an element's
/// number in it. A register's row of lanes is its tile, in row-major order.
template <class Element, class Value, class Convert>
[[gnu::always_inline]] inline void unpack(const Warp& warp, const Factor& factor, int depth,
                                          Value* out, const Convert& convert) {
  constexpr int tile_depth = 16 / sizeof(Element);
  const Operand* word = factor.words;
  for (int first = 0; first < depth; first += tile_depth) {
    for (int top = 0; top < factor.rows; top += 8) {
      std::array<Element, 8 * tile_depth> elements;
      std::array<Value, 8 * tile_depth> values;
      std::memcpy(elements.data(), warp.row(word++->low), sizeof elements);
#pragma omp simd
      for (int index = 0; index < 8 * tile_depth; ++index) values[index] = convert(elements[index]);
#pragma GCC unroll 8
      for (int row = 0; row < 8; ++row) {
        std::memcpy(out + (top + row) * depth + first, &values[row * tile_depth],
                    tile_depth * sizeof(Value));
      }
    }
  }
}

ASSAY_CLONED void unpack_floats(const Warp& warp, const Factor& factor, int depth, float* out) {
  if (factor.type.kind == Kind::f16) {
    unpack<uint16_t>(warp, factor, depth, out, [](uint32_t bits) { return half_value(bits); });
  } else if (factor.type.kind == Kind::bf16) {
    unpack<uint16_t>(warp, factor, depth, out,
                     [](uint32_t bits) { return from_bits<float>(bits << 16); });
  } else if (factor.type.kind == Kind::tf32) {
    unpack<uint32_t>(warp, factor, depth, out,
                     [](uint32_t bits) { return from_bits<float>(bits >> 13 << 13); });
  } else {
    const Format format = format_of(factor.type.kind);
    unpack<uint8_t>(warp, factor, depth, out,
                    [&](uint32_t bits) { return static_cast<float>(value_of(bits, format)); });
  }
}

ASSAY_CLONED void unpack_integers(const Warp& warp, const Factor& factor, int depth, int16_t* out) {
  const int sign = factor.type.is_signed() ? 1 << (factor.type.bits - 1) : 0;
  const auto extend = [sign](int bits) { return static_cast<int16_t>((bits ^ sign) - sign); };
  if (factor.type.bits == 8) return unpack<uint8_t>(warp, factor, depth, out, extend);
  for (int index = 0; index < factor.rows * depth; ++index) {
    out[index] = extend(static_cast<int>(bits_at(warp, factor.at(index / depth, index % depth))));
  }
}

/// 32-bit sums, in strips of 8 columns: the order in which the fragment has its tiles.
template <class Value>
[[gnu::always_inline]] inline void unpack_sums(const Warp& warp, const Operand* words, int count,
                                               Value* out) {
  for (int pair = 0; pair < count; pair += 2, out += 2 * run_lanes) {
    const uint32_t* const even = warp.row(words[pair].low);
    const uint32_t* const odd = warp.row(words[pair + 1].low);
#pragma omp simd
    for (int lane = 0; lane < run_lanes; ++lane) {
      out[2 * lane] = std::bit_cast<Value>(even[lane]);
      out[2 * lane + 1] = std::bit_cast<Value>(odd[lane]);
    }
  }
}

template <class Value>
[[gnu::always_inline]] inline void pack_sums(Warp& warp, const Operand* words, int count,
                                             const Value* in) {
  for (int pair = 0; pair < count; pair += 2, in += 2 * run_lanes) {
    uint32_t* const even = warp.row(words[pair].low);
    uint32_t* const odd = warp.row(words[pair + 1].low);
    for (int lane = 0; lane < run_lanes; ++lane) even[lane] = std::bit_cast<uint32_t>(in[2 * lane]);
    for (int lane = 0; lane < run_lanes; ++lane)
      odd[lane] = std::bit_cast<uint32_t>(in[2 * lane + 1]);
  }
}

Spot spot_in_strips(const Sums& sums, int index) {
  return sums.at(index / 8 % sums.rows, index / (8 * sums.rows) * 8 + index % 8);
}

ASSAY_CLONED void multiply_floats(Warp& warp, const Detail& detail) {
  const MatrixShape& shape = detail.matrix;
  const auto [a, b, c, d] = operands_of(detail);
  const int count = shape.m * shape.n;
  alignas(32) std::array<float, most_floats> left;
  alignas(32) std::array<float, most_floats> right;
  alignas(32) std::array<float, most_sums> sums;
  unpack_floats(warp, a, shape.k, left.data());
  unpack_floats(warp, b, shape.k, right.data());
  if (c.type == f32) unpack_sums(warp, c.words, count / run_lanes, sums.data());
  for (int index = 0; index < count && c.type != f32; ++index) {
    sums[index] = half_value(bits_at(warp, spot_in_strips(c, index)));
  }

  // Only fp8 factors may differ in type, and the range of e5m2 holds both.
  const Kind input = shape.a.kind == shape.b.kind ? shape.a.kind : Kind::e5m2;
  const Adder adder = adder_of(warp.run->settings.compute_capability, input);
  for (int first = 0; first < shape.n; first += tile_columns) {
    alignas(32) std::array<float, 32 * tile_columns> columns;
    for (int depth = 0; depth < shape.k; ++depth) {
#pragma GCC unroll 8
      for (int column = 0; column < tile_columns; ++column) {
        columns[depth * tile_columns + column] = right[(first + column) * shape.k + depth];
      }
    }
    float* const strip = &sums[first * shape.m];
    if (d.type == f32 && has_wide_vectors() &&
        accumulate_tile(adder, left.data(), columns.data(), shape.m, shape.k, strip, input)) {
      continue;
    }
    for (int index = 0; index < shape.m * tile_columns; ++index) {
      strip[index] =
          accumulate(adder, &left[index / tile_columns * shape.k], &columns[index % tile_columns],
                     tile_columns, shape.k, strip[index], input, d.type.kind);
    }
  }
  if (d.type == f32) return pack_sums(warp, d.words, count / run_lanes, sums.data());
  for (int index = 0; index < count; ++index) {
    put(warp, spot_in_strips(d, index),
        encode(sums[index], format_of(Kind::f16), RoundingMode::nearest));
  }
}

ASSAY_CLONED void multiply_integers(Warp& warp, const Detail& detail) {
  const MatrixShape& shape = detail.matrix;
  const auto [a, b, c, d] = operands_of(detail);
  alignas(32) std::array<int16_t, most_factors> left;
  alignas(32) std::array<int16_t, most_factors> right;
  alignas(32) std::array<int32_t, most_sums> sums;
  unpack_integers(warp, a, shape.k, left.data());
  unpack_integers(warp, b, shape.k, right.data());
  unpack_sums(warp, c.words, shape.m * shape.n / run_lanes, sums.data());
  int32_t* sum = sums.data();
  for (int first = 0; first < shape.n; first += tile_columns) {
    for (int index = 0; index < shape.m * tile_columns; ++index, ++sum) {
      const int16_t* const row = &left[index / tile_columns * shape.k];
      const int16_t* const column = &right[(first + index % tile_columns) * shape.k];
      int32_t dot = 0;
      if ((detail.mode & counts_differences) != 0) {
        for (int depth = 0; depth < shape.k; ++depth) dot += row[depth] ^ column[depth];
      } else {
        for (int start = 0; start < shape.k; start += 16) {
          for (int depth = 0; depth < 16; ++depth)
            dot += (row + start)[depth] * (column + start)[depth];
        }
      }
      const int64_t total = int64_t{*sum} + dot;
      *sum = static_cast<int32_t>((detail.mode & saturates) != 0
                                      ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX)
                                      : total);
    }
  }
  pack_sums(warp, d.words, shape.m * shape.n / run_lanes, sums.data());
}

/// A chain of fused multiply-adds, in the order of k.
void multiply_doubles(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  const MatrixShape& shape = step.detail->matrix;
  const auto [a, b, c, d] = operands_of(*step.detail);
  const auto value = [&](const Spot& spot) { return from_bits<double>(bits_at(warp, spot)); };
  std::array<double, most_sums> sums;
  for (int index = 0; index < shape.m * shape.n; ++index) {
    sums[index] = value(c.at(index / shape.n, index % shape.n));
    for (int depth = 0; depth < shape.k; ++depth) {
      sums[index] = std::fma(value(a.at(index / shape.n, depth)),
                             value(b.at(index % shape.n, depth)), sums[index]);
    }
  }
  for (int index = 0; index < shape.m * shape.n; ++index) {
    put(warp, d.at(index / shape.n, index % shape.n), to_bits(sums[index]));
  }
}

/// What the results' definedness and shadows will be, if there is anything to say of them.
std::optional<ProductSums> trace_operands(const Warp& warp, const DecodedInstruction& step) {
  const MatrixShape& shape = step.detail->matrix;
  Mask doubtful = 0;
  for (const Operand& word : step.detail->in) doubtful |= warp.undefined[word.low];
  if (doubtful == 0 && warp.run->shadows == nullptr) return std::nullopt;
  const auto [a, b, c, d] = operands_of(*step.detail);
  ProductSums sums = load_sums(warp, c, shape.n);
  trace_product(load_factor(warp, step, a, shape.k, shape.a),
                load_factor(warp, step, b, shape.k, shape.b), sums);
  return sums;
}

void multiply(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const std::optional<ProductSums> traced = trace_operands(warp, step);
  if (detail.matrix.a == f64) {
    multiply_doubles(warp, step, lanes);
  } else if (detail.matrix.a.is_float()) {
    multiply_floats(warp, detail);
  } else if (warp.run->symbols != nullptr &&
             detail.meaning.operation == Meaning::Operation::integer_product) {
    const auto [a, b, c, d] = operands_of(detail);
    write_integer_sums(
        warp, d, detail.matrix.n,
        integer_product_terms(warp, detail.matrix, a, b, c, detail.mode == saturates));
  } else {
    multiply_integers(warp, detail);
  }
  for (const Operand& word : detail.out) warp.undefined[word.low] = 0;
  if (traced) mark_sums(warp, step, operands_of(detail).d, *traced);
  order_reads(warp, lanes);
}

bool is_supported(const MatrixShape& shape) {
  const auto is_sum = [](PtxType type) { return type == f32 || type == PtxType{Kind::f16, 16}; };
  const int depth_bits = shape.k * shape.a.bits;
  if (shape.a.bits != shape.b.bits || shape.a.count + shape.b.count != 2 || depth_bits % 128 != 0) {
    return false;
  }
  if (shape.a == f64) return shape.b == f64 && shape.c == f64 && shape.d == f64 && shape.k % 4 == 0;
  if (shape.a.is_integer()) {
    return shape.b.is_integer() && shape.a.bits <= 8 && shape.c.is_integer() &&
           shape.c.bits == 32 && shape.d == shape.c &&
           std::max(shape.m, shape.n) * shape.k <= most_factors;
  }
  return shape.a != f32 && shape.b.is_float() && shape.k <= 32 && shape.a.bits >= 8 &&
         is_sum(shape.c) && is_sum(shape.d);
}

void emit_product(Decoder& decoder, MatrixShape shape, bool opaque) {
  decoder.require({"sync"});
  decoder.require({"aligned"});
  decoder.supported_if(is_supported(shape) && !decoder.take_prefixed("sp"));
  uint32_t mode = shape.a.is_integer() && decoder.take("satfinite") ? saturates : 0U;
  if (shape.a.bits == 1) {
    mode = decoder.require({"and", "xor"}) * counts_differences;
    decoder.require({"popc"});
  }
  const bool repeats = opaque && shape.a.kind == Kind::f16;
  shape.a_registers = words_for(shape.m, shape.k, shape.a);
  shape.b_registers = words_for(shape.n, shape.k, shape.b);
  std::vector<Operand> in;
  const auto append = [&](size_t index, PtxType type, int words, int written) {
    const std::vector<Operand> part = fragment(decoder, index, type, written, false);
    in.insert(in.end(), part.begin(), part.begin() + words);
  };
  append(1, shape.a, shape.a_registers, repeats ? 8 : shape.a_registers);
  append(2, shape.b, shape.b_registers, repeats ? 8 : shape.b_registers);
  const int sum_words = words_for(shape.m, shape.n, shape.c);
  append(3, shape.c, sum_words, sum_words);
  const std::vector<Operand> out =
      fragment(decoder, 0, shape.d, words_for(shape.m, shape.n, shape.d), true);
  Detail& detail = decoder.emit(multiply, out, in, Flow::aligned);
  if (shape.a.is_float()) moves_shadows(detail);
  if (shape.a.is_integer() && shape.a.bits > 1)
    detail.meaning.operation = Meaning::Operation::integer_product;
  detail.matrix = shape;
  detail.mode = mode;
  if (shape.a == f64) round_last_step(decoder, decoder.rounding().value_or(RoundingMode::nearest));
}

void decode_product(Decoder& decoder) {
  MatrixShape shape = read_shape(decoder);
  decoder.require({"row"});
  decoder.require({"col"});
  for (PtxType* type : {&shape.d, &shape.a, &shape.b, &shape.c}) *type = decoder.type();
  if (const auto kind = decoder.take_prefixed("kind::"))
    return decode_narrow_product(decoder, shape, *kind);
  emit_product(decoder, shape, false);
}

}  // namespace

MatrixShape read_shape(Decoder& decoder) {
  MatrixShape shape;
  const std::string name(decoder.take_prefixed("m").value_or(""));
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): three digits cannot overflow.
  const bool read = std::sscanf(name.c_str(), "m%2dn%2dk%3d", &shape.m, &shape.n, &shape.k) == 3;
  const auto is_side = [](int side) { return side == 8 || side == 16 || side == 32; };
  decoder.supported_if(read && is_side(shape.m) && is_side(shape.n) &&
                       shape.m * shape.n <= most_sums && shape.k >= 4 && shape.k <= 256);
  return shape;
}

std::vector<Operand> fragment(Decoder& decoder, size_t index, PtxType type, int words,
                              bool is_result) {
  const PtxType held = type == f64 ? f64 : type == f32 ? f32 : b32;
  std::vector<Operand> found;
  for (const PtxTerm& term : decoder.elements(index, words * 32 / held.bits)) {
    const Operand value = is_result ? decoder.result(term, held) : decoder.source(term, held);
    found.push_back(value.narrowed(32));
    if (value.wide()) found.push_back(value.upper());
  }
  return found;
}

void decode_opaque_product(Decoder& decoder) {
  MatrixShape shape = read_shape(decoder);
  // Those of A and B, which their loads have undone already.
  for (int layout = 0; layout < 2; ++layout) decoder.require({"row", "col"});
  shape.d = decoder.type();
  shape.c = decoder.type();
  shape.a = shape.b = {Kind::f16, 16};
  if (const auto third = decoder.optional_type()) {
    shape.a = shape.c;
    shape.b = *third;
    shape.c = decoder.type();
  }
  emit_product(decoder, shape, true);
}

void add_matrix_opcodes(Opcodes& table) { table["mma"] = decode_product; }

}  // namespace assay::emulator
