// Puts what a proof for all input values came to in a record.
#pragma once

#include "validation/proof/proof.h"

namespace assay {

inline constexpr const char* only_tested_note =
    "values are tested on these cases, not proved for all";

/// The record has the check's findings already. A proof's safety replaces what was only tested.
void record_proofs(Record& record, const Engine& engine, const ProofSearch& proofs);

/// For `--prove`: a pass needs `equals_spec` of every step.
void demand_proofs(Record& record);

}  // namespace assay
