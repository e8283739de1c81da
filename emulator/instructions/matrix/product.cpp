#include "emulator/instructions/matrix/product.h"

#include <cmath>

#include "emulator/instructions/arithmetic/lanewise.h"

namespace assay::emulator {
namespace {

constexpr int most_product_rows = 32;
constexpr int most_float_depth = 32;
constexpr int group_terms = 16;
/// So many terms take the emulator about as long as one ordinary instruction.
constexpr int terms_in_an_instruction = 48;

void spoil_one_of(std::vector<Shadow>& undefined, size_t count, int index, const Shadow& part) {
  if (part.bits == 0) return;
  undefined.resize(count);
  undefined[index] |= part;
}

void add_integers(const ProductRule& rule, const ProductFactor& a, const ProductFactor& b,
                  ProductSums& sums) {
  for (int index = 0; index < sums.rows * sums.columns; ++index) {
    const float* const row = &a.values[static_cast<size_t>(index / sums.columns) * a.depth];
    const float* const column = &b.values[static_cast<size_t>(index % sums.columns) * a.depth];
    float dot = 0;  // It stays below 2^24.
#pragma omp simd reduction(+ : dot)
    for (int term = 0; term < a.depth; ++term) dot += row[term] * column[term];
    const int64_t total = static_cast<int32_t>(sums.bits[index]) + static_cast<int64_t>(dot);
    sums.bits[index] = rule.saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX) : total;
  }
}

std::vector<int> exponents_of(const BlockScales& scales) {
  const int least = scales.kind == Kind::ue8m0 ? -127 : -6;
  std::vector<int> exponents;
  exponents.reserve(scales.values.size());
  for (const float scale : scales.values)
    exponents.push_back(std::isnormal(scale) ? std::max(std::ilogb(scale), least) : -127);
  return exponents;
}

void add_groups(const ProductScales& scales, const ProductFactor& a, const ProductFactor& b,
                ProductSums& sums) {
  const std::vector<int> left = exponents_of(scales.a);
  const std::vector<int> right = exponents_of(scales.b);
  std::array<ScaledGroup, 4> groups;
  for (int index = 0; index < sums.rows * sums.columns; ++index) {
    const int row = index / sums.columns;
    const int column = index % sums.columns;
    for (int group = 0; group < std::ssize(groups); ++group) {
      const float* const one = &a.values[row * a.depth + group * group_terms];
      const float* const other = &b.values[column * a.depth + group * group_terms];
      float dot = 0;  // It is exact.
#pragma omp simd reduction(+ : dot)
      for (int term = 0; term < group_terms; ++term) dot += one[term] * other[term];
      const int block = group * scales.a.blocks / static_cast<int>(groups.size());
      const int of_a = row * scales.a.blocks + block;
      const int of_b = column * scales.b.blocks + block;
      groups[group] = {double{dot} * scales.a.values[of_a] * scales.b.values[of_b],
                       left[of_a] + right[of_b]};
    }
    sums.bits[index] =
        std::bit_cast<uint32_t>(accumulate_groups(groups, std::bit_cast<float>(sums.bits[index])));
  }
}

/// Eight columns of the accumulators, with those of B.
class Strip {
 public:
  Strip(const ProductRule& rule, const ProductFactor& a, const ProductFactor& b, ProductSums& sums,
        int first)
      : rule_(rule), a_(a), kinds_(a.type.kind, b.type.kind), sums_(sums), first_(first) {
    for (int column = 0; column < tile_columns; ++column) {
      for (int term = 0; term < a.depth; ++term)
        columns_[term * tile_columns + column] = b.values[(first + column) * a.depth + term];
    }
  }

  void add() {
    if (sums_.type == f32 && has_wide_vectors() && add_at_once()) return;
    for (int index = 0; index < sums_.rows * tile_columns; ++index) {
      const double scale = scale_at(index);
      uint32_t& bits = bits_at(index);
      const bool is_wide = sums_.type == f32;
      const float sum =
          std::isnan(scale)
              ? canonical(NAN)
              : accumulate(rule_.adder,
                           &a_.values[static_cast<size_t>(index / tile_columns) * a_.depth],
                           &columns_[index % tile_columns], tile_columns, a_.depth,
                           is_wide ? std::bit_cast<float>(bits) : half_value(bits), kinds_,
                           sums_.type.kind, std::ilogb(scale));
      bits = is_wide ? std::bit_cast<uint32_t>(sum)
                     : encode(sum, format_of(Kind::f16), RoundingMode::nearest);
    }
  }

 private:
  uint32_t& bits_at(int index) {
    return sums_.bits[index / tile_columns * sums_.columns + first_ + index % tile_columns];
  }

  [[nodiscard]] double scale_at(int index) const {
    if (rule_.scales == nullptr) return 1;
    return double{rule_.scales->a.values[index / tile_columns]} *
           rule_.scales->b.values[first_ + index % tile_columns];
  }

  /// A scale is a power of two, so dividing the accumulator by it instead changes no rounding, if
  /// both are far from the ends of f32.
  bool add_at_once() {
    const auto is_moderate = [](double value) { return value >= 0x1p-40 && value <= 0x1p40; };
    const int count = sums_.rows * tile_columns;
    alignas(32) std::array<float, most_product_rows * tile_columns> strip;
    for (int index = 0; index < count; ++index) strip[index] = std::bit_cast<float>(bits_at(index));
    for (int index = 0; index < count && rule_.scales != nullptr; ++index) {
      if (!is_moderate(scale_at(index)) ||
          (strip[index] != 0 && !is_moderate(std::abs(strip[index]))))
        return false;
      strip[index] /= static_cast<float>(scale_at(index));
    }
    if (!accumulate_tile(rule_.adder, a_.values.data(), columns_.data(), sums_.rows, a_.depth,
                         strip.data(), kinds_))
      return false;
    for (int index = 0; index < count && rule_.scales != nullptr; ++index) {
      const float size = std::abs(strip[index]);
      if (size != 0 && (size < 0x1p-80F || size > 0x1p80F)) return false;
      strip[index] *= static_cast<float>(scale_at(index));
    }
    for (int index = 0; index < count; ++index)
      bits_at(index) = std::bit_cast<uint32_t>(strip[index]);
    return true;
  }

  const ProductRule& rule_;
  const ProductFactor& a_;
  FactorKinds kinds_;
  ProductSums& sums_;
  int first_;
  alignas(32) std::array<float, most_float_depth * tile_columns> columns_{};
};

std::vector<Shadowed> scaled_shadows(const ProductFactor& factor, const BlockScales& scales) {
  std::vector<Shadowed> shadows = factor.shadows;
  for (size_t index = 0; index < shadows.size(); ++index) {
    const float scale = scales.values[index / (factor.depth / scales.blocks)];
    shadows[index].real *= scale;
    shadows[index].value *= scale;
    if (scales.trust != Trust::sure) shadows[index].trust = Trust::lost;
    if (symbolic::TermTable* terms = shadows[index].terms)
      shadows[index].term = terms->unknown("a block's scale in a matrix instruction");
  }
  return shadows;
}

void add_shadows(const std::vector<Shadowed>& left, const std::vector<Shadowed>& right, int depth,
                 ProductSums& sums) {
  for (int index = 0; index < sums.rows * sums.columns; ++index) {
    for (int term = 0; term < depth; ++term) {
      sums.sums[index].add(left[index / sums.columns * depth + term],
                           right[index % sums.columns * depth + term]);
    }
  }
}

void spoil_lines(const std::vector<Shadow>& rows, const std::vector<Shadow>& columns,
                 ProductSums& sums) {
  if (rows.empty() && columns.empty()) return;
  for (int index = 0; index < sums.rows * sums.columns; ++index) {
    if (!rows.empty()) sums.spoil(index, rows[index / sums.columns]);
    if (!columns.empty()) sums.spoil(index, columns[index % sums.columns]);
  }
}

}  // namespace

const std::array<float, 256>& values_of_bytes(PtxType type) {
  using Table = std::array<float, 256>;
  static const std::array<Table, static_cast<size_t>(Kind::ue8m0) + 1> tables = [] {
    std::remove_const_t<decltype(tables)> all{};
    for (size_t number = 0; number < all.size(); ++number) {
      const auto kind = static_cast<Kind>(number);
      for (uint32_t bits = 0; bits < 256; ++bits) {
        all[number][bits] = static_cast<float>(kind >= Kind::e4m3 ? value_in(bits, kind)
                                               : kind == Kind::signed_integer
                                                   ? static_cast<double>(sign_extend(bits, 8))
                                                   : bits);
      }
    }
    all.back().back() = NAN;
    return all;
  }();
  return tables[static_cast<size_t>(type.kind)];
}

float factor_value(uint64_t bits, PtxType type) {
  if (type.bits <= 8) return values_of_bytes(type)[bits & low_bits(type.bits)];
  if (type.kind == Kind::f16) return half_value(bits);
  return from_bits<float>(type.kind == Kind::bf16 ? bits << 16 : bits >> 13 << 13);
}

ProductFactor::ProductFactor(const GridRun& run, int row_count, int row_length, PtxType element)
    : rows(row_count),
      depth(row_length),
      type(element),
      values(static_cast<size_t>(rows) * depth),
      shadows(run.shadows != nullptr && type.is_float() ? values.size() : 0) {}

void ProductFactor::spoil(int row, const Shadow& part) { spoil_one_of(undefined, rows, row, part); }

void ProductFactor::set_shadow(const Warp& warp, const DecodedInstruction& step, int index,
                               const ShadowCell* cells, uint64_t bits) {
  Shadowed& number = shadows[index] = operand_in(*warp.run, cells, bits, type.kind);
  if (type.kind == Kind::tf32 && std::exchange(number.real, values[index]) != values[index])
    number.losses |= warp.run->shadows->loss(warp, step, PrecisionLoss::Way::rounds, Kind::tf32);
}

void ProductFactor::negate() {
  for (float& value : values) value = -value;
  for (Shadowed& number : shadows) {
    number.real = -number.real;
    number.value = -number.value;
    if (number.terms != nullptr) number.term = number.terms->negate(number.term);
  }
}

void BlockScales::set(int row, int block, uint8_t bits, const Shadow& part,
                      const ShadowCell& cell) {
  values[row * blocks + block] = std::abs(factor_value(bits, {kind, 8}));
  spoil_one_of(undefined, values.size() / blocks, row, part);
  trust = std::max(trust, trust_as_bits(cell));
}

ProductSums::ProductSums(const GridRun& run, int row_count, int column_count, PtxType element)
    : rows(row_count),
      columns(column_count),
      type(element),
      bits(static_cast<size_t>(rows) * columns),
      sums(run.shadows != nullptr && type.is_float() ? bits.size() : 0) {}

void ProductSums::spoil(int index, const Shadow& part) {
  spoil_one_of(undefined, bits.size(), index, part);
}

void trace_product(const ProductFactor& a, const ProductFactor& b, ProductSums& sums,
                   const ProductScales* scales) {
  spoil_lines(a.undefined, b.undefined, sums);
  if (scales != nullptr) spoil_lines(scales->a.undefined, scales->b.undefined, sums);
  if (sums.sums.empty()) return;
  if (scales == nullptr) return add_shadows(a.shadows, b.shadows, a.depth, sums);
  add_shadows(scaled_shadows(a, scales->a), scaled_shadows(b, scales->b), a.depth, sums);
}

void add_product(GridRun& run, const ProductRule& rule, const ProductFactor& a,
                 const ProductFactor& b, ProductSums& sums) {
  run.report.counters.async_work += sums.bits.size() * a.depth / terms_in_an_instruction;
  trace_product(a, b, sums, rule.scales);
  if (a.type.is_integer()) return add_integers(rule, a, b, sums);
  if (rule.scales != nullptr && a.depth > most_float_depth)
    return add_groups(*rule.scales, a, b, sums);
  for (int first = 0; first < sums.columns; first += tile_columns)
    Strip(rule, a, b, sums, first).add();
}

}  // namespace assay::emulator
