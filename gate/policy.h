// What a gate demands of evidence, beyond a pass.
// It is applied each time the gate runs, so a stricter policy needs no new check.
#pragma once

#include "evidence/record/record.h"

namespace assay::gate {

struct Policy {
  std::map<Claim, Status> least = {{Claim::matches_oracle, Status::tested}};
  bool needs_device = false;  ///< The emulator does not count. A CPU's kernel runs on its device.
  std::string signer;         ///< The public key that stored evidence must be signed by.

  /// Takes "device", a status for all claims about a kernel's accesses, or "CLAIM=STATUS".
  void require(const std::string& demand);
  [[nodiscard]] bool needs_a_proof() const;
  [[nodiscard]] std::string text() const;
};

/// Turns a pass into a failure, with the reason, if its evidence is too weak or cites a theorem
/// that Coq has not checked.
void enforce(const Policy& policy, GateItem& item);

}  // namespace assay::gate
