// A tile of a product's operand in shared memory, and the threads' joint work of filling it.
// A line is a row of the left operand or a column of the right; the depth is what is summed over.
#pragma once

#include "backends/gpu/block.h"

namespace assay::gpu {

struct TileShape {
  Type type = Type::f32;
  int64_t lines = 0;
  int64_t depth = 0;
  bool along_depth = true;    ///< Which of the two is contiguous.
  int64_t swizzle_bytes = 0;  ///< The size of the runs that trade places; 0 for none.
  int64_t stages = 1;
  int64_t row_step = 1;  ///< Between the rows that neighbouring threads take.
};

struct Tile : TileShape {
  Tile(BlockLowering& out, const TileShape& shape);

  int buffer = 0;

  /// A vector along the contiguous axis.
  [[nodiscard]] Access at(const Index& stage, const Index& line, const Index& k,
                          int64_t width) const {
    return BlockLowering::vector(buffer, {stage, along_depth ? line : k, along_depth ? k : line},
                                 width);
  }
};

/// So that runs of `run_bytes`, taken at one column from every `row_step`-th row, meet no conflict.
kernel::Swizzle swizzle_for(Type type, int64_t row_length, int64_t run_bytes, int64_t row_step = 1);

struct TileSource {
  size_t view = 0;
  Shape indices;  ///< Those of the two axes below are ignored.
  size_t line_axis = 0;
  size_t depth_axis = 0;
  /// From the view's value, in its computed type, to the tile's. None if the bits are the same.
  std::function<Value(Value)> convert;
};

/// Whatever lies outside the view becomes zero. Bits that need no conversion are copied
/// asynchronously where the machine can; the rest wait in registers between the two calls.
class TileLoader {
 public:
  TileLoader(BlockLowering& out, const Tile& tile, TileSource source);

  void start(const Index& stage, const Index& first_line, const Index& first_k) const;
  void finish(const Index& stage) const;

 private:
  /// Each of the thread's vectors, by its row and column in the tile as it is stored.
  void for_each_vector(const std::function<void(const Index& step, const Index& row,
                                                const Index& column)>& body) const;

  BlockLowering& out_;
  Tile tile_;
  TileSource source_;
  int64_t width_;
  int64_t rows_;
  int64_t columns_;
  int64_t rows_at_once_;
  std::optional<int> waiting_;
};

}  // namespace assay::gpu
