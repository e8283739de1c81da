// The passes that planner/pipeline.cpp runs, and the state that each hands to the next.
#pragma once

#include <set>

#include "planner/pipeline.h"

namespace assay {

struct Planning {
  const Graph& graph;
  const PlanOptions& options;
  Plan plan;
  /// An output that goes into one of these is written aside, and copied last.
  std::set<size_t> protected_inputs;
};

/// Cuts the graph into steps, each a fused region or a user's lowering. It starts the plan afresh.
void partition(Planning& planning);
/// Marks the values and the views that are the same at every call.
void mark_constants(Planning& planning);
/// Simplifies each step's terms, by identities that `verify` proves.
void apply_all_rewrites(Planning& planning);
/// Gives each step the cheapest rule of the first backend that can take it.
void select_rules(Planning& planning);
/// Throws if a rule that the user forces is unknown, or no step took it.
void check_forced_rules(const Plan& plan, std::span<const Backend> backends,
                        const Preferences& preferences);
/// Turns each step into kernel IR, by its rule.
void lower_steps(Planning& planning);
/// Protects the inputs that a step overwrites too early. Returns whether there are new ones.
bool protect_inputs(Planning& planning);
/// Finds the steps that take a large batch a slice at a time.
void group_depth_first(Planning& planning);
/// Gives the temporaries slots, and plans the copies to and from a GPU.
void allocate_memory(Planning& planning);
/// Puts the obligations of each kernel and rewrite to the solver.
void verify(Planning& planning);
/// Prints the kernels that are proved as source, in their backend's language.
void generate(Planning& planning);

}  // namespace assay
