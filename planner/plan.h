// A plan: the steps that compute a graph, the rule behind each, and where every value lives.
// Planning compiles nothing and runs nothing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/rule.h"

namespace assay {

/// A tensor that is kept in memory.
struct Stored {
  enum class Home : uint8_t { input, output, slot };

  std::string name;
  Type type = Type::f32;
  Shape shape;
  Shape strides;
  Home home = Home::slot;
  size_t position = 0;  ///< Which input, output or slot. Values take turns in a slot.
};

struct Candidate {
  std::string rule;
  double cost = 0;
};

struct Step {
  Region region;
  std::map<NodeId, size_t> reads;  ///< The stored value for each node at the region's edge.
  size_t writes = 0;
  std::string backend;
  std::vector<Candidate> candidates;  ///< Cheapest first; that one was chosen.
  RuleDeclaration rule;
  std::optional<Lowered> lowered;  ///< None for a step that the oracle computes.
};

struct Plan {
  std::vector<Stored> values;  ///< The graph's inputs come first.
  std::vector<Step> steps;
  std::vector<size_t> outputs;  ///< The value that holds each output in the end.
  size_t slot_count = 0;
  std::vector<Unsupported> unsupported;
  bool complete = true;  ///< False if a step has no backend.
};

inline constexpr std::string_view scalar_backend = "scalar";

/// Without a backend, each output is one step of the oracle, and so correctly rounded as a whole.
Plan make_plan(const Graph& graph, const Contract& contract, const Backend* backend,
               bool may_fall_back, const DimValues& typical);

/// The oracle's declaration, as a rule: it covers everything.
RuleDeclaration scalar_rule();

/// The bytes of each slot at these sizes.
Extents slot_bytes(const Plan& plan, const DimValues& dims);

}  // namespace assay
