// Products by plain multiply-adds, in any type. Each thread holds a tile of sums in registers, and
// reads its operands from shared memory a vector at a time.
#include <algorithm>

#include "backends/gpu/product_unit.h"

namespace assay::gpu {
namespace {

constexpr int64_t threads_across = 8;
/// Vectors along the depth in the unrolled part of the loop.
constexpr int64_t unrolled_steps = 4;

int64_t width_of(Type type) { return vector_bytes / byte_size(type); }

Spread spread_of(const TileShape& tile, int64_t extent, int64_t threads, const Index& thread) {
  // A thread's lines lie a multiple of 8 apart, so that one swizzled address serves them all.
  const int64_t run = tile.along_depth ? std::max<int64_t>(8 / threads, 1) : width_of(tile.type);
  return {extent / threads, run, threads, thread};
}

/// The thread's lines of a slab, at a vector's worth of depths from `k` on.
std::function<Value(const Index& line, const Index& offset)> read_step(BlockLowering& out,
                                                                       const Slab& slab,
                                                                       const Spread& lines,
                                                                       const Index& k) {
  const Type type = slab.tile.type;
  const int64_t width = width_of(type);
  if (slab.tile.along_depth) {
    const int held = out.registers(type, {lines.count, width});
    out.unrolled(lines.count, [&](const Index& line) {
      out.copy(slab.at(lines.at(line), k, width), BlockLowering::vector(held, {line, 0}, width));
    });
    return [&out, held](const Index& line, const Index& offset) {
      return out.get(held, {line, offset});
    };
  }
  const int held = out.registers(type, {width, lines.count});
  out.unrolled(width, [&](const Index& offset) {
    out.unrolled(lines.count / width, [&](const Index& run) {
      out.copy(slab.at(lines.at(run * width), k + offset, width),
               BlockLowering::vector(held, {offset, run * width}, width));
    });
  });
  return [&out, held](const Index& line, const Index& offset) {
    return out.get(held, {offset, line});
  };
}

class ScalarUnit final : public ProductUnit {
 public:
  [[nodiscard]] std::string_view name() const override { return "tiled"; }
  [[nodiscard]] std::vector<Type> factors() const override { return {}; }

  [[nodiscard]] Type factor_type(const Region& region) const override {
    return is_float(region.core->type) ? region.working : word_type(region.core->type);
  }

  [[nodiscard]] double rate(const Machine& machine, Type type) const override {
    if (is_float(type)) return type == Type::f64 ? machine.f64_rate : machine.f32_rate;
    return machine.f32_rate / (byte_size(type) == 8 ? 8 : 2);
  }

  [[nodiscard]] std::vector<BlockShape> shapes(const Machine& machine, Type type) const override {
    const int64_t down = machine.wave / threads_across;
    const int64_t waves = 128 / machine.wave;
    return {{8 * down, byte_size(type) == 8 ? 32 : 64, waves, 2},
            {4 * down, 32, waves, 2},
            {4 * down, 32, 1, waves}};
  }

  [[nodiscard]] int64_t swizzle_bytes(Type /*type*/, TileUse use) const override {
    return use == TileUse::along_depth ? vector_bytes : 0;
  }

  WaveSums start(BlockLowering& out, int64_t rows, int64_t columns, const TileShape& left,
                 const TileShape& right) const override {
    return {
        out, left.type,
        spread_of(left, rows, out.machine.wave / threads_across,
                  floor_div(out.lane(), threads_across)),
        spread_of(right, columns, threads_across, kernel::remainder(out.thread(), threads_across))};
  }

  void add_product(BlockLowering& out, const WaveSums& sums, const Slab& left, const Slab& right,
                   int64_t depth, const Placement& place) const override {
    const int64_t width = width_of(sums.type);
    out.loop(ceil_div(depth, unrolled_steps * width), [&](const Index& part) {
      out.unrolled(unrolled_steps, [&](const Index& step) {
        const Index k = (part * unrolled_steps + step) * width;
        const auto a = read_step(out, left, sums.rows, k);
        const auto b = read_step(out, right, sums.columns, k);
        out.unrolled(width, [&](const Index& offset) {
          sums.for_each(out, [&](const Index& row, const Index& column) {
            const Value x = a(row, offset);
            const Value y = b(column, offset);
            out.put(sums.buffer, {row, column},
                    multiply_add(x, y, out.get(sums.buffer, {row, column})),
                    place.at(sums, row, column, k + offset));
          });
        });
      });
    });
  }

  void amend(RuleDeclaration& rule) const override {
    if (rule.id.ends_with("matmul.tiled")) rule.reproduces = rule.patterns;
  }
};

}  // namespace

std::shared_ptr<const ProductUnit> scalar_unit() { return std::make_shared<ScalarUnit>(); }

}  // namespace assay::gpu
