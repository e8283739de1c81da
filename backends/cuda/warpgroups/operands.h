// A product's operands as tensor copies read them. One that no tensor map can describe, or that is
// stored in another type, is first packed into a workspace by a kernel of its own.
#pragma once

#include "backends/cuda/target.h"
#include "backends/gpu/products/product_unit.h"

namespace assay::cuda {

struct MappedOperand {
  /// `converts`: the view's bits are not those of its values in `tile_type`.
  MappedOperand(const Region& region, size_t view_number, size_t lines, size_t depth,
                Type tile_type, bool converts);

  size_t view;
  size_t line_axis;
  size_t depth_axis;
  Type type;
  size_t batches;  ///< The axes that come first.
  bool along_depth;
  bool is_packed;
};

using MappedOperands = std::vector<MappedOperand>;

double packing_seconds(const Region& region, const gpu::Machine& machine,
                       const MappedOperands& operands, const DimValues& typical);

/// A kernel that takes its operands through pipelines, on groups of four waves.
class PipelinedLowering : public gpu::BlockLowering {
 public:
  /// Declares the threads, but for their places in a wave.
  PipelinedLowering(const Region& lowered, const gpu::Machine& target, MappedOperands operands,
                    int64_t groups);

  struct TileSize {
    size_t operand;
    int64_t lines;
    int64_t depth;
  };

  kernel::Index group_row;  ///< The first of the group's, within the block.
  kernel::Index wave_row;

  int pipeline(int64_t stages, const std::vector<TileSize>& tiles);
  /// The buffer that its pipeline fills.
  [[nodiscard]] int tile(size_t operand) const { return tiles_.at(operand); }
  /// `corner` gives the indices of the view's other axes.
  [[nodiscard]] Shape tile_corner(size_t operand, Shape corner, const kernel::Index& line,
                                  const kernel::Index& k) const;

  /// A wave's 16 rows, at first all zero.
  gpu::WaveSums start_sums(int64_t columns);
  /// The terms of the group's product, from where any of its waves lies.
  [[nodiscard]] kernel::Terms group_terms(const gpu::Placement& wave, int64_t columns,
                                          int64_t depth) const;

  /// This kernel, after those that pack its operands.
  Lowered with_packing(const DimValues& typical);

 private:
  MappedOperands operands_;
  std::vector<int> sources_;
  std::map<size_t, int> tiles_;
};

/// The columns that a wave's sums leave its registers in, so that the stages keep their memory.
inline constexpr int64_t drained_columns = 64;

/// The 8-bit type that the region's first product may take as it is, or else its 16-bit one. Hopper
/// keeps few bits of the former's sums.
Type warpgroup_type(const Region& region);

/// Its name is that of its pattern, "wgmma", and the block's sizes.
RuleDeclaration declare_warpgroup_rule(Pattern pattern, int64_t rows, int64_t columns);

}  // namespace assay::cuda
