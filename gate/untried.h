// Keeps a user's lowering from values that its check never tried. No plan can rule them out, since
// an intermediate, or an input with no declared range, may hold anything.
#pragma once

#include "runtime/session.h"

namespace assay::gate {

/// Whether every element is among those that a check of the graph draws from.
bool were_tried(const Graph& graph, const DimValues& dims, const std::vector<Tensor>& inputs);

/// Computes a lowering's spec with assay's own CPU kernels, which it compiles when first called.
class Substitute {
 public:
  Substitute(std::string id, const Specification& specification, int threads)
      : id_(std::move(id)), specification_(specification), threads_(threads) {}

  void run(const DimValues& dims, const std::vector<Tensor>& inputs, const Tensor& output);

 private:
  [[nodiscard]] Executable compile() const;

  std::string id_;
  const Specification& specification_;
  int threads_;
  std::optional<Executable> executable_;
};

}  // namespace assay::gate
