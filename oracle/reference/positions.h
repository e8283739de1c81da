// Where an element of a vertex lies in its operands. Positions are row-major.
#pragma once

#include <array>

#include "oracle/subgraph.h"

namespace assay::oracle {

/// A row-major position, seen from one axis.
struct AlongAxis {
  int64_t outer, index, inner, stride;

  AlongAxis(const Vertex& vertex, int64_t position) : stride(1) {
    for (size_t axis = vertex.axis() + 1; axis < vertex.shape.size(); ++axis) {
      stride *= vertex.shape[axis];
    }
    inner = position % stride;
    index = position / stride % vertex.shape[vertex.axis()];
    outer = position / stride / vertex.shape[vertex.axis()];
  }

  /// The same place in a tensor whose axis has `extent`, at index `at`.
  [[nodiscard]] int64_t position(int64_t at, int64_t extent) const {
    return (outer * extent + at) * stride + inner;
  }
};

/// For a vertex that only moves elements.
inline int64_t source_position(const std::vector<Vertex>& vertices, const Vertex& vertex,
                               int64_t position) {
  const Node& node = *vertex.node;
  if (node.op == Op::reshape || node.op == Op::call) return position;
  const Extents& from = vertices[vertex.operands[0]].shape;
  if (node.op == Op::slice) {
    const AlongAxis place(vertex, position);
    return place.position(vertex.size + place.index * node.slice().step, from[vertex.axis()]);
  }
  std::array<int64_t, 2 * most_axes> indices{};
  for (size_t axis = from.size(); axis-- > 0; position /= vertex.shape[axis]) {
    const size_t to =
        node.op == Op::transpose ? static_cast<size_t>(node.permutation()[axis]) : axis;
    indices.at(to) = from[to] == 1 ? 0 : position % vertex.shape[axis];
  }
  int64_t source = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) source = source * from[axis] + indices[axis];
  return source;
}

}  // namespace assay::oracle
