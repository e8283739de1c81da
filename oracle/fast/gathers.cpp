#include "oracle/fast/gathers.h"

#include <algorithm>
#include <span>

#include "oracle/encoding.h"
#include "oracle/fast/sweep.h"
#include "oracle/oracle.h"
#include "support/text.h"

namespace assay::oracle {
namespace {

constexpr int64_t most_elements = int64_t{1} << 28;

Tensor value_of(Subgraph subgraph, NodeId id, Type type, const ErrorModel& error_model) {
  subgraph.root = id;
  subgraph.type = type;
  const Tensor wide = approximate(subgraph, error_model, 1);
  Tensor held = allocate(type, wide.shape);
  for (int64_t at = 0, count = wide.count(); at < count; ++at)
    store_value(held, at, value_at<long double>(wide, at));
  return held;
}

/// Nothing if an element is in doubt, or out of range: the interval evaluator then deals with it.
std::optional<Extents> places_of(Subgraph subgraph, const Vertex& index, int64_t extent,
                                 const ErrorModel& error_model) {
  subgraph.root = index.id;
  subgraph.type = index.node->type;
  IntervalEvaluator<long double> evaluator(subgraph, error_model);
  Extents places(static_cast<size_t>(index.shape[0]), -1);
  sweep(Chunks(evaluator.vertices()), 1, [&](const Box& box) {
    const EstimateBlock<long double> block = evaluator.evaluate(box);
    Walk walk(box, block);
    for (int64_t& place : std::span(places).subspan(box.first[0], box.extent[0])) {
      const Interval<long double> admitted = charged(block[walk.next()], error_model);
      if (admitted.is_point() && admitted.low >= 0 && admitted.low < extent)
        place = static_cast<int64_t>(admitted.low);
    }
  });
  return contains(places, -1) ? std::nullopt : std::optional(places);
}

Tensor gathered(const Tensor& data, const Extents& places, const Vertex& gather) {
  const int64_t extent = data.shape[gather.axis()];
  Tensor result = allocate(data.type, gather.shape);
  const int64_t inner = data.strides[gather.axis()];
  for (int64_t to = 0, first = 0, total = result.count(); to < total; first += extent * inner) {
    for (const int64_t place : places) {
      for (int64_t i = 0; i < inner; ++i)
        result.set_bits(to++, data.bits(first + place * inner + i));
    }
  }
  return result;
}

}  // namespace

Subgraph with_fixed_gathers_done(Subgraph subgraph, const ErrorModel& error_model) {
  // Under `allow narrow` even a copy may be rounded.
  if (error_model.stored) return subgraph;
  const std::vector<Vertex> vertices = vertices_of(subgraph);
  std::vector<bool> is_fixed;
  std::map<NodeId, Tensor> done;
  for (const Vertex& vertex : vertices) {
    is_fixed.push_back(
        vertex.leaf == nullptr &&
        std::ranges::all_of(vertex.operands, [&](size_t at) { return is_fixed[at]; }));
    if (vertex.leaf == nullptr && vertex.node->op == Op::reshape && vertex.id != subgraph.root &&
        done.contains(vertex.node->operands[0])) {
      Tensor& same = done[vertex.id] = done.at(vertex.node->operands[0]);
      same.shape = vertex.shape;
      same.strides = dense_strides(vertex.shape);
    }
    if (vertex.leaf != nullptr || vertex.node->op != Op::gather || vertex.id == subgraph.root)
      continue;
    const Vertex& data = vertices[vertex.operands[0]];
    const Vertex& index = vertices[vertex.operands[1]];
    const Vertex* source = &data;
    while (source->leaf == nullptr && source->node->is_index_map())
      source = &vertices[source->operands[0]];
    if (source->leaf == nullptr || source->radii != nullptr || index.shape.size() != 1 ||
        !is_fixed[vertex.operands[1]] ||
        element_count(vertex.shape) < element_count(data.shape) / 16 ||
        element_count(vertex.shape) > most_elements || element_count(vertex.shape) == 0)
      continue;
    if (const auto places = places_of(subgraph, index, data.shape[vertex.axis()], error_model))
      done[vertex.id] =
          gathered(value_of(subgraph, data.id, source->leaf->type, error_model), *places, vertex);
  }
  subgraph.leaves.merge(done);
  return subgraph;
}

}  // namespace assay::oracle
