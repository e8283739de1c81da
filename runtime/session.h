// Runs an executable at one set of sizes. It owns the temporaries and the scratch memory, so a
// second run allocates nothing. One session serves one call at a time.
#pragma once

#include <vector>

#include "oracle/oracle.h"
#include "runtime/devices/device_session.h"
#include "runtime/prepared.h"

namespace assay {

class Session {
 public:
  /// See DeviceSession for `weak_addresses`.
  Session(const Executable& executable, DimValues dims, int threads, bool weak_addresses = false);

  /// Its runs then leave out the work that is done already. Call it before `bind`.
  void use(const Prepared& prepared);

  /// For a plan on the host. It works out again only what depends on the dims, and keeps its memory
  /// where that is large enough. Values must be bound again.
  void resize(DimValues dims);

  [[nodiscard]] const DimValues& dims() const { return dims_; }
  /// Null if no step runs on one.
  [[nodiscard]] DeviceSession* device() { return device_ ? &*device_ : nullptr; }

  /// A tensor for each of the plan's values, given those of the inputs and the outputs in their
  /// declared layouts. An output that goes `into` an input needs none.
  [[nodiscard]] std::vector<Tensor> bind(const std::vector<Tensor>& inputs,
                                         const std::vector<Tensor>& outputs);

  /// The same with no copy of them all. It keeps none of the given memory alive, and holds until
  /// the next call.
  [[nodiscard]] const std::vector<Tensor>& borrow(const std::vector<Tensor>& inputs,
                                                  const std::vector<Tensor>& outputs);

  /// The values must be this session's. With `after_step` it takes whole batches step by step, and
  /// otherwise large ones depth first.
  void run(const std::vector<Tensor>& values, const std::function<void(size_t)>& after_step = {});
  /// The seconds of one more run. For a plan that is all on a GPU, those of its kernels alone.
  double time_again(const std::vector<Tensor>& values);

  /// Each step's least seconds, in whole runs on the host: five, or as many as take so long.
  std::vector<double> time_steps(const std::vector<Tensor>& values, double seconds = 0);

  /// A run is these two for each step in turn, and last the transfers before no step.
  void transfer_before(size_t number, const std::vector<Tensor>& values);
  void run_step(size_t number, const std::vector<Tensor>& values);

  /// In place of its steps, on slices of so many items. Its local values are then never whole.
  void run_depth_first(const DepthFirstGroup& group, int64_t length,
                       const std::vector<Tensor>& values);

  /// Outside any run. The tensors must have the types and layouts of the step's values.
  void run_alone(size_t number, const Leaves& leaves, const Tensor& result);

  /// Fills a step's workspaces from its constant operands.
  void run_constant_kernels(size_t number, const Leaves& leaves,
                            const std::vector<Tensor>& workspaces);

  /// Those of a step on the host, as its last run left them.
  [[nodiscard]] std::vector<Tensor> workspaces(size_t number) const {
    return calls_[number].workspaces;
  }

  /// Whether the oracle took some value for a tie that it could not decide.
  [[nodiscard]] bool guessed() const { return guessed_; }

 private:
  struct Launch {
    KernelCall call;
    int64_t grain = 1;
    int threads = 1;
    int64_t scratch_bytes = 0;  ///< For each thread.
    cpu::KernelFunction function = nullptr;
    std::vector<char*> buffers;  ///< As it last ran, if it has.
  };
  struct HostCalls {
    std::vector<Launch> launches;  ///< For each kernel; none if there is nothing to compute.
    std::vector<Tensor> workspaces;
    bool is_settled = false;  ///< The launches' buffers hold for the next run too.
  };
  /// Some items of a group's batch.
  struct Slice {
    const DepthFirstGroup& group;
    int64_t first, end, batch;
  };
  using Operands = std::function<const Tensor*(NodeId)>;

  [[nodiscard]] Launch launch_of(const Step& step, const Lowered& lowered) const;
  /// Whether none of its memory is a call's own.
  [[nodiscard]] bool can_settle(size_t number) const;
  [[nodiscard]] bool is_given(const Stored& value) const;
  /// An operand or a result that is null is one that the kernel does not touch.
  bool run_kernel(size_t number, size_t kernel, Launch& launch, const Operands& operand,
                  const Tensor* result, const std::vector<Tensor>& workspaces,
                  const Slice* slice = nullptr);
  void plan_launches(size_t number);
  void plan_slices();
  void lay_out();
  void lay_out_again();
  /// Returns false if the kernel met a fault in the data.
  bool run_on_host(size_t number, const Operands& operand, const Tensor& result,
                   const Slice* slice = nullptr);
  bool run_tasks(const Launch& launch, const Slice* slice = nullptr);
  /// Returns false, having done nothing, if the values are too long for the kernels to pay.
  bool run_on_residues(size_t number, const Leaves& leaves, const Tensor& result);
  [[noreturn]] void explain_fault(size_t number, const Leaves& leaves, Type result) const;

  const Executable& executable_;
  oracle::ErrorModel error_model_;
  DimValues dims_;
  int threads_;
  std::vector<HostCalls> calls_;
  /// By their first steps, the groups that are sliced at these sizes, with a slice's length.
  std::map<size_t, std::pair<const DepthFirstGroup*, int64_t>> sliced_;
  const Prepared* prepared_ = nullptr;
  std::vector<Tensor> laid_out_;  ///< Each value. It owns no memory of inputs and outputs.
  /// For each varying step, the first whose launches are the same at every size.
  std::vector<size_t> first_alike_;
  std::vector<size_t> varying_steps_, varying_values_, given_values_;
  std::vector<std::shared_ptr<std::byte>> slots_;
  Extents slot_bytes_;
  std::shared_ptr<std::byte> scratch_;
  int64_t scratch_bytes_ = 0;
  std::optional<DeviceSession> device_;
  bool guessed_ = false;
};

/// Dense, and with no memory yet.
std::vector<Tensor> workspaces_of(const Step& step, const DimValues& dims);

Tensor viewed(const View& view, const Leaves& leaves, const DimValues& dims);

Leaves leaves_of(const Step& step, const std::vector<Tensor>& values);

/// What a step must compute, in the oracle's terms.
oracle::Subgraph subgraph_of(const Graph& graph, const Step& step, Type type, const DimValues& dims,
                             Leaves leaves);

}  // namespace assay
