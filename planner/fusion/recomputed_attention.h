// Finds the products and reductions that consume a function of attention's scores, and makes each
// one step that computes the scores again, a tile at a time. So no variant of attention, and no
// derivative of one, keeps a matrix of them.
#pragma once

#include <functional>

#include "graph/dims.h"
#include "planner/region.h"

namespace assay {

/// The last five axes of recomputed attention's iteration space. A row's result sums over the
/// columns, and each of up to two inner products, whose terms say which in `which`, over a depth of
/// its own.
struct RecomputedAxes {
  size_t rows, features, first_depth, columns;

  explicit RecomputedAxes(const Region& region)
      : rows(region.iteration_space.size() - 5),
        features(rows + 1),
        first_depth(rows + 2),
        columns(rows + 4) {}
};

struct InnerProduct {
  size_t term;
  size_t depth_axis;
  size_t along_rows;  ///< These two are views.
  size_t along_columns;
};

std::vector<InnerProduct> inner_products(const Region& recomputed);

/// About how many multiply-adds it takes.
double recomputed_steps(const Region& recomputed, const DimValues& typical);

/// Whether the node is such a consumer, of scores that are too many to be one tile.
bool ends_a_chain(const Graph& graph, NodeId root, const DimValues& typical);

/// Fills in a region that has its root and result. `view_of` says how a node that stays outside is
/// read.
void grow_recomputed_attention(Region& region, const Graph& graph,
                               const std::function<View(NodeId)>& view_of);

}  // namespace assay
