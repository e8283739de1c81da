// The distributions, for the exact domains: greatest residues, zeros, units and non-units, high
// valuations, lost digits, and integers on both sides of a word's size.
#pragma once

#include "validation/cases/distributions.h"

namespace assay {

void fill_exact(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
                Distribution distribution, Random random);

}  // namespace assay
