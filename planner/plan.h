// A plan: the steps that compute a graph, the rule behind each, and where every value lives.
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
  bool is_constant = false;  ///< It is frozen, or computed from such values alone.
};

struct Candidate {
  std::string rule;
  double cost = 0;
};

struct GeneratedKernel {
  kernel::Verification proof;
  std::string symbol;
  std::string source;  ///< A whole translation unit. Empty unless the kernel is proved.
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
  std::vector<GeneratedKernel> generated;  ///< For each of `kernels()`.
  /// Of all its kernels and rewrites. A refutation's sizes are in the graph's terms.
  std::vector<Obligation> obligations;
  std::vector<std::pair<std::string, int64_t>> refuted_at;  ///< The dims among those sizes.

  [[nodiscard]] bool is_oracle() const { return !lowered && !offered && !library; }
  /// Its kernel writes only the elements that differ from those of its first view.
  [[nodiscard]] bool updates_in_place() const {
    return region.is_in_place && lowered &&
           lowered->kernel.buffers[region.views.size()].role == kernel::Buffer::Role::updated;
  }
  /// In the order in which they run.
  [[nodiscard]] std::vector<const Lowered*> kernels() const;
  /// Of all its kernels together; empty if it has none.
  [[nodiscard]] std::string source_hash() const;
};

/// A copy of a value's memory, from its first element to its last.
struct Transfer {
  size_t value = 0;
  bool to_device = false;
  size_t before = 0;  ///< The step that follows it; the number of steps if none does.
};

struct Plan;

/// Steps that may all take one slice of a batch before any takes the next. The first axis of each
/// one's grid is the batch, and no task reads what the tasks of another item write.
struct DepthFirstGroup {
  size_t first = 0;
  size_t end = 0;
  Size batch;
  int64_t cache_bytes = 0;  ///< What a slice's values may fill.
  /// The values that only these steps use, each with the elements from one item to the next. Every
  /// slice keeps them in the same memory.
  std::map<size_t, Size> local_strides;

  /// In items; none if the whole batch fits the cache.
  [[nodiscard]] std::optional<int64_t> slice_length(const Plan& plan, const DimValues& dims) const;
};

struct Plan {
  std::vector<Stored> values;  ///< The graph's inputs come first.
  std::vector<Step> steps;
  std::vector<Transfer> transfers;      ///< In order.
  std::vector<DepthFirstGroup> groups;  ///< In order.
  std::vector<size_t> outputs;          ///< The value that holds each output in the end.
  size_t slot_count = 0;
  std::vector<Unsupported> unsupported;
  bool complete = true;  ///< False if a step has no backend.

  /// Whether every obligation of every generated kernel is.
  [[nodiscard]] bool is_proved() const;
};

inline constexpr std::string_view scalar_backend = "scalar";

/// Null for a step of the oracle, and for a user's lowering.
const Backend* backend_of(const Step& step, std::span<const Backend> backends);

/// The oracle's declaration, as a rule: it covers everything.
RuleDeclaration scalar_rule();

/// The bytes of each slot at these sizes.
Extents slot_bytes(const Plan& plan, const DimValues& dims);

}  // namespace assay
