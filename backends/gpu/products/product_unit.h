// How one wave multiplies tiles into sums that it holds in registers: with plain multiply-adds, or
// on a vendor's matrix unit. Matmul and attention are written once, over this.
#pragma once

#include <memory>

#include "backends/gpu/products/tile.h"
#include "kernel/builders/summation.h"

namespace assay::gpu {

/// Which of a wave's rows or columns a thread holds: `count` of them, in runs of `run` neighbours
/// that `threads` threads take in turn.
struct LaneLayout {
  int64_t count = 0;
  int64_t run = 1;
  int64_t threads = 1;
  Index thread;

  [[nodiscard]] int64_t extent() const { return count * threads; }
  [[nodiscard]] Index at(const Index& own) const {
    return (floor_div(own, run) * threads + thread) * run + kernel::remainder(own, run);
  }
};

/// The threads that hold one row are neighbours in the wave.
struct WaveSums {
  WaveSums(BlockLowering& out, Type sum_type, LaneLayout own_rows, LaneLayout own_columns);

  Type type;
  LaneLayout rows;
  LaneLayout columns;
  int buffer;                     ///< [rows.count, columns.count], at first all zero.
  std::optional<int> high_words;  ///< Alike, for sums that take two words.

  void for_each(BlockLowering& out,
                const std::function<void(const Index& row, const Index& column)>& body) const;
  /// Stores `count` of the thread's rows, from `first` on, where `place` says a row and column go.
  void store_rows(BlockLowering& out, const Index& first, int64_t count,
                  const std::function<Access(const Index& row, const Index& column, int64_t width)>&
                      place) const {
    store_part(out, first, count, 0, columns.count, place);
  }
  /// The same for some of its columns, which `place` is given as if they were the first.
  void store_part(BlockLowering& out, const Index& first_row, int64_t row_count,
                  const Index& first_column, int64_t column_count,
                  const std::function<Access(const Index& row, const Index& column, int64_t width)>&
                      place) const;
};

/// The lines of one stage of a tile, from `first_line` on.
struct Slab {
  const Tile& tile;
  Index stage;
  Index first_line;

  [[nodiscard]] Access at(const Index& line, const Index& k, int64_t width) const {
    return tile.at(stage, first_line + line, k, width);
  }
};

/// Where a wave's product of tiles lies among the terms of a reduction.
struct Placement {
  kernel::Terms corner;
  size_t row_axis = 0;
  size_t column_axis = 0;
  size_t depth_axis = corner.first.size() - 1;

  /// The terms of one of the thread's sums, from depth `k` on.
  [[nodiscard]] kernel::Terms at(const WaveSums& sums, const Index& row, const Index& column,
                                 const Index& k = 0, int64_t depth = 1) const;
};

/// A block's share of a matmul's result.
struct BlockShape {
  int64_t wave_rows, wave_columns;
  int64_t waves_down, waves_across;

  [[nodiscard]] int64_t rows() const { return wave_rows * waves_down; }
  [[nodiscard]] int64_t columns() const { return wave_columns * waves_across; }
};

enum class TileUse : uint8_t {
  along_depth,
  along_lines,
  after_sums,  ///< Along its lines, as the right operand of add_product_of_sums.
};

class ProductUnit {
 public:
  virtual ~ProductUnit() = default;

  /// Ends the names of its rules.
  [[nodiscard]] virtual std::string_view name() const = 0;
  /// For the rules' declarations. Empty if it takes any product.
  [[nodiscard]] virtual std::vector<Type> operand_types() const = 0;
  /// Adds to a rule's declaration what is particular to the unit.
  virtual void amend(RuleDeclaration& /*rule*/) const {}
  /// False if no contract lets attention's weights be rounded to its operands' type.
  [[nodiscard]] virtual bool takes_attention() const { return true; }
  /// That a wave can hold.
  [[nodiscard]] virtual int64_t least_rows() const { return 1; }
  /// The type of its tiles, for a region that it covers.
  [[nodiscard]] virtual Type operand_type(const Region& region) const = 0;
  /// Multiply-adds a second, on one multiprocessor.
  [[nodiscard]] virtual double rate(const Machine& machine, Type operand_types) const = 0;
  /// The largest first. The last has the least rows that a wave can hold.
  [[nodiscard]] virtual std::vector<BlockShape> shapes(const Machine& machine,
                                                       Type operand_types) const = 0;
  [[nodiscard]] virtual int64_t swizzle_bytes(Type operand_types, TileUse use) const = 0;

  /// Sums for a wave's part of the product of these tiles.
  virtual WaveSums start(BlockLowering& out, int64_t rows, int64_t columns, const TileShape& left,
                         const TileShape& right) const = 0;
  /// Takes the tiles' first `depth` terms, and perhaps some after them, which must be zero.
  virtual void add_product(BlockLowering& out, const WaveSums& sums, const Slab& left,
                           const Slab& right, int64_t depth, const Placement& place) const = 0;
  /// The left operand is an earlier product's sums, rounded to the tile's type. Both were started
  /// with a left tile along its depth. By default the sums go through shared memory.
  virtual void add_product_of_sums(BlockLowering& out, const WaveSums& sums, const WaveSums& left,
                                   const Slab& right, const Placement& place) const;

  /// A matmul's sums as its results, once they have taken all their terms.
  virtual WaveSums finished(BlockLowering& /*out*/, const WaveSums& sums) const { return sums; }

  /// Whether sums over this extent need compensation. Their totals take as many registers again,
  /// so that is only for sums that may round more than 4,096 times.
  [[nodiscard]] bool may_be_long(const Region& region, const Size& extent) const;
  /// Totals for sums that take `depth` terms in each of so many steps.
  [[nodiscard]] kernel::CarriedSums carried(BlockLowering& out, int sums, const Index& steps,
                                            int64_t depth) const;

  [[nodiscard]] RuleDeclaration declaration(const Machine& machine, Pattern pattern,
                                            std::string_view variant = "") const;

 private:
  /// A matrix unit takes at least 8 terms with one rounding.
  [[nodiscard]] int64_t terms_in_a_rounding() const { return operand_types().empty() ? 1 : 8; }
};

using ProductUnits = std::vector<std::shared_ptr<const ProductUnit>>;

std::shared_ptr<const ProductUnit> scalar_unit();
/// For products of residues, and not for attention or a depth that is split.
std::shared_ptr<const ProductUnit> modular_unit();

/// Hands a wave's finished sums, through shared memory, to threads that each take a vector of one
/// row, so that the result is written in whole lines whatever the unit's layout.
class Drain {
 public:
  /// Declares the last thread axes, which make up a wave. It passes on `columns` at a time.
  Drain(BlockLowering& out, int64_t columns, int64_t width);

  /// The tiles' memory is used again, unless a pipeline has it. So every thread of the block must
  /// call this.
  void run(
      const WaveSums& sums,
      const std::function<void(const Index& row, const Index& column, const Elements&)>& use) const;

 private:
  BlockLowering& out_;
  int64_t columns_;
  int64_t width_;
  int64_t threads_across_;
  Index row_;
  Index column_;
};

}  // namespace assay::gpu
