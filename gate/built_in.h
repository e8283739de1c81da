// The gate's tasks for what assay itself brings: every rule and capability that a backend declares,
// every rewrite, and that the backends agree. They are generated from the declarations.
#pragma once

#include "gate/task.h"
#include "planner/passes/rewrites.h"
#include "runtime/executable.h"

namespace assay::gate {

struct Selection {
  std::string backend = "auto";      ///< That is, all.
  std::vector<std::string> targets;  ///< Or "all". By default, each backend's own choice here.
  /// Each rule in f32 and its matrix unit's types. A backend's rules take turns at the other types.
  bool quick = false;
  uint64_t seed = 0;
  std::optional<int64_t> cases;
  const std::vector<Rewrite>* rewrites = &all_rewrites();
  /// Changes each backend before it is used. Nothing is then kept.
  std::function<void(Backend&)> change;
};

/// What is left out goes into the record's `unsupported` and `non_claims`.
std::vector<Task> built_in_tasks(const Selection& scope, const Policy& policy, Record& record);

/// Plans, proves, compiles and checks a graph over its sizes.
Record check_graph(const std::string& text, CompileOptions options, uint64_t seed = 0,
                   std::optional<int64_t> cases = {});

}  // namespace assay::gate
