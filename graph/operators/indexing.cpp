// Operators that name single elements by an index, or that give such indices.
#include "graph/operators/definitions.h"

namespace assay {
namespace {

/// Cuts a tensor down to the index's extents, on all axes but `kept`.
NodeId cut_to(GraphBuilder& builder, NodeId value, NodeId index, int kept) {
  if (builder.rank(value) != builder.rank(index)) {
    fail("the index {} must have as many axes as {}", builder.graph.text(builder[index].shape),
         builder.graph.text(builder[value].shape));
  }
  for (int axis = 0; axis < builder.rank(index); ++axis) {
    if (axis == kept) continue;
    const Size extent = builder.extent(index, axis);
    builder.require(builder.extent(value, axis) - extent,
                    fmt::format("the index is the longer along axis {}", axis));
    value = builder.slice(value, axis, 0, extent, 1);
  }
  return value;
}

int named_axis(const OperatorCall& call, int fallback) {
  return call.builder().checked_axis(call.tensor("x"), call.integer("axis", fallback));
}

NodeId gather(const OperatorCall& call) {
  GraphBuilder& builder = call.builder();
  const NodeId index = call.tensor("index");
  const int axis = named_axis(call, 0);
  return builder.gather(cut_to(builder, call.tensor("x"), index, axis), index, axis);
}

/// As in PyTorch, the index may be shorter than x on any axis. The rest of x is left as it is.
NodeId scattered(GraphBuilder& builder, bool adds, NodeId x, NodeId index, NodeId source,
                 int axis) {
  for (int other = 0; other < builder.rank(x); ++other) {
    const Size reach = builder.extent(index, other);
    const Size rest = builder.extent(x, other) - reach;
    if (other == axis || rest == 0) continue;
    const NodeId changed =
        scattered(builder, adds, builder.slice(x, other, 0, reach, 1), index, source, axis);
    return builder.concat({changed, builder.slice(x, other, reach, rest, 1)}, other);
  }
  return adds ? builder.scatter_add(x, index, source, axis)
              : builder.scatter(x, index, source, axis);
}

template <bool adds>
NodeId scatter(const OperatorCall& call) {
  GraphBuilder& builder = call.builder();
  const NodeId x = call.tensor("x");
  const NodeId index = call.tensor("index");
  const int axis = named_axis(call, 0);
  cut_to(builder, x, index, axis);  // For its requirements.
  NodeId source = call.tensor("source");
  if (builder.rank(source) == 0) {
    if (builder[source].literal && builder[source].type != builder[x].type)
      source = builder.cast_like(source, x);
    source = builder.broadcast(source, Shape(builder[index].shape));
  }
  return scattered(builder, adds, x, index, cut_to(builder, source, index, -1), axis);
}

NodeId argsort(const OperatorCall& call) {
  return call.builder().argsort(call.tensor("x"), named_axis(call, -1), call.flag("descending"));
}

NodeId nonzero(const OperatorCall& call) { return call.builder().nonzero(call.tensor("x")); }

}  // namespace

std::vector<Operator> index_operators() {
  return {
      {"gather", "x, index, axis?", gather,
       "Each element of the index picks one of x, along `axis` on its own line."},
      {"scatter", "x, index, source, axis?", scatter<false>,
       "x, with the elements that the index picks replaced. The last duplicate wins."},
      {"scatter_add", "x, index, source, axis?", scatter<true>,
       "x, with the source added to the elements that the index picks."},
      {"argsort", "x, axis?, descending?", argsort,
       "The positions that sort x along `axis`. NaN is the greatest, and ties keep their order."},
      {"nonzero", "x", nonzero,
       "A row of coordinates for each element that is not zero. It can only be an output."},
  };
}

}  // namespace assay
