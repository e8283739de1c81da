// Runs a user's kernel in processes of its own: host code, the emulator, a GPU or Python, as its
// toolchain chose. The processes live from one case to the next.
#pragma once

#include "validation/executors/executor.h"
#include "validation/executors/process.h"

namespace assay {

class KernelExecutor final : public Executor {
 public:
  KernelExecutor(const Specification& specification, const harness::UserKernel& built,
                 double timeout_seconds);

  [[nodiscard]] std::unique_ptr<Executor> fresh(double patience) const override;
  [[nodiscard]] std::unique_ptr<Executor> under(const Specification& other) const override;
  [[nodiscard]] Ports ports(const Case& call) const override { return ports_of(graph_, call); }
  CaseResult run(const Case& call, const Judge& judge, std::vector<StepOutcome>& tallies) override;
  /// In symbolic.cpp.
  SymbolicRun run_symbolically(const Case& call, const SymbolicRequest& wanted, int64_t candidate,
                               int64_t& candidates) override;
  std::optional<harness::LinesByFile> finish() override;
  [[nodiscard]] Origin origin() const override { return built_.source; }
  [[nodiscard]] std::string source_hash() const override { return built_.source_hash; }

 private:
  struct Reach {
    bool wrote = false;
    bool touched = false;  ///< It wrote something, if only undefined values.
    double share = 0;      ///< How far into an output's span.
    size_t output = 0;
  };

  /// Fills in what the reply alone decides. Returns nothing if that ends the call.
  std::optional<harness::Reply> ask(const Case& call, Variant variant, harness::CallRequest request,
                                    CaseResult& result);
  /// Returns the outputs, whose memory has been judged but not their values.
  std::vector<Tensor> outputs_of(const Case& call, Variant variant,
                                 const std::vector<Tensor>& inputs, CaseResult& result,
                                 harness::CallRequest request = {});
  void run_whole(const Case& call, const std::vector<Tensor>& inputs, const Judge& judge,
                 std::vector<StepOutcome>& tallies, CaseResult& result);
  void judge_outputs(const Case& call, const std::vector<Tensor>& inputs, const Judge& judge,
                     const std::vector<Tensor>& judged, std::vector<StepOutcome>& tallies,
                     CaseResult& result);
  static SymbolicRun terms_in(const harness::Reply& reply);
  // In shadowed.cpp.
  [[nodiscard]] ShadowRun shadows_of(const Case& call, const harness::Reply& reply) const;
  /// Finds a wrong function, or the cause of the mismatch that `result` has already.
  void judge_shadows(const Case& call, const std::vector<Tensor>& inputs, const Judge& judge,
                     std::vector<StepOutcome>& tallies, CaseResult& result);
  /// In reference.cpp. It may clear the result's failure.
  void excuse_by_reference(const Case& call, const std::vector<Tensor>& inputs, const Judge& judge,
                           CaseResult& result);
  CaseResult run_sampled(const Case& call, const Judge& judge, std::vector<StepOutcome>& tallies);
  /// In determinism.cpp.
  void look_for_nondeterminism(const Case& call, const std::vector<Tensor>& inputs,
                               const Judge& judge, CaseResult& result);
  // In sparse.cpp.
  Reach run_sparse(const Case& wanted, harness::Blocks blocks, const Judge& judge,
                   std::vector<StepOutcome>& tallies, CaseResult& result);
  /// In a process of its own. Nothing if it fails, or does not end as `extent` says.
  [[nodiscard]] std::optional<Reach> reach_at(Case call, const DimValues& dims,
                                              harness::Blocks blocks, harness::Completion extent,
                                              const Judge& judge) const;
  void look_for_idle_blocks(const Case& call, const Judge& judge, CaseResult& result) const;
  void look_for_a_short_reach(const Case& call, const Reach& reach, const Judge& judge,
                              CaseResult& result) const;

  const Specification& specification_;
  const Graph& graph_;
  const harness::UserKernel& built_;
  std::map<Variant, std::unique_ptr<harness::KernelProcess>> processes_;
  // A whole call is made once for each configuration that an autotuner could choose.
  int64_t candidate_ = 0;
  int64_t candidates_ = 1;
  std::string candidate_text_;
  std::optional<std::vector<Tensor>> reference_outputs_;  ///< Of the case that is running.
};

/// With no content yet.
harness::BufferMessage buffer_for(const Port& port, size_t position, const Case& call);

Failure uninitialised_in(const Observation& observed, std::vector<int64_t> positions,
                         const harness::Contents& contents);

/// `offset` is in elements, from the kernel's pointer.
Failure gap_written(const Port& port, int64_t offset);

}  // namespace assay
