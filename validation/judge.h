// Holds what a call left in an output against the oracle, and says what is wrong with it.
// Where the graph's function is undefined, a user's kernel may give anything.
#pragma once

#include "validation/cases/case.h"
#include "validation/check.h"

namespace assay::search {

struct Failure {
  Finding::Kind kind = Finding::Kind::mismatch;
  std::string message;
  size_t output = 0;
  std::optional<oracle::Mismatch> element;
  std::vector<int64_t> wrong;  ///< Positions in the output.
  Variant variant = Variant::plain;
};

struct Judge {
  const Graph& graph;
  oracle::ErrorModel error_model;
  int threads = 1;

  Judge(const Graph& judged, oracle::ErrorModel allowed, int thread_count)
      : graph(judged), error_model(std::move(allowed)), threads(thread_count) {
    error_model.subgradients = true;
  }

  [[nodiscard]] oracle::Subgraph subgraph(size_t output, const DimValues& dims,
                                          const std::vector<Tensor>& inputs) const;

  /// `got` is in the port's layout, and `contents` is what it was made from.
  [[nodiscard]] std::optional<Failure> memory(const Port& port, const Call& call, const Tensor& got,
                                              const harness::Contents& contents) const;

  /// Of all elements, or of some. Throws a DomainError if the inputs leave an operator no result.
  [[nodiscard]] std::optional<Failure> values(
      const Port& port, const Call& call, const std::vector<Tensor>& inputs, const Tensor& got,
      StepOutcome& tally, const std::vector<oracle::Stretch>* some = nullptr) const;
};

/// As "y[0, 32]".
std::string element_name(const Graph& graph, const Port& port, int64_t position);
/// `offset` is in elements, from the kernel's pointer.
Failure gap_written(const Port& port, int64_t offset);

}  // namespace assay::search
