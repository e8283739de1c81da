// Why sections do not glue. A kernel knows only that they do not; the oracle finds every obstacle,
// on the very values that the kernel was given.
#pragma once

#include "graph/gluing.h"
#include "runtime/session.h"

namespace assay {

/// Its message has the line of the `glue`, and the first few obstructions.
class Obstructed : public DomainError {
 public:
  struct Entry {
    Finding finding;
    std::vector<NodeId> sections;  ///< Those whose values it depends on.
  };

  Obstructed(const Source& source, Place place, std::vector<Entry> entries);

  /// In (i, j) order.
  [[nodiscard]] const std::vector<Entry>& entries() const { return *entries_; }

 private:
  std::shared_ptr<const std::vector<Entry>> entries_;
};

/// Throws Obstructed if the step glues sections that do not glue, and a DomainError if it takes a
/// constant sheaf's section that is not locally constant.
void explain_obstructions(const Executable& executable, size_t step, const DimValues& dims,
                          const Leaves& leaves, int threads);

}  // namespace assay
