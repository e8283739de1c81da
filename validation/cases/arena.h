// Makes the tensors of one case, filled by its distribution, and keeps watch on the memory around
// them. They outlive the arena.
#pragma once

#include "runtime/inputs/inputs.h"
#include "validation/cases/guarded.h"
#include "validation/cases/sweep.h"

namespace assay {

class Arena {
 public:
  Arena(const Graph& graph, Case each) : graph_(graph), case_(std::move(each)) {}

  /// Full of poison.
  Tensor blank(const std::string& name, Type type, const Shape& shape, const Shape& strides,
               int64_t alignment);
  /// `input` gives the range; without one it is the default. `label` picks a stream of the seed.
  Tensor generated(const Stored& value, const Input* input, int64_t alignment,
                   const InputRole& role, uint64_t label);
  /// The graph's inputs in their declared layouts: those given, and generated ones for the rest.
  std::vector<Tensor> inputs(const GivenInputs& given);

  /// The name of a tensor around which something was written.
  [[nodiscard]] std::optional<std::string> damaged() const;

 private:
  const Graph& graph_;
  Case case_;
  std::vector<std::pair<std::string, GuardedTensor>> guarded_;
};

}  // namespace assay
