// Finds the parts of a graph that a user's lowering computes: those that its own graph file spells
// node for node, at sizes and on values within what it was checked for.
#pragma once

#include <optional>

#include "contracts/contract.h"
#include "graph/dims.h"

namespace assay {

/// What the planner knows of a user's lowering.
struct Offer {
  std::string id;
  std::string backend;
  const Graph* graph = nullptr;
  Contract contract;
  /// The sizes that its check reached. Empty for one that is not checked yet, and fits any.
  DimValues least, greatest;
  /// The greatest magnitude that its check gave to a float input with no declared range.
  long double undeclared_reach = 0;
};

struct Occurrence {
  size_t offer = 0;
  std::vector<NodeId> operands;  ///< For each of the offer's inputs.
  Shape dims;                    ///< The offer's, in terms of the graph's.
};

/// Nothing if the node is not what the offer computes. Its `offer` is left at 0.
std::optional<Occurrence> find_occurrence(const Offer& offer, const Graph& graph,
                                          const FixedDims& fixed, NodeId root);

/// Why the offer may not serve where it matches; empty if it may.
std::string objection(const Offer& offer, const Occurrence& found, const Graph& graph,
                      const FixedDims& fixed, const Contract& contract);

}  // namespace assay
