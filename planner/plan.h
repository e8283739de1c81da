// A plan: the steps that compute a graph, the rule behind each, and where every value lives.
// Planning compiles nothing and runs nothing.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/passes/matching.h"
#include "planner/rule.h"

namespace assay {

/// A tensor that is kept in memory.
struct Stored {
  enum class Home : uint8_t { input, output, slot, table };
  /// Of memory that a GPU's driver allocates.
  static constexpr int64_t device_alignment = 256;

  std::string name;
  Type type = Type::f32;
  Shape shape;
  Shape strides;
  Home home = Home::slot;
  size_t position = 0;  ///< Which input, output or slot, or a table's node. Values share slots.
  int64_t alignment = device_alignment;  ///< What its address on a device is a multiple of.
  Domain domain;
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
  std::vector<Candidate> candidates;  ///< The chosen one, and then the cheapest first.
  RuleDeclaration rule;
  std::optional<Lowered> lowered;
  bool on_device = false;
  std::optional<Occurrence> offered;  ///< A user's lowering computes it, on the host's tensors.
  std::optional<LibraryCall> library;

  [[nodiscard]] bool is_oracle() const { return !lowered && !offered && !library; }
  /// In the order in which they run.
  [[nodiscard]] std::vector<const Lowered*> kernels() const;
};

/// A copy of a value's memory, from its first element to its last.
struct Transfer {
  size_t value = 0;
  bool to_device = false;
  size_t before = 0;  ///< The step that follows it; the number of steps if none does.
};

struct Plan {
  std::vector<Stored> values;  ///< The graph's inputs come first.
  std::vector<Step> steps;
  std::vector<Transfer> transfers;  ///< In order.
  std::vector<size_t> outputs;      ///< The value that holds each output in the end.
  size_t slot_count = 0;
  std::vector<Unsupported> unsupported;
  bool complete = true;  ///< False if a step has no backend.
};

inline constexpr std::string_view scalar_backend = "scalar";

/// What a user may add to the planner's choices.
struct Preferences {
  std::vector<Offer> offers;  ///< Each is taken wherever it may serve.
  FixedDims fixed;            ///< Needed with them.
  /// Rules to take wherever they apply. It is an error if one applies nowhere.
  std::vector<std::string> forced;
  /// By step, the rule that was measured to be the fastest.
  std::map<size_t, std::string> measured;
};

/// A step goes to the first backend, or if it may fall back, to the first that takes it, and last
/// to the oracle. Without any, each output is one step of the oracle, and so correctly rounded.
Plan make_plan(const Graph& graph, const Contract& contract, std::span<const Backend> backends,
               bool may_fall_back, const DimValues& typical, const Preferences& preferences = {});

/// The oracle's declaration, as a rule: it covers everything.
RuleDeclaration scalar_rule();

/// The bytes of each slot at these sizes.
Extents slot_bytes(const Plan& plan, const DimValues& dims);

}  // namespace assay
