// A scan with a body. The body's nodes lie in the same graph, and depend on placeholders, which
// stand for a state and for one step's slice of a sequence.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace assay {

struct ScanParts {
  struct State {
    NodeId placeholder = -1;
    NodeId initial = -1;
    NodeId next = -1;
  };
  struct Sequence {
    NodeId placeholder = -1;
    NodeId source = -1;  ///< Step t sees its slice t along the first axis.
  };

  Size steps;
  std::vector<State> states;
  std::vector<Sequence> sequences;
};

/// One result of a loop. It holds only the states and sequences which that result needs.
struct Recurrence : ScanParts {
  /// A value of the body at every step, along a first axis; or else a state after the last step.
  NodeId result = -1;
  bool is_stacked = true;
  std::vector<NodeId> body;      ///< The nodes that each step computes, in order.
  std::vector<NodeId> captured;  ///< What they read besides placeholders and constants.
};

/// Those that some output depends on.
std::vector<NodeId> needed_recurrences(const Graph& graph);

/// The elements that a recurrence's body computes, and its multiply-adds, in one step.
double work_of_a_step(const Graph& graph, const Node& recurrence, const std::vector<int64_t>& dims);

}  // namespace assay
