// A user's word that one kind of finding, at one source line, is intended.
// The finding is then noted with the reason, and the launch goes on.
#pragma once

#include "emulator/report.h"

namespace assay::emulator {

struct Waiver {
  FaultKind kind = FaultKind::race;
  SourceLine place;  ///< Its file is the end of a path.
  std::string reason;
};

/// From "race at scan.cu:31: the flag is only a hint". Throws Error.
Waiver parse_waiver(const std::string& text);
std::vector<Waiver> parse_waivers(const std::vector<std::string>& texts);

/// Either line of a race will do. Null if none is for this finding.
const Waiver* waiver_for(const std::vector<Waiver>& waivers, const Fault& finding);

/// The non-claim that a waived finding becomes.
std::string waiver_note(const Waiver& waiver);

}  // namespace assay::emulator
