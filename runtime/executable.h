// A graph, planned for a backend, with its kernels proved, printed and loaded.
// It is not checked against the oracle yet: only validation/ and api/ may run one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/toolchain.h"
#include "evidence/record.h"
#include "formats/graph_file.h"
#include "planner/plan.h"

namespace assay {

struct CompileOptions {
  std::string backend = "auto";
  std::string target;
  bool may_fall_back = true;
  FixedDims dims;         ///< They steer the schedules. The kernels still serve every size.
  std::string only_rule;  ///< If not empty, the backend's other rules are left out.
};

struct CompiledStep {
  kernel::Verdict proof;
  std::string source_hash;
  cpu::LoadedKernel loaded;
};

struct Executable {
  Specification specification;
  std::optional<Backend> backend;  ///< None for the oracle.
  std::optional<cpu::Toolchain> toolchain;
  DimValues typical;
  Plan plan;
  std::vector<CompiledStep> steps;

  [[nodiscard]] const Graph& graph() const { return specification.graph; }
  [[nodiscard]] bool is_refuted() const;
};

/// Plans, and puts each kernel's obligations to the solver.
Executable plan_and_prove(Specification specification, const CompileOptions& options,
                          const Cache& cache);

/// Compiles and loads the kernels, of a plan that is complete and not refuted.
void load_kernels(Executable& executable, const Cache& cache);

/// Every backend that assay knows of, on each of its targets.
std::vector<BackendRecord> survey_backends(const Cache& cache);

}  // namespace assay
