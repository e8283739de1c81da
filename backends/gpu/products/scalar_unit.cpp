// Products by plain multiply-adds, in any type and of residues. Each thread holds a tile of sums in
// registers, and reads its operands from shared memory a vector at a time.
#include <algorithm>

#include "backends/gpu/products/product_unit.h"

namespace assay::gpu {
namespace {

constexpr int64_t threads_across = 8;
/// Vectors along the depth in the unrolled part of the loop.
constexpr int64_t unrolled_steps = 4;

int64_t width_of(Type type) { return vector_bytes / byte_size(type); }

LaneLayout spread_of(const TileShape& tile, int64_t extent, int64_t threads, const Index& thread) {
  // A thread's lines lie a multiple of 8 apart, so that one swizzled address serves them all.
  const int64_t run = tile.along_depth ? std::max<int64_t>(8 / threads, 1) : width_of(tile.type);
  return {extent / threads, run, threads, thread};
}

WaveSums sums_of(BlockLowering& out, Type type, int64_t rows, int64_t columns,
                 const TileShape& left, const TileShape& right) {
  return {
      out, type,
      spread_of(left, rows, out.machine.wave / threads_across,
                floor_div(out.lane(), threads_across)),
      spread_of(right, columns, threads_across, kernel::remainder(out.thread(), threads_across))};
}

/// The thread's lines of a slab, at a vector's worth of depths from `k` on.
std::function<Value(const Index& line, const Index& offset)> read_step(BlockLowering& out,
                                                                       const Slab& slab,
                                                                       const LaneLayout& lines,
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

class ScalarUnit : public ProductUnit {
 public:
  [[nodiscard]] std::string_view name() const override { return "tiled"; }
  [[nodiscard]] std::vector<Type> operand_types() const override { return {}; }

  [[nodiscard]] Type operand_type(const Region& region) const override {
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
    return sums_of(out, left.type, rows, columns, left, right);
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

/// Sums of residues are kept from overflowing as cheaply as the modulus permits, and are reduced
/// only at the end.
class ModularUnit final : public ScalarUnit {
 public:
  [[nodiscard]] std::string_view name() const override { return "modular"; }
  void amend(RuleDeclaration& rule) const override { rule = declare_modular_product(rule.id); }

  [[nodiscard]] double rate(const Machine& machine, Type type) const override {
    return ScalarUnit::rate(machine, type) / 2;
  }

  [[nodiscard]] std::vector<BlockShape> shapes(const Machine& machine, Type type) const override {
    // Its sums are twice as wide as its operands.
    std::vector<BlockShape> all = ScalarUnit::shapes(machine, Type::u64);
    if (type == Type::u64) all.erase(all.begin());
    return all;
  }

  WaveSums start(BlockLowering& out, int64_t rows, int64_t columns, const TileShape& left,
                 const TileShape& right) const override {
    const kernel::Modulus modulus = modulus_of(out.region.core->domain);
    const Type type = run_for(modulus, Type::u32, left.depth) == left.depth ? Type::u32 : Type::u64;
    WaveSums sums = sums_of(out, type, rows, columns, left, right);
    if (run_for(modulus, type, left.depth) >= width_of(left.type)) {
      out.set_bounds(sums.buffer, {0, greatest_value(type)});
    } else {
      // The low words wrap, and their carries are counted.
      sums.high_words = WaveSums(out, type, sums.rows, sums.columns).buffer;
      out.set_bounds(*sums.high_words, {0, modulus.value - 1});
    }
    return sums;
  }

  void add_product(BlockLowering& out, const WaveSums& sums, const Slab& left, const Slab& right,
                   int64_t depth, const Placement& place) const override {
    const kernel::Modulus modulus = modulus_of(out.region.core->domain);
    const int64_t width = width_of(left.tile.type);
    const int64_t run = sums.high_words ? depth : run_for(modulus, sums.type, depth);
    out.loop(depth / run, [&](const Index& part) {
      const std::vector<Value> running =
          sums.high_words ? std::vector<Value>{} : shrunk(out, sums, modulus);
      out.unrolled(run / width, [&](const Index& step) {
        const Index k = part * run + step * width;
        const auto a = read_step(out, left, sums.rows, k);
        const auto b = read_step(out, right, sums.columns, k);
        out.unrolled(width, [&](const Index& offset) {
          if (sums.high_words) {
            return sums.for_each(out, [&](const Index& row, const Index& column) {
              const Value x = a(row, offset);
              add_to_words(out, sums, {row, column}, x, b(column, offset),
                           place.at(sums, row, column, k + offset));
            });
          }
          for_each_sum(sums, running, [&](int64_t row, int64_t column, Value sum) {
            const Value x = convert(a(row, offset), sums.type);
            out.assign(sum, x * convert(b(column, offset), sums.type) + sum,
                       place.at(sums, row, column, k + offset));
          });
        });
      });
      for_each_sum(sums, running, [&](int64_t row, int64_t column, Value sum) {
        out.put(sums.buffer, {row, column}, sum);
      });
    });
  }

  WaveSums finished(BlockLowering& out, const WaveSums& sums) const override {
    const kernel::Modulus modulus = modulus_of(out.region.core->domain);
    WaveSums results(out, out.region.core->type, sums.rows, sums.columns);
    sums.for_each(out, [&](const Index& row, const Index& column) {
      const Value low = out.get(sums.buffer, {row, column});
      out.put(results.buffer, {row, column},
              sums.high_words
                  ? modulus.residue_of_words(out.get(*sums.high_words, {row, column}), low)
                  : modulus.residue_of(low, sums.type));
    });
    out.cite("high_part_replaced");
    return results;
  }

 private:
  static WideInt half_word(Type type) { return WideInt{1} << (4 * byte_size(type)); }

  /// The most terms, a power of two up to `depth`, that a sum takes after it has been shrunk.
  static int64_t run_for(kernel::Modulus modulus, Type type, int64_t depth) {
    const WideInt most = modulus.value - 1;
    const WideInt start = (half_word(type) - 1) * (WideInt{modulus.of(half_word(type))} + 1);
    while (depth > 0 && most * most > (greatest_value(type) - start) / depth) depth /= 2;
    return depth;
  }

  /// Each sum as a variable, with its high half replaced by a smaller number of the same residue.
  static std::vector<Value> shrunk(BlockLowering& out, const WaveSums& sums,
                                   kernel::Modulus modulus) {
    const WideInt half = half_word(sums.type);
    std::vector<Value> running;
    for (int64_t at = 0; at < sums.rows.count * sums.columns.count; ++at) {
      const Value sum = out.get(sums.buffer, {at / sums.columns.count, at % sums.columns.count});
      const Value low = sum & sum.like(static_cast<long double>(half - 1));
      const Value high = sum >> (4 * byte_size(sums.type));
      running.push_back(out.variable(high * sum.like(modulus.of(half)) + low));
    }
    return running;
  }

  static void for_each_sum(const WaveSums& sums, const std::vector<Value>& running,
                           const std::function<void(int64_t, int64_t, Value)>& use) {
    int64_t at = 0;
    for (const Value sum : running) {
      use(at / sums.columns.count, at % sums.columns.count, sum);
      ++at;
    }
  }

  /// The high word stays below the modulus, which changes the sum by a multiple of that.
  static void add_to_words(BlockLowering& out, const WaveSums& sums, const Shape& at, Value a,
                           Value b, const kernel::Terms& terms) {
    const bool wide = a.type == Type::u64;
    a = convert(a, Type::u64);
    b = convert(b, Type::u64);
    const Value product = a * b;
    const Value low = out.get(sums.buffer, at) + product;
    Value high = out.get(*sums.high_words, at);
    high = high + convert(low < product, Type::u64);
    if (wide) high = high + multiply_high(a, b);
    const Value modulus = high.like(modulus_of(out.region.core->domain).value);
    out.put(sums.buffer, at, low);
    out.put(*sums.high_words, at, select(high < modulus, high, high - modulus), terms);
  }
};

}  // namespace

std::shared_ptr<const ProductUnit> modular_unit() { return std::make_shared<ModularUnit>(); }

std::shared_ptr<const ProductUnit> scalar_unit() { return std::make_shared<ScalarUnit>(); }

}  // namespace assay::gpu
