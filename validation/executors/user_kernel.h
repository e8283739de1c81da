// Makes calls of a user's kernel, in its processes, and judges each.
// The processes live from one call to the next, so what a kernel keeps between calls is tested too.
#pragma once

#include "formats/language/graph_file.h"
#include "validation/executors/process.h"
#include "validation/judge.h"

namespace assay::search {

struct Subject {
  const Specification& specification;
  const harness::UserKernel& built;
  int threads = 1;
  double timeout_seconds = 10;  ///< For a small call. A large one gets more.

  [[nodiscard]] const Graph& graph() const { return specification.graph; }
};

struct Result {
  std::optional<Failure> failure;
  std::optional<Unsupported> unsupported;
  std::optional<Error> undefined;  ///< Why the inputs left an operator without a result.
  harness::Completion extent = harness::Completion::whole;
  uint64_t instructions = 0;
  int64_t compared = 0;
  std::vector<Tensor> outputs;  ///< Of a whole call.
};

inline bool depends_on_values(Finding::Kind kind) {
  return kind == Finding::Kind::mismatch || kind == Finding::Kind::nondeterminism;
}

/// Elements and multiply-adds, a rough measure of a kernel's work.
double operations(const Graph& graph, const DimValues& dims);

class Tester {
 public:
  explicit Tester(const Subject& subject);

  Result run(const Call& call);
  /// Ends the processes.
  std::optional<harness::LinesByFile> finish();

  std::vector<StepOutcome> tallies;  ///< For each output.
  /// For streamed calls. One that is seen to need more is given up.
  double streaming_seconds;
  std::set<std::string> notes;  ///< What went unchecked.

 private:
  struct Reach {
    bool wrote = false;
    double share = 0;  ///< How far into an output's span.
    size_t output = 0;
  };

  /// Fills in what the reply alone decides. Returns nothing if that ends the call.
  std::optional<harness::Reply> ask(const Call& call, Variant variant, harness::CallRequest request,
                                    Result& result);
  /// Returns the outputs, whose memory has been judged but not their values.
  std::vector<Tensor> outputs_of(const Call& call, Variant variant,
                                 const std::vector<Tensor>& inputs, Result& result);
  void run_whole(const Call& call, const std::vector<Tensor>& inputs, Result& result);
  void look_for_nondeterminism(const Call& call, const std::vector<Tensor>& inputs, Result& result);
  Reach run_sparse(const Call& call, bool last_block_only, Result& result);
  void look_for_a_short_reach(const Call& call, const Reach& reach, Result& result);

  const Subject& subject_;
  const Graph& graph_;
  Judge judge_;
  std::map<Variant, std::unique_ptr<harness::KernelProcess>> processes_;
  // A whole call is made once for each configuration that an autotuner could choose.
  int64_t candidate_ = 0;
  int64_t candidates_ = 1;
  std::string candidate_text_;
};

/// With no content yet.
harness::BufferMessage buffer_for(const Port& port, size_t position, const Call& call);

}  // namespace assay::search
