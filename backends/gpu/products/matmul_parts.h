// What every GPU kernel for a matrix product does in the same way, however it multiplies.
#pragma once

#include "backends/gpu/products/product_unit.h"

namespace assay::gpu {

/// An operand that repeats along its lines or its depth gets that axis with a stride of 0, since a
/// tile needs to know where it ends.
Region with_whole_operands(Region region);

/// An operand's value in `type`, from that of its view.
Value operand_as(BlockLowering& out, size_t side, Value loaded, Type type);

/// Of the vectors in which the result is finished.
int64_t result_width(const Region& region, Type operand_types);

/// Applies what follows the product to a vector of its sums, and writes it.
void finish_product(BlockLowering& out, const Site& site, int64_t width, const Elements& sums);

/// A block's tile of the result. Blocks that follow each other go `band` tiles down, and share the
/// L2 cache.
class ResultTile {
 public:
  /// Declares the grid.
  ResultTile(BlockLowering& out, int64_t rows, int64_t columns, int64_t band, int64_t splits = 1);

  Shape corner;  ///< In the iteration space.
  Index split;

  /// At least 0 unless the whole tile is past the result, as the end of the last band may be.
  [[nodiscard]] Index exists() const { return band_ > 1 ? rows_left_ - 1 : 0; }
  /// At least 0 if this element of the tile is one of the result's.
  [[nodiscard]] Index inside(const Index& row, const Index& column) const {
    return min(rows_left_ - row, columns_left_ - column) - 1;
  }
  /// A vector of the tile, along a row.
  [[nodiscard]] Site site(const Index& row, const Index& column, int64_t width) const;

 private:
  int64_t band_;
  Index rows_left_, columns_left_;
};

}  // namespace assay::gpu
