// The least valuation in each tile of a p-adic product's operands, as a kernel finds it.
// The kernel also writes them to two workspaces, from which its skip certificate is made.
#pragma once

#include "backends/cpu/matmul/product.h"

namespace assay::cpu {

/// Side 0 is the left operand, whose lines are rows, and side 1 the right.
class TileValuations {
 public:
  /// `block` has a task's rows, columns and depth, and `place` its place among the blocks. It
  /// declares the workspaces, so no scratch buffer may come before it.
  TileValuations(Product& out, SkippedTiles tiles, std::array<int64_t, 3> block,
                 std::array<kernel::Index, 2> place);

  [[nodiscard]] const SkippedTiles& tiles() const { return tiles_; }

  /// For one block of the depth, which has `chunks` tiles along it and `counts` across.
  void find(const kernel::Index& block, const kernel::Index& chunks,
            const std::array<kernel::Index, 2>& counts);
  /// Whether the two tiles' product may be other than zero. One that is left out stands for any of
  /// the task's.
  kernel::Value survives(const std::optional<kernel::Index>& left,
                         const std::optional<kernel::Index>& right, const kernel::Index& chunk);

 private:
  /// In the lanes where p^exponent does not divide the residue.
  kernel::Value indivisible(kernel::Value residues, const kernel::Index& exponent);
  kernel::Value least_valuation(kernel::Value residues);
  kernel::Value of_tile(size_t side, const kernel::Index& line, const kernel::Index& k);

  Product& out_;
  SkippedTiles tiles_;
  std::array<int64_t, 2> widths_;     ///< A tile's lines.
  std::array<int64_t, 3> per_block_;  ///< Tiles.
  std::array<kernel::Index, 2> place_;
  int precision_;
  std::array<int, 2> reported_{};
  std::array<int, 2> found_{};  ///< [tile, chunk], and after the tiles their least.
  int tests_ = 0;               ///< For each exponent, a multiplier and a limit.
};

}  // namespace assay::cpu
