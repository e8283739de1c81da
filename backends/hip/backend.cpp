// Products with MFMA, 16 rows by 16 columns at a time. Lane 16g + i brings the g-th 16 bytes of
// line i of each operand, and holds four sums of column i: rows 4g to 4g + 3, or in f64 g, g + 4,
// ...
#include "backends/hip/backend.h"

#include <algorithm>

#include "backends/gpu/rules/rules.h"
#include "backends/hip/toolchain.h"
#include "planner/passes/operand_types.h"

namespace assay::hip {
namespace {

using namespace gpu;

constexpr int64_t side = 16;
constexpr int64_t groups = 4;

int64_t width_of(Type type) { return vector_bytes / byte_size(type); }

/// [lines / 16, width]: the thread's part of a slab, from depth `k` on.
int load_operand(BlockLowering& out, const Slab& slab, int64_t lines, const Index& k) {
  const int64_t width = width_of(slab.tile.type);
  const int held = out.registers(slab.tile.type, {lines / side, width});
  const Index depth = k + floor_div(out.lane(), side) * width;
  out.unrolled(lines / side, [&](const Index& band) {
    const Index line = band * side + kernel::remainder(out.thread(), side);
    if (slab.tile.along_depth)
      return out.copy(slab.at(line, depth, width), BlockLowering::vector(held, {band, 0}, width));
    out.unrolled(width, [&](const Index& offset) {
      out.put(held, {band, offset},
              out.get(slab.tile.buffer, slab.at(line, depth + offset, 1).indices));
    });
  });
  return held;
}

class MatrixCores final : public ProductUnit {
 public:
  /// The first multiplies f32 and f64 as they are.
  enum class Operands : uint8_t { wide, narrow, fp8 };

  MatrixCores(const Target& target, Operands operands) : target_(target), operands_(operands) {}

  [[nodiscard]] std::string_view name() const override {
    return std::array{"mfma", "mfma_narrow", "mfma_fp8"}[static_cast<size_t>(operands_)];
  }
  [[nodiscard]] std::vector<Type> operand_types() const override {
    if (operands_ == Operands::fp8) return {Type::f8e4m3, Type::f8e5m2};
    return is_wide() ? std::vector<Type>{} : std::vector{Type::f16, Type::bf16, Type::i8};
  }
  [[nodiscard]] bool takes_attention() const override { return operands_ != Operands::fp8; }
  void amend(RuleDeclaration& rule) const override {
    rule.flushes_operands = !is_wide() && target_.flushes_halves;
    // Most of attention's weights would be subnormal in f16, and no permission lets them vanish.
    if (rule.flushes_operands && rule.patterns[0] == Pattern::attention)
      std::erase(rule.operand_types, Type::f16);
    if (is_wide()) std::erase_if(rule.types, [](Type type) { return is_integer(type); });
  }
  [[nodiscard]] Type operand_type(const Region& region) const override {
    if (operands_ == Operands::fp8) return *fp8_operand_type(region);
    return is_wide() ? region.working : *region.operand_type;
  }
  [[nodiscard]] double rate(const Machine& /*machine*/, Type type) const override {
    return is_wide() ? target_.matrix_rate : target_.half_rate * (is_fp8(type) ? 2 : 1);
  }
  [[nodiscard]] std::vector<BlockShape> shapes(const Machine& /*machine*/,
                                               Type type) const override {
    return {{type == Type::f64 ? 32 : 64, 64, 2, 2}, {32, 32, 2, 2}, {side, 32, 1, 2}};
  }
  [[nodiscard]] int64_t least_rows() const override { return side; }
  [[nodiscard]] int64_t swizzle_bytes(Type /*type*/, TileUse use) const override {
    return use == TileUse::along_depth ? vector_bytes : 0;
  }

  WaveSums start(BlockLowering& out, int64_t rows, int64_t columns, const TileShape& left,
                 const TileShape& /*right*/) const override {
    const Type sums = left.type == Type::f64 ? Type::f64
                      : is_float(left.type)  ? Type::f32
                                             : Type::i32;
    return {out,
            sums,
            {rows / groups, sums == Type::f64 ? 1 : 4, groups, floor_div(out.lane(), side)},
            {columns / side, 1, side, kernel::remainder(out.thread(), side)}};
  }

  void add_product(BlockLowering& out, const WaveSums& sums, const Slab& left, const Slab& right,
                   int64_t depth, const Placement& place) const override {
    const Type type = left.tile.type;
    const int64_t width = width_of(type);
    out.loop(ceil_div(depth, groups * width), [&](const Index& step) {
      const Index k = step * (groups * width);
      const int a = load_operand(out, left, sums.rows.extent(), k);
      const int b = load_operand(out, right, sums.columns.extent(), k);
      out.unrolled(sums.rows.extent() / side, [&](const Index& down) {
        out.unrolled(sums.columns.count, [&](const Index& column) {
          kernel::MultiplyFragments product{type, BlockLowering::vector(a, {down, 0}, width),
                                            BlockLowering::vector(b, {column, 0}, width)};
          for (int64_t row = 0; row < 4; ++row) {
            product.sums.push_back({sums.buffer, {down * 4 + row, column}});
            product.terms.push_back(place.at(sums, down * 4 + row, column, k, groups * width));
          }
          out.add({product});
        });
      });
    });
  }

 private:
  [[nodiscard]] bool is_wide() const { return operands_ == Operands::wide; }

  const Target& target_;
  Operands operands_;
};

}  // namespace

Backend make_backend(const Target& target) {
  using enum MatrixCores::Operands;
  ProductUnits units;
  // Of equal costs the first wins, and fp8 as it is stored needs no conversion.
  for (const MatrixCores::Operands operands : {wide, fp8, narrow}) {
    if (operands == fp8 ? target.multiplies_fp8 : target.matrix_rate > 0)
      units.push_back(std::make_shared<MatrixCores>(target, operands));
  }
  return gpu::make_backend(target.machine, target.name, units, translation_unit);
}

}  // namespace assay::hip
