// Which box of each vertex is needed for one box of the root, and how to cut the root into boxes
// that keep the interval evaluator's memory small without computing much twice.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "oracle/fast/block.h"
#include "oracle/subgraph.h"

namespace assay::oracle {

/// The interval evaluator holds no longer a line at once, where it can work along it a part at a
/// time.
inline constexpr int64_t longest_line_held = 1 << 18;

/// The box of `vertex`'s operand number `operand` from which `box` of the vertex is computed.
Box operand_box(const std::vector<Vertex>& vertices, const Vertex& vertex, size_t operand,
                const Box& box);

/// Says whether an operand is at hand already, for (vertex, operand, the operand's box).
using AtHand = std::function<bool(size_t, size_t, const Box&)>;

/// For each vertex, the least box that serves all its users; none if nothing needs it.
std::vector<std::optional<Box>> demands(const std::vector<Vertex>& vertices, const Box& root,
                                        const AtHand& at_hand = {});

/// Whether a vertex's block is only another view of its operand's.
bool is_view(const std::vector<Vertex>& vertices, const Vertex& vertex);

/// Boxes that tile the root, in row-major order.
class Chunks {
 public:
  explicit Chunks(const std::vector<Vertex>& vertices);

  /// Drops all but some. See Settings::one_in.
  void thin(int64_t one_in, int64_t turn);

  [[nodiscard]] int64_t count() const {
    return kept_.empty() ? element_count(grid_) : std::ssize(kept_);
  }
  /// How many lie side by side along the last axis.
  [[nodiscard]] int64_t per_row() const {
    return grid_.empty() || !kept_.empty() ? 1 : grid_.back();
  }
  [[nodiscard]] Box operator[](int64_t number) const;

 private:
  Extents shape_;
  Extents tile_;
  Extents grid_;
  std::vector<int64_t> kept_;
};

}  // namespace assay::oracle
