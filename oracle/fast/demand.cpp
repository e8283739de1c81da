#include "oracle/fast/demand.h"

#include <set>
#include <utility>

#include "support/random.h"

namespace assay::oracle {
namespace {

Extents without_ones(Extents shape) {
  std::erase(shape, 1);
  return shape;
}

Box reshaped_box(const Box& box, const Extents& to, const Extents& from) {
  Extents last = box.first;
  for (size_t axis = 0; axis < last.size(); ++axis) last[axis] += box.extent[axis] - 1;
  const Extents strides = dense_strides(to);
  const Extents low = indices_of(offset_at(box.first, strides), from);
  const Extents high = indices_of(offset_at(last, strides), from);
  const bool same_axes = without_ones(to) == without_ones(from);
  Box source = Box::whole(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    source = source.with_axis(axis, low[axis], high[axis] - low[axis] + 1);
    if (!same_axes && low[axis] != high[axis]) break;
  }
  return source;
}

Box joined(Box a, const Box& b) {
  for (size_t axis = 0; axis < a.first.size(); ++axis) {
    const int64_t end = std::max(a.first[axis] + a.extent[axis], b.first[axis] + b.extent[axis]);
    a.first[axis] = std::min(a.first[axis], b.first[axis]);
    a.extent[axis] = end - a.first[axis];
  }
  return a;
}

struct Load {
  double largest = 0;  ///< Of the blocks that have to be stored.
  double work = 0;
};

Load load_of(const std::vector<Vertex>& vertices, const Extents& tile) {
  const auto boxes = demands(vertices, Box::whole(tile));
  Load load;
  for (size_t at = 0; at < vertices.size(); ++at) {
    const Vertex& vertex = vertices[at];
    const bool is_root = at + 1 == vertices.size();
    if (!boxes[at] || (!is_root && (vertex.leaf != nullptr || is_view(vertices, vertex)))) continue;
    const auto stored = static_cast<double>(boxes[at]->count());
    load.largest = std::max(load.largest, stored);
    load.work += stored;
    for (size_t i = 0; i < vertex.operands.size() && vertex.node->op != Op::gather; ++i) {
      const Box needed = operand_box(vertices, vertex, i, *boxes[at]);
      const auto read = static_cast<double>(needed.count());
      load.work += read;
      if (vertex.node->op == Op::contract) {
        // Fewer lines than a register tile has cost as much as the tile.
        constexpr double lines_in_a_tile = 8;
        const auto lines = static_cast<double>(needed.extent[needed.extent.size() - 2 + i]);
        if (lines > 0) load.work += read * std::max(lines_in_a_tile / lines - 1, 0.0);
      }
      // A product's lines are stored too, but compactly; a long reduction is worth a thread.
      load.largest = std::max(load.largest, read / 16);
    }
  }
  return load;
}

}  // namespace

Box operand_box(const std::vector<Vertex>& vertices, const Vertex& vertex, size_t operand,
                const Box& box) {
  const Node& node = *vertex.node;
  const Extents& shape = vertices[vertex.operands[operand]].shape;
  const auto whole_along = [&](size_t along) { return box.with_axis(along, 0, shape[along]); };
  Box source = box;
  switch (node.op) {
    case Op::argsort:
    case Op::reduce: return whole_along(vertex.axis());
    case Op::nonzero: return Box::whole(shape);
    case Op::call: return operand == 0 ? box : whole_along(vertex.axis());
    case Op::scan:
      return box.with_axis(vertex.axis(), 0, box.first[vertex.axis()] + box.extent[vertex.axis()]);
    case Op::contract: return whole_along(shape.size() - 1 - operand);
    case Op::reshape: return reshaped_box(box, vertex.shape, shape);
    case Op::slice: {
      const int64_t reach = (box.extent[vertex.axis()] - 1) * node.slice().step;
      const int64_t first = vertex.size + box.first[vertex.axis()] * node.slice().step;
      return box.with_axis(vertex.axis(), std::min(first, first + reach), std::abs(reach) + 1);
    }
    case Op::gather:
      if (operand == 0) return whole_along(vertex.axis());
      return shape.size() == 1 ? Box{{box.first[vertex.axis()]}, {box.extent[vertex.axis()]}} : box;
    case Op::scatter:
    case Op::scatter_add:
      return operand == 0        ? box
             : shape.size() == 1 ? Box::whole(shape)
                                 : whole_along(vertex.axis());
    case Op::transpose:
      for (size_t i = 0; i < shape.size(); ++i) {
        source = source.with_axis(static_cast<size_t>(node.permutation()[i]), box.first[i],
                                  box.extent[i]);
      }
      return source;
    case Op::broadcast:
      for (size_t i = 0; i < shape.size(); ++i) {
        if (shape[i] == 1) source = source.with_axis(i, 0, 1);
      }
      return source;
    case Op::concat: {
      int64_t first = box.first[vertex.axis()];
      for (size_t i = 0; i < operand; ++i)
        first -= vertices[vertex.operands[i]].shape[vertex.axis()];
      const int64_t end =
          std::clamp<int64_t>(first + box.extent[vertex.axis()], 0, shape[vertex.axis()]);
      first = std::clamp<int64_t>(first, 0, end);
      return box.with_axis(vertex.axis(), first, end - first);
    }
    default: return box;
  }
}

std::vector<std::optional<Box>> demands(const std::vector<Vertex>& vertices, const Box& root,
                                        const AtHand& at_hand) {
  std::vector<std::optional<Box>> boxes(vertices.size());
  boxes.back() = root;
  for (size_t at = vertices.size(); at-- > 0;) {
    for (size_t i = 0; boxes[at] && i < vertices[at].operands.size(); ++i) {
      const Box needed = operand_box(vertices, vertices[at], i, *boxes[at]);
      if (needed.count() == 0 || (at_hand && at_hand(at, i, needed))) continue;
      std::optional<Box>& box = boxes[vertices[at].operands[i]];
      box = box ? joined(*box, needed) : needed;
    }
  }
  return boxes;
}

bool is_view(const std::vector<Vertex>& vertices, const Vertex& vertex) {
  if (vertex.node->op != Op::reshape) return vertex.node->is_index_map();
  const Vertex& source = vertices[vertex.operands[0]];
  return without_ones(source.shape) == without_ones(vertex.shape) ||
         (source.leaf != nullptr && source.leaf->is_dense());
}

Chunks::Chunks(const std::vector<Vertex>& vertices) : shape_(vertices.back().shape), tile_(shape_) {
  constexpr double block_budget = 8192;
  constexpr double most_repetition = 1.7;
  for (bool halved = element_count(shape_) > 0; halved;) {
    const Load now = load_of(vertices, tile_);
    double least_work = most_repetition / 2 * now.work;
    Extents best = tile_;
    for (size_t axis = 0; axis < tile_.size() && now.largest > block_budget; ++axis) {
      if (tile_[axis] == 1) continue;
      Extents half = tile_;
      half[axis] = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(half[axis])) / 2);
      const double copies = static_cast<double>(tile_[axis]) / static_cast<double>(half[axis]);
      const double work = load_of(vertices, half).work * copies / 2;
      if (work < least_work) {
        least_work = work;
        best = half;
      }
    }
    halved = std::exchange(tile_, best) != best;
  }
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    grid_.push_back(shape_[axis] == 0 ? 0 : (shape_[axis] + tile_[axis] - 1) / tile_[axis]);
  }
}

void Chunks::thin(int64_t one_in, int64_t turn) {
  constexpr int64_t turns_with_ends = 4;
  const auto longest = std::ranges::max_element(tile_);
  if (one_in > 1 && longest != tile_.end() && *longest > longest_line_held) {
    // Each part of such a row costs nearly as much as the whole, so a turn takes one of its ends.
    const auto axis = static_cast<size_t>(longest - tile_.begin());
    *longest = longest_line_held;
    grid_[axis] = (shape_[axis] + *longest - 1) / *longest;
    kept_ = {turn % 2 == 0 ? 0 : count() - 1};
    return;
  }
  const int64_t all = count();
  const int64_t run = std::min(one_in, all);
  if (run <= 1) return;
  std::set<int64_t> kept;
  if (turn < turns_with_ends) kept = {0, all - 1};
  for (int64_t first = 0; first < all; first += run) {
    // Each run starts somewhere else, so that the choice follows no axis.
    const int64_t start = Random(static_cast<uint64_t>(first)).below(run);
    kept.insert(first + (start + turn) % std::min(run, all - first));
  }
  kept_.assign(kept.begin(), kept.end());
}

Box Chunks::operator[](int64_t number) const {
  Box box{indices_of(kept_.empty() ? number : kept_[static_cast<size_t>(number)], grid_), tile_};
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    box.first[axis] *= tile_[axis];
    box.extent[axis] = std::min(tile_[axis], shape_[axis] - box.first[axis]);
  }
  return box;
}

}  // namespace assay::oracle
