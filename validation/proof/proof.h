// Tries to prove that a kernel on the emulator equals its graph for all input values, and that it
// is safe for all of them, at some sizes. Where it cannot, it names cases that may show a fault.
#pragma once

#include "validation/check.h"

namespace assay {

/// Of a user's kernel, or of one step of a plan.
struct ProofOutcome {
  std::vector<DimValues> sizes;     ///< Where every path ran without a fault.
  std::vector<DimValues> left_out;  ///< As too large.
  bool is_every_size = false;
  bool is_safe = false;    ///< At those sizes.
  std::string reason;      ///< Why it is not proved equal at those sizes. Empty if it is.
  std::string difference;  ///< The same, if the normal forms differ there.
  std::string order;       ///< What lets the order of threads decide a value, if anything does.
  std::string exception;   ///< Where the graph has no real value, if it has none somewhere.
  std::set<std::string> constants;
  std::vector<Case> suspects;
  double seconds = 0;
};

class ProofSearch {
 public:
  /// `own` are the steps of a plan, or for a user's kernel the one that is empty.
  ProofSearch(const Subject& subject, std::vector<std::optional<size_t>> own)
      : steps(std::move(own)), subject_(subject) {}

  const std::vector<std::optional<size_t>> steps;
  std::vector<ProofOutcome> outcomes;  ///< For each step, once a search has found no fault.

  /// That search, then the proofs, and then their suspects. It tries the proofs only once.
  Search after(Search search);
  [[nodiscard]] ProofOutcome try_at(const DimValues& dims, std::optional<size_t> step) const;

 private:
  void try_all();

  const Subject& subject_;
};

}  // namespace assay
