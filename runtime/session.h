// Runs an executable at one set of sizes. It owns the temporaries and the scratch memory, so a
// second run allocates nothing. One session serves one call at a time.
#pragma once

#include <map>
#include <vector>

#include "domains/tensor.h"
#include "oracle/oracle.h"
#include "runtime/executable.h"

namespace assay {

using Leaves = std::map<NodeId, Tensor>;

/// A kernel stopped on data that the oracle finds nothing wrong with.
class KernelFault : public Error {
 public:
  using Error::Error;
};

class Session {
 public:
  Session(const Executable& executable, DimValues dims, int threads);

  [[nodiscard]] const DimValues& dims() const { return dims_; }

  /// A tensor for each of the plan's values, given those of the inputs and the outputs in their
  /// declared layouts. An output that goes `into` an input needs none.
  [[nodiscard]] std::vector<Tensor> bind(const std::vector<Tensor>& inputs,
                                         const std::vector<Tensor>& outputs);

  void run(const std::vector<Tensor>& values);
  /// The tensors must have the types and layouts of the step's values.
  void run_step(size_t number, const Leaves& leaves, const Tensor& result);

  /// Whether the oracle took some value for a tie that it could not decide.
  [[nodiscard]] bool guessed() const { return guessed_; }

 private:
  struct Launch {
    Extents arguments;
    Extents offsets;                    ///< Of each view, in bytes.
    std::vector<Footprint> footprints;  ///< Of each buffer, in its stored value.
    int64_t tasks = 0;
    int64_t grain = 1;
    int threads = 1;
    int64_t scratch_bytes = 0;
  };

  [[nodiscard]] Launch prepare(size_t number) const;

  const Executable& executable_;
  oracle::Allowance allowance_;
  DimValues dims_;
  int threads_;
  std::vector<Launch> launches_;
  std::vector<std::shared_ptr<std::byte>> slots_;
  std::shared_ptr<std::byte> scratch_;
  bool guessed_ = false;
};

Leaves leaves_of(const Step& step, const std::vector<Tensor>& values);

/// What a step must compute, in the oracle's terms.
oracle::Piece piece_of(const Graph& graph, const Step& step, Type type, const DimValues& dims,
                       Leaves leaves);

}  // namespace assay
