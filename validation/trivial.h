// Holds the results of kernels that compute nothing against the calls that a user's kernel passed.
// If one of them would have passed too, those calls say nothing about the kernel.
#pragma once

#include "validation/check.h"

namespace assay {

class TrivialKernels {
 public:
  explicit TrivialKernels(const Subject& subject);

  /// `outputs` are the kernel's own, which passed.
  void try_on(const Case& call, const CaseResult& seen);
  /// Why the calls so far cannot support a pass for this output; empty if they can.
  [[nodiscard]] std::string doubt_about(size_t output) const;

 private:
  /// What no call has ruled out yet.
  struct Standing {
    bool empty = true;
    bool constant = false;
    bool unchanged = false;            ///< The input that the output goes into.
    std::optional<long double> value;  ///< Of the constant: the first result that was a number.
  };

  [[nodiscard]] std::optional<long double> first_number(const Observation& observed) const;

  const Graph& graph_;
  Judge judge_;
  std::vector<Standing> standing_;
};

}  // namespace assay
