// A graph, planned for a backend, with its kernels proved, printed and loaded.
// It is not checked against the oracle yet: only validation/ and api/ may run one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/toolchain.h"
#include "domains/tensor/tensor.h"
#include "formats/language/graph_file.h"
#include "planner/pipeline.h"
#include "runtime/devices/accelerator.h"

namespace assay {

/// A user's kernel that has passed its check, ready to be called.
struct UserLowering {
  Offer offer;
  std::string source_hash;
  ExecutionTarget execution_target = ExecutionTarget::host;
  std::vector<Obligation> obligations;
  /// Takes tensors in any layout.
  std::function<void(const DimValues&, const std::vector<Tensor>& inputs, const Tensor& output)>
      run;
};

struct CompileOptions {
  std::string backend = "auto";
  std::string target;
  bool may_fall_back = true;
  FixedDims dims;         ///< They steer the schedules. The kernels still serve every size.
  std::string on;         ///< See Accelerator.
  std::string only_rule;  ///< If not empty, the backend's other rules are left out.
  std::function<gpu::FoundDevice(const std::string& backend)> find_gpu = find_real_gpu;
  std::function<void(Backend&)> change_backend;  ///< For a test of what checks it.
  std::vector<UserLowering> lowerings;
  Preferences preferences;     ///< Its offers and fixed dims are filled in from the above.
  std::optional<int> threads;  ///< That will run it. They steer the schedules, but no result.
  std::vector<std::string> print_after;  ///< See PlanOptions.
};

struct KernelBinary {
  cpu::LoadedKernel on_host;
  std::optional<gpu::CompiledKernel> compiled;
  gpu::Function on_device;
  std::string hash;  ///< Of what was loaded.
};

struct Executable {
  Specification specification;
  std::vector<Backend> backends;  ///< The one asked for, then its fallbacks. None for the oracle.
  std::shared_ptr<const cpu::Target> host_target;  ///< The CPU's rules refer to it.
  std::optional<cpu::Toolchain> host_toolchain;
  std::shared_ptr<Accelerator> accelerator;
  DimValues typical;
  Plan plan;
  std::vector<std::vector<KernelBinary>> binaries;  ///< By step, once they are loaded.
  std::vector<UserLowering> lowerings;
  CompileOptions options;  ///< That would make it again, on any machine.

  [[nodiscard]] const Graph& graph() const { return specification.graph; }
  /// Where its kernels run. A plan with no step on a GPU runs on the host.
  [[nodiscard]] ExecutionTarget execution_target() const;
  /// The toolchains, the device and, once they are loaded, the binaries.
  [[nodiscard]] std::string identity() const;
};

Executable plan_and_prove(Specification specification, const CompileOptions& options,
                          const Cache& cache);

/// Compiles and loads the kernels, of a plan that is complete and proved.
void load_kernels(Executable& executable, const Cache& cache);

/// Every backend that assay knows of, on each of its targets. `only` leaves out other GPUs.
std::vector<BackendRecord> survey_backends(const Cache& cache, const std::string& only = "");

}  // namespace assay
