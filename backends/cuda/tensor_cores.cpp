// Products with mma.sync. One instruction multiplies 16 rows by 8 columns over 32 bytes of depth.
// Its operands are made of cores of 8 lines by 16 bytes, of which thread 4g + q holds word q of
// line g. Of each 8 by 8 sums, that thread holds columns 2q and 2q + 1 of row g.
#include <algorithm>

#include "backends/cuda/backend.h"

namespace assay::cuda {
namespace {

using namespace gpu;
using kernel::Operation;
using kernel::remainder;

enum class Side : uint8_t { left, right };

/// Elements along the depth of one core.
int64_t core_depth(Type type) { return vector_bytes / byte_size(type); }

/// ldmatrix transposes 16-bit pairs, so of 16 lines of bytes one core gets the even ones.
bool interleaves(const TileShape& tile) { return byte_size(tile.type) == 1 && !tile.along_depth; }

/// 16 lines by 32 bytes are four cores: two groups of lines, by two halves of the depth. A thread's
/// words of them lie in the order in which the instruction takes them.
struct Fragments {
  BlockLowering& out;
  Side side;
  int words;  ///< [lines / 16, 4]

  Fragments(BlockLowering& lowering, Side operand, int64_t lines)
      : out(lowering), side(operand), words(out.registers(Type::u32, {lines / 16, 4})) {}

  void put(const Index& pair, int64_t group, int64_t half, Value word) const {
    out.put(words, {pair, side == Side::left ? 2 * half + group : 2 * group + half}, word);
  }

  void load(const Slab& slab, const Index& pair, const Index& k) const {
    const Type type = slab.tile.type;
    if (interleaves(slab.tile)) return load_bytes_across(slab, pair, k);
    const Index row = remainder(out.thread(), 8);
    if (type == Type::f32 && !slab.tile.along_depth)
      return load_words(slab, pair,
                        [&](int64_t half) { return k + half * 4 + remainder(out.thread(), 4); });
    const Index minor = remainder(floor_div(out.thread(), 8), 2);
    const Index major = remainder(floor_div(out.thread(), 16), 2);
    const Index line = pair * 16 + (side == Side::left ? minor : major) * 8;
    const Index depth = k + (side == Side::left ? major : minor) * core_depth(type);
    const bool across = !slab.tile.along_depth;
    out.add({kernel::LoadFragments{
        slab.at(across ? line : line + row, across ? depth + row : depth, core_depth(type)),
        BlockLowering::vector(words, {pair, 0}, 4), across}});
  }

  /// 32-bit elements, one at a time. `depth_of` says which is the thread's in each half.
  void load_words(const Slab& slab, const Index& pair,
                  const std::function<Index(int64_t half)>& depth_of) const {
    for (const int64_t group : {0, 1}) {
      for (const int64_t half : {0, 1}) {
        const Access element =
            slab.at(pair * 16 + group * 8 + floor_div(out.lane(), 4), depth_of(half), 1);
        put(pair, group, half, bits_of(out.get(element.buffer, element.indices)));
      }
    }
  }

  /// Two transposed loads give a thread two neighbouring lines at its four depths, whose bytes are
  /// then sorted by line. Threads with q > 1 get the two in the other order, which keeps the eight
  /// rows of each load in different banks.
  void load_bytes_across(const Slab& slab, const Index& pair, const Index& k) const {
    const Index thread = out.thread();
    const Index second = remainder(floor_div(thread, 8) + floor_div(thread, 4), 2);
    const Index depth = k + remainder(floor_div(thread, 16), 2) * 16 +
                        remainder(floor_div(thread, 2), 4) * 4 + second * 2 + remainder(thread, 2);
    const int pairs = out.registers(Type::u32, {4});
    out.add({kernel::LoadFragments{slab.at(pair * 16, depth, 16),
                                   BlockLowering::vector(pairs, {0}, 4), true}});
    const Value swapped = out.holds(remainder(thread, 4) - 2);
    for (const int64_t group : {0, 1}) {
      const Value in_order = out.literal(Type::u32, group == 0 ? 0x6420 : 0x7531);
      const Value order = select(swapped, in_order.like(group == 0 ? 0x2064 : 0x3175), in_order);
      for (const int64_t half : {0, 1})
        put(pair, group, half,
            out.apply(Operation::pick_bytes, Type::u32,
                      {out.get(pairs, {2 * half}), out.get(pairs, {2 * half + 1}), order}));
    }
  }
};

void multiply(const WaveSums& sums, const Fragments& left, const Fragments& right,
              const TileShape& right_tile, const Placement& place, const Index& k) {
  BlockLowering& out = left.out;
  out.unrolled(sums.columns.count / 4, [&](const Index& pair) {
    out.unrolled(2, [&](const Index& group) {
      out.unrolled(sums.rows.count / 2, [&](const Index& down) {
        kernel::MultiplyFragments product{right_tile.type,
                                          BlockLowering::vector(left.words, {down, 0}, 4),
                                          BlockLowering::vector(right.words, {pair, group * 2}, 2)};
        for (const int64_t row : {0, 1}) {
          for (const int64_t column : {0, 1}) {
            const Index within = interleaves(right_tile) ? group + 2 * column : group * 2 + column;
            product.sums.push_back({sums.buffer, {down * 2 + row, pair * 4 + within}});
            product.terms.push_back(place.at(sums, down * 2 + row, pair * 4 + within, k,
                                             2 * core_depth(right_tile.type)));
          }
        }
        out.add({product});
      });
    });
  });
}

class TensorCores final : public ProductUnit {
 public:
  explicit TensorCores(const Target& target) : target_(target) {}

  [[nodiscard]] std::string_view name() const override { return "mma"; }
  [[nodiscard]] std::vector<Type> operand_types() const override { return target_.operand_types; }
  [[nodiscard]] Type operand_type(const Region& region) const override {
    return *region.operand_type;
  }

  [[nodiscard]] double rate(const Machine& /*machine*/, Type type) const override {
    return target_.half_rate * 2 / byte_size(type);
  }

  [[nodiscard]] std::vector<BlockShape> shapes(const Machine& /*machine*/,
                                               Type /*type*/) const override {
    return {{64, 64, 2, 2}, {32, 64, 4, 2}, {32, 32, 2, 2}, {16, 32, 1, 4}};
  }

  [[nodiscard]] int64_t swizzle_bytes(Type type, TileUse use) const override {
    // Single words come from four neighbouring rows, eight to a row.
    return type == Type::f32 && use == TileUse::along_lines ? 2 * vector_bytes : vector_bytes;
  }

  WaveSums start(BlockLowering& out, int64_t rows, int64_t columns, const TileShape& left,
                 const TileShape& right) const override {
    return {out,
            is_float(left.type) ? Type::f32 : Type::i32,
            {rows / 8, interleaves(left) ? 2 : 1, 8, floor_div(out.lane(), 4)},
            {columns / 4, interleaves(right) ? 4 : 2, 4, remainder(out.thread(), 4)}};
  }

  void add_product(BlockLowering& out, const WaveSums& sums, const Slab& left, const Slab& right,
                   int64_t depth, const Placement& place) const override {
    const int64_t step_depth = 2 * core_depth(left.tile.type);
    out.unrolled((depth + step_depth - 1) / step_depth, [&](const Index& step) {
      const Fragments a(out, Side::left, sums.rows.extent());
      const Fragments b(out, Side::right, sums.columns.extent());
      out.unrolled(sums.rows.extent() / 16,
                   [&](const Index& pair) { a.load(left, pair, step * step_depth); });
      out.unrolled(sums.columns.extent() / 16,
                   [&](const Index& pair) { b.load(right, pair, step * step_depth); });
      multiply(sums, a, b, right.tile, place, step * step_depth);
    });
  }

  /// A thread's sums are already its words of a left operand. In TF32 they are depths 2q and 2q + 1
  /// rather than q and q + 4, so the right operand is read in that order too.
  void add_product_of_sums(BlockLowering& out, const WaveSums& sums, const WaveSums& left,
                           const Slab& right, const Placement& place) const override {
    const Type type = right.tile.type;
    const int64_t step_depth = 2 * core_depth(type);
    out.unrolled(left.columns.extent() / step_depth, [&](const Index& step) {
      const Fragments a(out, Side::left, sums.rows.extent());
      const Fragments b(out, Side::right, sums.columns.extent());
      out.unrolled(sums.rows.extent() / 16, [&](const Index& pair) {
        for (const int64_t group : {0, 1}) {
          const auto own = [&](int64_t column) {
            return out.get(left.buffer, {pair * 2 + group, step * (step_depth / 4) + column});
          };
          for (const int64_t half : {0, 1}) {
            a.put(pair, group, half,
                  type == Type::f32 ? bits_of(own(half))
                                    : out.pair_of(own(2 * half), own(2 * half + 1), type));
          }
        }
      });
      const Index k = step * step_depth;
      out.unrolled(sums.columns.extent() / 16, [&](const Index& pair) {
        if (type != Type::f32) return b.load(right, pair, k);
        b.load_words(right, pair,
                     [&](int64_t half) { return k + remainder(out.thread(), 4) * 2 + half; });
      });
      multiply(sums, a, b, right.tile, place, step * step_depth);
    });
  }

 private:
  const Target& target_;
};

}  // namespace

std::shared_ptr<const ProductUnit> tensor_cores(const Target& target) {
  return std::make_shared<TensorCores>(target);
}

}  // namespace assay::cuda
