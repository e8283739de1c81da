// Which values and layouts the cases of a check drew from.
#pragma once

#include "validation/check.h"

namespace assay {

void record_covered(Record& record, const Specification& specification, const Outcome& outcome,
                    const GivenInputs& given);

}  // namespace assay
