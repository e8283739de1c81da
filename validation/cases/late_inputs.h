// Draws a model's weights one step at a time, so that a check of the whole never holds them all.
#pragma once

#include "validation/cases/guarded.h"
#include "validation/cases/roles.h"

namespace assay {

class LateInputs {
 public:
  /// Unless it `is_wanted`, no input is late.
  LateInputs(const Graph& graph, const Ports& ports, const Case& call, bool is_wanted);

  [[nodiscard]] const std::set<size_t>& positions() const { return positions_; }
  /// With the values that laid_inputs would give it.
  Tensor draw(size_t position);
  /// Lets go of those drawn so far. Returns the name of one that was written, or beside which
  /// something was.
  std::optional<std::string> release();

 private:
  struct Drawn {
    size_t position;
    Tensor tensor;
    size_t hash;
  };

  const Graph& graph_;
  const Ports& ports_;
  const Case& call_;
  std::set<size_t> positions_;
  std::map<NodeId, InputRole> roles_;
  Guards guards_;
  std::vector<Drawn> drawn_;
};

}  // namespace assay
